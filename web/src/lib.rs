//! The HTTP API and the pages. A page only reads: whatever it changes, it changes through the API.

mod api;
pub mod approvals;
mod assets;
mod auth;
mod connections;
pub mod conversation;
pub mod devices;
mod error;
pub mod events;
mod files;
mod guard;
pub mod hooks;
pub mod lines;
mod listen;
pub mod markdown;
pub mod memory;
mod metrics;
mod openapi;
mod pages;
mod runs;
pub mod schedules;
mod search;
mod settings;
pub mod setup;
pub mod sign_in;
mod skills;
pub mod status;
mod usage;
pub mod workers;

use std::sync::Arc;

use axum::{
    Router, middleware,
    routing::{get, post},
};
use nightjar_outbox::Channels;
use nightjar_store::{Db, Home};
use tokio_util::sync::CancellationToken;

pub use auth::Door;
pub use listen::Listeners;
pub use pages::wording::Word;
pub use settings::{Settings, Tls, crosses_a_network_unencrypted};

/// What the handlers can reach.
#[derive(Clone)]
pub struct App {
    pub db: Db,
    pub channels: Channels,
    pub hooks: hooks::Hooks,
    pub workers: nightjar_workers::Workers,
    pub door: Arc<Door>,
    pub memory: nightjar_bot::memory::Memory,
    pub agent_settings: nightjar_agent::Settings,
    pub home: Home,
    pub reach: Arc<nightjar_tools::Reach>,
    pub setup: Arc<dyn setup::Setup>,
    pub stop: CancellationToken,
}

pub async fn serve(listeners: Listeners, app: App) {
    let stop = app.stop.clone();
    listeners.serve(router(app), stop).await;
}

pub fn router(app: App) -> Router {
    let at_most = |bytes: usize| middleware::from_fn_with_state(bytes, guard::whole_body);
    let api = api::routes().router.fallback(error::not_found);
    let for_browsers = pages::routes()
        .nest("/api", api)
        .layer(middleware::from_fn_with_state(app.clone(), auth::require_device))
        // From here on, no device is needed.
        .route("/link", get(pages::sign_in).post(sign_in::redeem).layer(at_most(sign_in::LARGEST_BODY)))
        .route("/host-id", get(sign_in::host_id))
        .route("/assets/{name}", get(assets::get))
        .layer(middleware::from_fn_with_state(app.clone(), guard::own_site_only));
    for_browsers
        // These answer to any name, and do their own authentication.
        .route("/healthz", get("ok"))
        .route("/hooks/{name}", post(hooks::receive).layer(at_most(hooks::LARGEST_BODY)))
        .route(nightjar_outbox::cards::connection::RETURN_PATH, get(connections::signed_in))
        .layer(middleware::map_response(guard::add_headers))
        .with_state(app)
}

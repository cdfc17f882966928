//! The HTTP API.

pub mod approvals;
mod auth;
pub mod conversation;
mod error;
pub mod hooks;
pub mod schedules;
pub mod status;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware,
    routing::{delete, get, post},
};
use nightjar_outbox::Channels;
use nightjar_store::{Db, Secret};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

const LARGEST_REQUEST: usize = 1 << 20;

/// `[server]`
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: std::net::SocketAddr,
}

impl Default for Settings {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 7878).into() }
    }
}

/// What the handlers can reach.
#[derive(Clone)]
pub struct App {
    pub db: Db,
    pub channels: Channels,
    pub hooks: hooks::Hooks,
    /// The credential of the clients that can read the home folder.
    pub token: Secret,
    pub stop: CancellationToken,
}

pub async fn serve(listener: TcpListener, app: App) {
    let api = Router::new()
        .route("/status", get(status::get))
        .route("/messages", post(conversation::send))
        .route("/messages/{message}/buttons/{button}", post(conversation::press))
        .route("/events", get(conversation::events))
        .route("/approvals", get(approvals::list))
        .route("/approvals/{code}", post(approvals::decide))
        .route("/grants", get(approvals::grants))
        .route("/grants/{id}", delete(approvals::revoke))
        .route("/audit", get(approvals::audit))
        .route("/schedules", get(schedules::list))
        .route("/schedules/{id}", post(schedules::change))
        .route("/schedules/{id}/history", get(schedules::history))
        .fallback(error::not_found)
        .layer(middleware::from_fn_with_state(app.clone(), auth::require_token));
    let stop = app.stop.clone().cancelled_owned();
    let router =
        Router::new().route("/healthz", get("ok")).route("/hooks/{name}", post(hooks::receive)).nest("/api", api);
    let router = router.layer(DefaultBodyLimit::max(LARGEST_REQUEST)).with_state(app);
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    if let Err(error) = axum::serve(listener, router).with_graceful_shutdown(stop).await {
        tracing::error!(%error, "the HTTP server has stopped");
    }
}

//! A one-time link becomes a device.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use axum::{
    Extension, Json,
    extract::{ConnectInfo, State},
    http::StatusCode,
};
use nightjar_store::{Result, Secret, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    App,
    auth::Caller,
    devices::{self, DeviceId, digest},
    error::{ApiError, ApiResult},
    pages,
};

pub const LINK_LIFETIME: Duration = Duration::from_secs(600);
pub(crate) const LARGEST_BODY: usize = 4 << 10;
const MOST_FAILURES: u32 = 10;
const FAILURE_WINDOW: Duration = Duration::from_secs(60);
const LONGEST_NAME: usize = 60;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Link {
    /// `…/link#HOST.CODE`. No request carries a fragment, so neither a link preview nor a proxy's log sees it.
    pub url: String,
    pub expires_at: Timestamp,
    /// The URL as a QR code.
    pub svg: String,
}

impl App {
    pub async fn new_link(&self, made_by: Option<DeviceId>) -> Result<Link> {
        let code = Secret::random();
        let url = format!("{}/link#{}.{}", self.door.url(), self.host_id().await?, code.expose());
        let mut tx = self.db.write().await?;
        let expires_at = tx.now() + LINK_LIFETIME;
        sqlx::query("DELETE FROM sign_in_links WHERE expires_at <= ?").bind(tx.now()).execute(tx.conn()).await?;
        let insert = sqlx::query("INSERT INTO sign_in_links (code_sha256, made_by, expires_at) VALUES (?, ?, ?)");
        insert.bind(digest(code.expose())).bind(made_by).bind(expires_at).execute(tx.conn()).await?;
        tx.commit().await?;
        Ok(Link { svg: pages::qr_code(&url), url, expires_at })
    }
}

pub(crate) async fn link(State(app): State<App>, Extension(caller): Extension<Caller>) -> ApiResult<Link> {
    Ok(Json(app.new_link(caller.device).await?))
}

/// Gives the Host's id, which a client compares with the one in its link before it sends a credential.
pub(crate) async fn host_id(State(app): State<App>) -> ApiResult<String> {
    Ok(Json(app.host_id().await?.clone()))
}

#[derive(Serialize, Deserialize)]
pub struct SignIn {
    /// What follows the dot in a link's fragment.
    pub code: String,
    /// What to call the device.
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub struct SignedIn {
    pub device: DeviceId,
    pub token: String,
    /// As `?pass=`, it lets a page show a file.
    pub file_pass: String,
}

/// Exchanges a link's code for a device's token.
pub(crate) async fn redeem(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Json(SignIn { code, name }): Json<SignIn>,
) -> ApiResult<SignedIn> {
    let name = name.trim();
    if name.is_empty() || name.chars().count() > LONGEST_NAME || name.contains(char::is_control) {
        return Err(ApiError::bad_request(format!(
            "a device's name must be one line of 1 to {LONGEST_NAME} characters"
        )));
    }
    let now = app.db.clock().now();
    // Counted first and forgiven later, so that attempts made side by side count too.
    if app.door.failures.change(peer.ip(), now, 1) > MOST_FAILURES {
        return Err(ApiError(StatusCode::TOO_MANY_REQUESTS, "too many attempts. Wait a minute".into()));
    }
    let mut tx = app.db.write().await?;
    let spend = sqlx::query("DELETE FROM sign_in_links WHERE code_sha256 = ? AND expires_at > ?");
    if spend.bind(digest(&code)).bind(now).execute(tx.conn()).await?.rows_affected() == 0 {
        let why = "that link has expired or has been used. `nightjar link` makes a new one";
        return Err(ApiError(StatusCode::UNAUTHORIZED, why.into()));
    }
    let (token, pass) = (Secret::random(), Secret::random());
    let device = devices::add(&mut tx, name, &token, &pass).await?;
    tx.commit().await?;
    app.door.failures.change(peer.ip(), now, -1);
    Ok(Json(SignedIn { device, token: token.expose().into(), file_pass: pass.expose().into() }))
}

/// When the present window began, and each address's failures in it.
#[derive(Default)]
pub(crate) struct Failures(Mutex<(Timestamp, HashMap<IpAddr, u32>)>);

impl Failures {
    fn change(&self, peer: IpAddr, now: Timestamp, by: i32) -> u32 {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if now.since(window.0) >= FAILURE_WINDOW {
            *window = (now, HashMap::new());
        }
        let count = window.1.entry(peer).or_default();
        *count = count.saturating_add_signed(by);
        *count
    }
}

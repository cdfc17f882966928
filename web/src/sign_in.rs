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
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use cookie::{Cookie, SameSite};
use nightjar_store::{Result, Secret, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    App,
    auth::Caller,
    devices::{self, DeviceId, digest},
    error::{ApiError, ApiResult},
    guard::text,
    pages,
};

pub const LINK_LIFETIME: Duration = Duration::from_secs(600);
const MOST_FAILURES: u32 = 10;
const FAILURE_WINDOW: Duration = Duration::from_secs(60);
const LONGEST_NAME: usize = 60;
/// The longest that browsers allow.
const COOKIE_LIFETIME: cookie::time::Duration = cookie::time::Duration::days(400);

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
    /// Over HTTPS a browser gets it as a cookie instead, which no script can read.
    pub token: Option<String>,
}

/// Exchanges a link's code for a device's token.
pub(crate) async fn redeem(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Json(SignIn { code, name }): Json<SignIn>,
) -> Result<Response, ApiError> {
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
    let (token, viewer) = (Secret::random(), Secret::random());
    let device = devices::add(&mut tx, name, &token, &viewer).await?;
    tx.commit().await?;
    app.door.failures.change(peer.ip(), now, -1);

    let token = token.expose().to_owned();
    let Some(origin) = text(&headers, header::ORIGIN) else {
        return Ok(Json(SignedIn { device, token: Some(token) }).into_response());
    };
    // A plain cookie also goes to every other server on this machine, so it must not be able to approve anything.
    let secure = origin.starts_with("https:");
    let (in_cookie, token) = if secure { (token, None) } else { (viewer.expose().to_owned(), Some(token)) };
    let cookie = Cookie::build((app.cookie_name().await?, in_cookie)).path("/").max_age(COOKIE_LIFETIME);
    let cookie = cookie.http_only(true).same_site(SameSite::Lax).secure(secure);
    Ok(([(header::SET_COOKIE, cookie.build().to_string())], Json(SignedIn { device, token })).into_response())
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

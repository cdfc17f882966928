//! Who is calling. Being on loopback is never identity: a reverse proxy makes every request look local.

use axum::{
    extract::{OriginalUri, Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use cookie::Cookie;
use nightjar_store::{Result, Secret};
use subtle::ConstantTimeEq;
use tokio::sync::OnceCell;
use url::Url;

use crate::{
    App, Settings,
    devices::{self, DeviceId},
    error::ApiError,
    guard::text,
    pages,
    sign_in::Failures,
};

/// The Host's addresses, and what it needs to let a caller in.
pub struct Door {
    pub(crate) public_url: Option<Url>,
    local_url: String,
    /// The credential of the clients that can read the home folder.
    local_token: Secret,
    host_id: OnceCell<String>,
    pub(crate) failures: Failures,
}

impl Door {
    pub fn new(settings: &Settings, local_url: String, local_token: Secret) -> Self {
        let public_url = settings.public_url.clone();
        Self { public_url, local_url, local_token, host_id: OnceCell::new(), failures: Failures::default() }
    }

    /// The address to give to a person, without a final slash.
    pub fn url(&self) -> String {
        self.public_url.as_ref().map_or_else(|| self.local_url.clone(), |url| url.origin().ascii_serialization())
    }
}

impl App {
    pub(crate) async fn host_id(&self) -> Result<&String> {
        let read = || async {
            let mut conn = self.db.read().await?;
            Result::<String>::Ok(sqlx::query_scalar("SELECT id FROM host_identity").fetch_one(&mut *conn).await?)
        };
        self.door.host_id.get_or_try_init(read).await
    }

    /// Cookies know no ports, so two Hosts on one machine need different names.
    pub(crate) async fn cookie_name(&self) -> Result<String> {
        Ok(format!("nightjar-{}", self.host_id().await?))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    /// `None` for a client that read its token from the home folder.
    pub device: Option<DeviceId>,
}

pub(crate) async fn require_device(
    State(app): State<App>,
    OriginalUri(uri): OriginalUri,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if let Some(caller) = identify(&app, request.method(), request.headers()).await? {
        request.extensions_mut().insert(caller);
        return Ok(next.run(request).await);
    }
    if uri.path().starts_with("/api/") {
        let why = "this device is not signed in. `nightjar link` on the Host makes a sign-in link";
        return Err(ApiError(StatusCode::UNAUTHORIZED, why.into()));
    }
    Ok((StatusCode::UNAUTHORIZED, pages::sign_in().await).into_response())
}

async fn identify(app: &App, method: &Method, headers: &HeaderMap) -> Result<Option<Caller>> {
    let token = match text(headers, header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")) {
        Some(token) if token.as_bytes().ct_eq(app.door.local_token.expose().as_bytes()).into() => {
            return Ok(Some(Caller { device: None }));
        }
        Some(token) => Some(token.to_owned()),
        None => cookie(headers, &app.cookie_name().await?),
    };
    let Some(token) = token else { return Ok(None) };
    Ok(devices::recognise(&app.db, &token, method).await?.map(|device| Caller { device: Some(device) }))
}

fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    // Another program's cookie on the same name may hold any bytes.
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
    cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
}

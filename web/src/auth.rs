//! Who is calling. Being on loopback is never identity: a reverse proxy makes every request look local.
//!
//! There is no cookie, because a browser sends one to every port of a name, such as that of a worker's dev server.

use std::sync::Arc;

use axum::{
    extract::{OriginalUri, Request, State},
    http::{HeaderMap, StatusCode, Uri, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use nightjar_store::{Result, Secret};
use subtle::ConstantTimeEq;
use tokio::sync::{OnceCell, Semaphore};
use url::Url;

use crate::{
    App, Settings,
    devices::{self, DeviceId},
    error::ApiError,
    events::MOST_STREAMS,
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
    pub(crate) streams: Arc<Semaphore>,
}

impl Door {
    pub fn new(settings: &Settings, local_url: String, local_token: Secret) -> Self {
        let (public_url, streams) = (settings.public_url.clone(), Arc::new(Semaphore::new(MOST_STREAMS)));
        Self { public_url, local_url, local_token, host_id: OnceCell::new(), failures: Failures::default(), streams }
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
    if let Some(credential) = Credential::of(&uri, request.headers())
        && let Some(caller) = identify(&app, credential).await?
    {
        request.extensions_mut().insert(caller);
        return Ok(next.run(request).await);
    }
    if uri.path().starts_with("/api/") {
        let why = "this device is not signed in. `nightjar link` on the Host makes a sign-in link";
        return Err(ApiError(StatusCode::UNAUTHORIZED, why.into()));
    }
    // A browser that opens an address sends no token. This page's script asks again with it.
    Ok((StatusCode::UNAUTHORIZED, pages::sign_in().await).into_response())
}

async fn identify(app: &App, credential: Credential<'_>) -> Result<Option<Caller>> {
    if let Credential::Token(token) = credential
        && bool::from(token.as_bytes().ct_eq(app.door.local_token.expose().as_bytes()))
    {
        return Ok(Some(Caller { device: None }));
    }
    Ok(devices::recognise(&app.db, credential).await?.map(|device| Caller { device: Some(device) }))
}

#[derive(Clone, Copy)]
pub(crate) enum Credential<'a> {
    Token(&'a str),
    /// An image or a link cannot send a header, so a file's address carries `?pass=`. It opens nothing else.
    FilePass(&'a str),
}

impl<'a> Credential<'a> {
    fn of(uri: &'a Uri, headers: &'a HeaderMap) -> Option<Self> {
        let token = text(headers, header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        let pass = || uri.query().filter(|_| uri.path().starts_with("/api/files/"))?.strip_prefix("pass=");
        token.map(Self::Token).or_else(|| pass().map(Self::FilePass))
    }
}

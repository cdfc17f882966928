//! The Host's HTTP API, on this machine or on the one that `connect` named.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow};
use futures_util::StreamExt;
use nightjar_store::Home;
use nightjar_web::{events::Event, lines::Position};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, redirect};
use serde::{Serialize, de::DeserializeOwned};
use sse_stream::SseStream;

use crate::{ClientAccess, access::Remote};

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
const SEND_ATTEMPTS: u32 = 20;

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error("Nightjar is not running on {0}. Start it with `nightjar serve`")]
    NotRunning(String),
    #[error("the Host at {0} is not the one that the link came from. If it was set up anew, connect with a new link")]
    AnotherHost(String),
    #[error("{1}")]
    Refused(StatusCode, String),
}

/// Whether the same request may succeed later.
fn is_passing(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(Trouble::Refused(status, _)) => matches!(status.as_u16(), 502..=504),
        Some(Trouble::AnotherHost(_)) => false,
        Some(Trouble::NotRunning(_)) | None => true,
    }
}

#[derive(Clone)]
pub(super) struct Client {
    home: Home,
    remote: Option<Remote>,
    http: reqwest::Client,
}

impl Client {
    pub fn new(home: Home) -> Result<Self> {
        let remote = Remote::read(&home).filter(|_| !home.database().exists());
        let http = http(remote.as_ref().and_then(|remote| remote.certificate.as_deref()))?;
        Ok(Self { home, remote, http })
    }

    /// For a request whose answer takes as long as the home is large.
    pub fn patient(self) -> Result<Self> {
        let certificate = self.remote.as_ref().and_then(|remote| remote.certificate.as_deref());
        Ok(Self { http: without_time_limit(certificate)?.build()?, ..self })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(self.call(Method::GET, path, |request| request).await?.json().await?)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        Ok(self.call(Method::POST, path, |request| request.json(body)).await?.json().await?)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.call(Method::DELETE, path, |request| request).await.map(drop)
    }

    /// For a request that is safe to repeat. Once it may have arrived, it is repeated until the Host says so.
    pub async fn post_surely<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let mut outcome = self.post(path, body).await;
        let never_left = |error: &anyhow::Error| {
            matches!(error.downcast_ref(), Some(Trouble::NotRunning(_)))
                || error.downcast_ref().is_some_and(reqwest::Error::is_connect)
        };
        if outcome.as_ref().is_err_and(never_left) {
            return outcome;
        }
        for _ in 1..SEND_ATTEMPTS {
            if !outcome.as_ref().is_err_and(is_passing) {
                break;
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
            outcome = self.post(path, body).await;
        }
        outcome
    }

    /// Hands each event to `handle` until that returns a value. It waits out restarts, and misses nothing.
    pub async fn follow<T>(
        &self,
        mut after: Option<Position>,
        mut handle: impl FnMut(Event) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            let path = after.map_or("events".into(), |after| format!("events?after={after}"));
            match self.call(Method::GET, &path, |request| request).await {
                // A restarting Host may refuse the token that its predecessor left behind.
                Err(error) if is_passing(&error) || self.remote.is_none() => {}
                Err(error) => return Err(error),
                Ok(response) => {
                    let mut events = pin!(SseStream::from_bytes_stream(response.bytes_stream()));
                    while let Some(Ok(event)) = events.next().await {
                        let Some(data) = event.data else { continue };
                        let event = serde_json::from_str(&data)?;
                        if let Event::Message(line) = &event {
                            after = Some(line.position);
                        }
                        if let Some(value) = handle(event)? {
                            return Ok(value);
                        }
                    }
                }
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        build: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let not_running = || anyhow!(Trouble::NotRunning(self.home.path().display().to_string()));
        let ClientAccess { url, token } = match &self.remote {
            Some(remote) => {
                check_host(&self.http, &remote.access.url, &remote.host_id).await?;
                remote.access.clone()
            }
            // Read each time: a restarted Host has a new token.
            None => ClientAccess::read(&self.home).map_err(|_| not_running())?,
        };
        let request = self.http.request(method, format!("{url}/api/{path}")).bearer_auth(token.expose());
        match build(request).send().await {
            Err(error) if error.is_connect() && self.remote.is_none() => Err(not_running()),
            response => accepted(response?).await,
        }
    }
}

/// `certificate` is one more to trust, as PEM.
pub(super) fn http(certificate: Option<&str>) -> Result<reqwest::Client> {
    Ok(without_time_limit(certificate)?.read_timeout(Duration::from_secs(60)).build()?)
}

fn without_time_limit(certificate: Option<&str>) -> Result<reqwest::ClientBuilder> {
    // A proxy from the environment would be handed the token, and a redirect the link's code.
    let mut builder = reqwest::Client::builder().no_proxy().redirect(redirect::Policy::none());
    for certificate in Certificate::from_pem_bundle(certificate.unwrap_or_default().as_bytes())? {
        builder = builder.add_root_certificate(certificate);
    }
    Ok(builder.connect_timeout(Duration::from_secs(10)))
}

/// Comes before any credential is sent.
pub(super) async fn check_host(http: &reqwest::Client, url: &str, pinned: &str) -> Result<()> {
    let response = http.get(format!("{url}/host-id")).send().await.with_context(|| format!("cannot reach {url}"))?;
    let found: serde_json::Value =
        serde_json::from_slice(&accepted(response).await?.bytes().await?).unwrap_or_default();
    if found == pinned { Ok(()) } else { Err(Trouble::AnotherHost(url.into()).into()) }
}

pub(super) async fn accepted(response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.text().await?;
    let json: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
    // Without the Host's own words, as from a proxy, the status is the best clue.
    let why = json["error"].as_str().map_or_else(|| format!("{status}: {body}"), String::from);
    let why = nightjar_store::text::shorten(&why, 2000);
    Err(Trouble::Refused(status, super::terminal::inert(&why)).into())
}

//! The Host's HTTP API, from the same machine.

use std::{pin::pin, time::Duration};

use anyhow::{Result, anyhow, bail};
use futures_util::StreamExt;
use nightjar_outbox::MessageId;
use nightjar_store::Home;
use nightjar_web::conversation::Event;
use reqwest::{Method, RequestBuilder, Response};
use serde::{Serialize, de::DeserializeOwned};
use sse_stream::SseStream;

use crate::ClientAccess;

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
#[error("Nightjar is not running on {0}. Start it with `nightjar serve`")]
struct NotRunning(String);

#[derive(Clone)]
pub(super) struct Client {
    home: Home,
    http: reqwest::Client,
}

impl Client {
    pub fn new(home: Home) -> Result<Self> {
        // A proxy from the environment would be handed the token.
        Ok(Self { home, http: reqwest::Client::builder().no_proxy().read_timeout(Duration::from_secs(60)).build()? })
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

    /// Hands each event to `handle` until that returns a value. It waits out restarts, and misses nothing.
    pub async fn follow<T>(
        &self,
        mut after: Option<MessageId>,
        mut handle: impl FnMut(Event) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            let path = after.map_or("events".into(), |after| format!("events?after={after}"));
            if let Ok(response) = self.call(Method::GET, &path, |request| request).await {
                let mut events = pin!(SseStream::from_bytes_stream(response.bytes_stream()));
                while let Some(Ok(event)) = events.next().await {
                    let Some(data) = event.data else { continue };
                    let event = serde_json::from_str(&data)?;
                    if let Event::Message(message) = &event {
                        after = Some(message.id);
                    }
                    if let Some(value) = handle(event)? {
                        return Ok(value);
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
        let not_running = || anyhow!(NotRunning(self.home.path().display().to_string()));
        // Read each time: a restarted Host has a new token.
        let access = ClientAccess::read(&self.home).map_err(|_| not_running())?;
        let request =
            self.http.request(method, format!("{}/api/{path}", access.url)).bearer_auth(access.token.expose());
        let response =
            build(request).send().await.map_err(|e| if e.is_connect() { not_running() } else { e.into() })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.text().await?;
        let json: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
        bail!("{} ({status})", json["error"].as_str().unwrap_or(&body))
    }
}

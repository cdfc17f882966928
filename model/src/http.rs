//! A POST that answers with server-sent events, as every provider's does.

use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt};
use nightjar_store::text::root_cause;
use reqwest::{Method, RequestBuilder, Response, header::HeaderMap};
use sse_stream::SseStream;

use crate::{Api, Cause, Model, ModelError, Settings};

/// Several times the longest answer that any model gives, with the framing of each token.
const LONGEST_STREAM: usize = 64 << 20;
const LONGEST_ERROR: usize = 64 << 10;

pub(crate) fn client(settings: &Settings) -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .user_agent(concat!("nightjar/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(settings.timeout)
        // A redirect would carry the conversation to an address that the owner did not choose.
        .redirect(reqwest::redirect::Policy::none())
        .build()
}

impl Model {
    /// A request to `path` under the base URL, with the key.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let Settings { base_url, api, api_key, .. } = &self.settings;
        let base = base_url.path().trim_end_matches('/');
        let mut url = base_url.clone();
        // Anthropic's own clients take a base URL without the version, so that is how people write it.
        let version = if *api == Api::Messages && !base.ends_with("/v1") { "/v1" } else { "" };
        url.set_path(&format!("{base}{version}/{path}"));
        let request = self.client.request(method, url);
        match (api, api_key) {
            (Api::Messages, key) => key
                .iter()
                .fold(request, |request, key| request.header("x-api-key", key.expose()))
                .header("anthropic-version", "2023-06-01"),
            (_, Some(key)) => request.bearer_auth(key.expose()),
            (_, None) => request,
        }
    }
}

/// Sends the request, and gives the data of each event.
pub(crate) async fn events(
    request: RequestBuilder,
) -> Result<impl Stream<Item = Result<String, ModelError>>, ModelError> {
    let response = request.send().await.map_err(unreachable)?;
    if !response.status().is_success() {
        return Err(refusal(response).await);
    }
    let mut received = 0;
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(unreachable)?;
        received += chunk.len();
        if received > LONGEST_STREAM {
            return Err(ModelError::Rejected(format!("its answer passed {} MiB", LONGEST_STREAM >> 20)));
        }
        Ok(chunk)
    });
    let events = SseStream::from_bytes_stream(bytes).map_err(|error| match error {
        sse_stream::Error::Body(cause) => cause.downcast_ref().cloned().unwrap_or_else(|| malformed(&*cause)),
        other => malformed(&other),
    });
    Ok(events.try_filter_map(|event| std::future::ready(Ok(event.data.filter(|data| !data.is_empty())))))
}

pub(crate) fn parse<T: serde::de::DeserializeOwned>(data: &str) -> Result<T, ModelError> {
    serde_json::from_str(data).map_err(|error| malformed(&error))
}

pub(crate) fn broken_off() -> ModelError {
    ModelError::down(Cause::Failing, "its answer broke off")
}

fn malformed(error: &dyn std::error::Error) -> ModelError {
    ModelError::down(Cause::Failing, format!("its answer is malformed: {}", root_cause(error)))
}

fn unreachable(error: reqwest::Error) -> ModelError {
    ModelError::down(Cause::Unreachable, root_cause(&error.without_url()))
}

async fn refusal(mut response: Response) -> ModelError {
    let mut body = Vec::new();
    while let (true, Ok(Some(chunk))) = (body.len() < LONGEST_ERROR, response.chunk().await) {
        body.extend(chunk);
    }
    let status = response.status().as_u16();
    let error = ModelError::from_body(Some(status), &String::from_utf8_lossy(&body), retry_after(response.headers()));
    match (error, response.headers().get("x-should-retry").map(|value| value.as_bytes())) {
        (ModelError::Rejected(detail), Some(b"true")) => ModelError::down(Cause::Failing, detail),
        (ModelError::Down { cause: Cause::Failing, detail, .. }, Some(b"false")) => ModelError::Rejected(detail),
        (error, _) => error,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<f64>().ok();
    let seconds = number("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| number("retry-after"))?;
    Duration::try_from_secs_f64(seconds.min(3600.0)).ok()
}

//! A request to a provider, and what a refusal of it means.

use std::time::Duration;

use nightjar_store::text::root_cause;
use reqwest::{Method, RequestBuilder, Response, header::HeaderMap};

use crate::{Api, Cause, Model, ModelError, Settings};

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

pub(crate) fn unreachable(error: reqwest::Error) -> ModelError {
    // Only the server: the rest of an address may hold a key.
    let server = error.url().map(|url| format!("{}: ", url.origin().ascii_serialization())).unwrap_or_default();
    ModelError::down(Cause::Unreachable, server + &root_cause(&error.without_url()))
}

/// As much of a body as arrives, until it passes `limit`.
pub(crate) async fn beginning(response: &mut Response, limit: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body
}

pub(crate) async fn refusal(mut response: Response) -> ModelError {
    let body = beginning(&mut response, LONGEST_ERROR).await;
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

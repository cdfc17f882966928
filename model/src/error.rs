use std::time::Duration;

use nightjar_store::{secret::redact, text::shorten};
use serde_json::Value;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ModelError {
    /// The same request should succeed once the cause is gone.
    #[error("{cause} ({detail})")]
    Down { cause: Cause, detail: String, retry_after: Option<Duration> },
    /// The same request will never succeed.
    #[error("the provider rejected the request ({0})")]
    Rejected(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("no model is configured")]
    NotConfigured,
    #[error("the provider refused the API key")]
    BadKey,
    #[error("the provider's account has no credit left")]
    NoCredit,
    #[error("the provider has no such model or address")]
    NotFound,
    #[error("the provider is unreachable")]
    Unreachable,
    #[error("the provider is limiting the rate of requests")]
    RateLimited,
    #[error("the provider is failing")]
    Failing,
}

impl Cause {
    /// Waiting alone will not mend it.
    pub fn needs_owner(self) -> bool {
        matches!(self, Self::NotConfigured | Self::BadKey | Self::NoCredit | Self::NotFound)
    }
}

impl ModelError {
    pub(crate) fn down(cause: Cause, detail: impl Into<String>) -> Self {
        Self::Down { cause, detail: detail.into(), retry_after: None }
    }

    /// Reads an error body, which came with `status` or, inside a stream, with none.
    pub(crate) fn from_body(status: Option<u16>, body: &str, retry_after: Option<Duration>) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini wraps its error in an array.
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let message = error["message"].as_str().or(error.as_str()).unwrap_or(body);
        let detail = shorten(redact(message).trim(), 300);
        let status = status.or_else(|| error["code"].as_u64()?.try_into().ok());
        let detail = status.map_or_else(|| detail.clone(), |status| format!("HTTP {status}: {detail}"));
        let says = |word: &str| error["code"] == word || error["type"] == word;
        let cause = match status {
            _ if says("insufficient_quota") => Cause::NoCredit,
            Some(401 | 403) => Cause::BadKey,
            Some(402) => Cause::NoCredit,
            Some(300..400 | 404 | 405) => Cause::NotFound,
            Some(429) => Cause::RateLimited,
            Some(408 | 409) => Cause::Failing,
            Some(400..500) => return Self::Rejected(detail),
            None if says("invalid_request_error") => return Self::Rejected(detail),
            _ => Cause::Failing,
        };
        Self::Down { cause, detail, retry_after }
    }
}

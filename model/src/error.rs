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
    /// The request would succeed without this flaw.
    #[error("the provider rejected the request ({1})")]
    Unfit(Flaw, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    TooLong,
    Image,
    /// Reasoning that was sent back belongs to another conversation or account.
    Reasoning,
}

/// Few servers have a code for an overflow, and no two word it alike.
const TOO_LONG: [&str; 9] = [
    "context_length",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "input token count",
    "maximum prompt length",
];
const STALE_REASONING: [&str; 4] = ["different conversation", "signature", "`thinking`", "encrypted"];
const NO_CREDIT: [&str; 4] = ["insufficient_quota", "spend_limit", "credit balance", "usage limits"];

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
    /// How long the provider has asked to be left alone.
    pub fn retry_after(&self) -> Duration {
        if let Self::Down { retry_after: Some(delay), .. } = self { *delay } else { Duration::ZERO }
    }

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
        let body = body.to_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| body.contains(word));
        let cause = match status {
            _ if says(&NO_CREDIT) => Cause::NoCredit,
            // Gemini's way to refuse a key.
            Some(400) if says(&["api_key_invalid", "valid api key"]) => Cause::BadKey,
            Some(401 | 403) => Cause::BadKey,
            Some(402) => Cause::NoCredit,
            Some(300..400 | 404 | 405) => Cause::NotFound,
            Some(429) => Cause::RateLimited,
            Some(408 | 409) => Cause::Failing,
            _ if status == Some(413) || says(&TOO_LONG) => return Self::Unfit(Flaw::TooLong, detail),
            None | Some(400) if says(&STALE_REASONING) => return Self::Unfit(Flaw::Reasoning, detail),
            Some(400..500) => return Self::Rejected(detail),
            None if says(&["invalid_request_error", "invalid_prompt", "invalid_image"]) => {
                return Self::Rejected(detail);
            }
            None if says(&["rate_limit"]) => Cause::RateLimited,
            _ => Cause::Failing,
        };
        Self::Down { cause, detail, retry_after }
    }

    /// For a request that held images. Servers refuse one with a 400, a 404 or a 500, but they all name it.
    pub(crate) fn or_image(self) -> Self {
        match self {
            Self::Rejected(detail) | Self::Down { cause: Cause::NotFound | Cause::Failing, detail, .. }
                if ["image", "multimodal", "vision"].iter().any(|word| detail.to_lowercase().contains(word)) =>
            {
                Self::Unfit(Flaw::Image, detail)
            }
            other => other,
        }
    }
}

//! A POST that answers with server-sent events, as every provider's does.

use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt};
use nightjar_store::text::root_cause;
use reqwest::{RequestBuilder, Response, header::HeaderMap};
use sse_stream::SseStream;

use crate::{Cause, ModelError, Settings};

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

pub(crate) fn endpoint(settings: &Settings, path: &str) -> url::Url {
    let mut url = settings.base_url.clone();
    url.set_path(&format!("{}/{path}", settings.base_url.path().trim_end_matches('/')));
    url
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

pub(crate) fn malformed(error: &dyn std::error::Error) -> ModelError {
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
    ModelError::from_body(Some(status), &String::from_utf8_lossy(&body), retry_after(response.headers()))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<f64>().ok();
    let seconds = number("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| number("retry-after"))?;
    Duration::try_from_secs_f64(seconds.min(3600.0)).ok()
}

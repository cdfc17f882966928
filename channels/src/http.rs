//! HTTP as every platform needs it.

use std::time::Duration;

use nightjar_store::{Attachment, Blobs};
use reqwest::{Client, RequestBuilder, Response, StatusCode, header::RETRY_AFTER, multipart};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::Trouble;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
pub(crate) const CALL_LIMIT: Duration = Duration::from_secs(30);
pub(crate) const UPLOAD_LIMIT: Duration = Duration::from_secs(600);
/// A send on a connection that died while idle would have an unknown outcome, so none is kept for long.
const IDLE_LIMIT: Duration = Duration::from_secs(5);
/// Room for a hundred of the longest messages, each with the one that it replies to.
const LARGEST_ANSWER: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Url")]
pub(crate) struct ApiUrl(Url);

impl TryFrom<Url> for ApiUrl {
    type Error = &'static str;

    fn try_from(url: Url) -> Result<Self, Self::Error> {
        matches!(url.scheme(), "http" | "https").then_some(Self(url)).ok_or("it must begin with http:// or https://")
    }
}

impl ApiUrl {
    pub fn base(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }
}

pub(crate) fn client() -> reqwest::Result<Client> {
    // With HTTP/1.1 an abandoned request closes its connection, so a dead one is never used again.
    Client::builder().http1_only().connect_timeout(CONNECT_LIMIT).pool_idle_timeout(IDLE_LIMIT).build()
}

pub(crate) struct Answer {
    pub status: StatusCode,
    /// In seconds.
    pub retry_after: Option<f64>,
    pub body: Vec<u8>,
}

impl Answer {
    /// Every call goes through here, because the platforms' libraries read an answer of any size.
    pub async fn to(request: RequestBuilder) -> Result<Self, Trouble> {
        let (mut response, mut body) = (request.send().await?, Vec::new());
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > LARGEST_ANSWER {
                return Err(Trouble::Unanswered(format!("its answer is larger than {} MiB", LARGEST_ANSWER >> 20)));
            }
            body.extend_from_slice(&chunk);
        }
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        Ok(Self { status: response.status(), retry_after, body })
    }

    /// Null unless the body is JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// For a file's server, which says no more than its status.
pub(crate) fn successful(response: Response) -> Result<Response, Trouble> {
    let status = response.status();
    match status {
        _ if status.is_success() => Ok(response),
        StatusCode::TOO_MANY_REQUESTS => Err(Trouble::Limited(None)),
        _ if status.is_server_error() => Err(Trouble::Unanswered(format!("the server answered {status}"))),
        _ => Err(Trouble::Refused(format!("the server answered {status}"))),
    }
}

/// A file as a request's body, which is read as it is sent.
pub(crate) async fn body(blobs: &Blobs, file: &Attachment) -> Result<reqwest::Body, Trouble> {
    let unreadable = |error| Trouble::Refused(format!("{} cannot be read: {error}", file.name));
    Ok(tokio::fs::File::open(blobs.path(file)).await.map_err(unreadable)?.into())
}

pub(crate) async fn form_part(blobs: &Blobs, file: &Attachment) -> Result<multipart::Part, Trouble> {
    Ok(multipart::Part::stream_with_length(body(blobs, file).await?, file.size).file_name(file.name.clone()))
}

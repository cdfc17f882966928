//! A bounded GET that connects only to addresses which have been checked, on every hop.

use std::time::Duration;

use nightjar_agent::ToolError;
use nightjar_store::text::root_cause;
use reqwest::{ClientBuilder, Response, header, redirect::Policy};
use url::Url;

use super::{Web, addresses::host};

pub(super) const LARGEST_BODY: usize = 10 << 20;
pub(super) const LONGEST_URL: usize = 8192;
const MOST_REDIRECTS: usize = 10;
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The purpose of the wait that limits a request.
pub const FETCH_WAIT: &str = "web request";

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("only http and https URLs can be fetched")]
    Scheme,
    #[error("refused: {0} is a private address, and `private` under [web] in the configuration does not list it")]
    Private(String),
    #[error("there is no host called {0}")]
    UnknownHost(String),
    #[error("the request failed: {0}")]
    Unreachable(String),
    #[error("the server answered {0}")]
    Status(reqwest::StatusCode),
    #[error("it redirects to another site: {0}")]
    Elsewhere(Box<Url>),
    #[error("it redirects more than {MOST_REDIRECTS} times")]
    Redirects,
    #[error("the URL is longer than {LONGEST_URL} bytes")]
    LongUrl,
    #[error("it is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("it came compressed ({0}), which was not asked for. A worker can try the browser")]
    Compressed(String),
    #[error("this page is too complex to read. A worker can try the browser")]
    TooComplex,
    #[error("it did not arrive within {TIME_LIMIT:?}")]
    TimedOut,
    #[error(transparent)]
    Reader(#[from] crate::sandbox::SandboxError),
    #[error(transparent)]
    Store(#[from] nightjar_store::Error),
}

impl From<reqwest::Error> for FetchError {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(root_cause(&error.without_url()))
    }
}

impl From<FetchError> for ToolError {
    fn from(error: FetchError) -> Self {
        Self::Failed(error.to_string())
    }
}

#[derive(Debug)]
pub struct Download {
    /// After redirects.
    pub url: Url,
    /// In lower case, with its parameters.
    pub content_type: String,
    pub body: Vec<u8>,
}

impl Web {
    /// Follows redirects to any address that may be reached. A status other than 2xx is an error.
    pub async fn get(&self, url: &Url) -> Result<Download, FetchError> {
        in_time(self.db.clock(), self.follow(url.clone(), |_| true)).await
    }

    /// Another site is another permission, so a redirect to one is left for the gate.
    pub(super) async fn get_within_site(&self, url: &Url) -> Result<Download, FetchError> {
        let is_same = |next: &Url| host(next).trim_start_matches("www.") == host(url).trim_start_matches("www.");
        in_time(self.db.clock(), self.follow(url.clone(), is_same)).await
    }

    async fn follow(&self, mut url: Url, may_follow: impl Fn(&Url) -> bool) -> Result<Download, FetchError> {
        for _ in 0..=MOST_REDIRECTS {
            if url.as_str().len() > LONGEST_URL {
                return Err(FetchError::LongUrl);
            }
            // The connection gets the very addresses that were checked, so a second lookup cannot change them.
            let addresses = self.resolve(&url).await?;
            let client =
                client().no_proxy().resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses).build()?;
            let request = client.get(url.clone()).header(header::ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
            let response = request.send().await?;
            let value_of = |name| response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
            let next = value_of(header::LOCATION).and_then(|location| url.join(&location).ok());
            match next.filter(|_| response.status().is_redirection()) {
                Some(next) if may_follow(&next) => url = next,
                Some(next) => return self.screen(&next).and(Err(FetchError::Elsewhere(next.into()))),
                None => {
                    let content_type = value_of(header::CONTENT_TYPE).unwrap_or_default().to_lowercase();
                    return Ok(Download { url, content_type, body: body(response, LARGEST_BODY).await? });
                }
            }
        }
        Err(FetchError::Redirects)
    }
}

pub(super) async fn in_time<T>(
    clock: &nightjar_store::Clock,
    work: impl Future<Output = Result<T, FetchError>>,
) -> Result<T, FetchError> {
    clock.within(FETCH_WAIT, TIME_LIMIT, work).await.unwrap_or(Err(FetchError::TimedOut))
}

pub(super) fn client() -> ClientBuilder {
    let agent = concat!("Mozilla/5.0 (compatible; nightjar/", env!("CARGO_PKG_VERSION"), ")");
    // Without this header a server may choose any coding.
    let plain = [(header::ACCEPT_ENCODING, header::HeaderValue::from_static("identity"))];
    reqwest::Client::builder().user_agent(agent).default_headers(plain.into_iter().collect()).redirect(Policy::none())
}

pub(super) async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>, FetchError> {
    if !response.status().is_success() {
        return Err(FetchError::Status(response.status()));
    }
    if let Some(coding) = response.headers().get(header::CONTENT_ENCODING).and_then(|coding| coding.to_str().ok())
        && ["gzip", "deflate", "br", "zstd"].contains(&coding)
    {
        return Err(FetchError::Compressed(coding.into()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(FetchError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

//! Slack's Web API, and what each failure says about whether the call had its effect.

use std::{
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Instant,
};

use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use nightjar_store::{
    Attachment, Blobs, Secret,
    text::{root_cause, shorten},
};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use serde_json::Value;
use slack_morphism::{errors::SlackClientError, prelude::*};
use url::Url;

use super::Written;
use crate::{
    Identity, Trouble, UserId,
    http::{self, ApiUrl},
};

const LOGIN_ERRORS: [&str; 7] = [
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "not_allowed_token_type",
    "missing_scope",
];
/// Slack says of these that part of the call may have succeeded.
const UNCERTAIN_ERRORS: [&str; 4] = ["internal_error", "fatal_error", "service_unavailable", "request_timeout"];

pub(super) struct Api {
    url: String,
    bot: SlackApiToken,
    app: SlackApiToken,
    /// Made at the first call, because reading the system's certificates is slow.
    connector: OnceLock<HttpsConnector<HttpConnector>>,
    /// With the time of its last use.
    client: Mutex<Option<(Arc<SlackHyperClient>, Instant)>>,
}

impl Api {
    pub fn new(settings: &Written) -> Self {
        let token = |secret: &Secret| SlackApiToken::new(secret.expose().to_owned().into());
        Self {
            url: settings.api_url.as_ref().map_or(SlackClientHttpApiUri::SLACK_API_URI_STR, ApiUrl::base).into(),
            bot: token(&settings.bot_token),
            app: token(&settings.app_token),
            connector: OnceLock::new(),
            client: Mutex::default(),
        }
    }

    pub async fn identify(&self) -> Result<Identity, Trouble> {
        let me = finish(self.client().open_session(&self.bot).auth_test()).await?;
        Ok(Identity { name: me.user.unwrap_or(me.user_id.0), invite_link: None })
    }

    pub async fn socket_url(&self) -> Result<Url, Trouble> {
        let request = SlackApiAppsConnectionOpenRequest::new();
        Ok(finish(self.client().open_session(&self.app).apps_connections_open(&request)).await?.url.0)
    }

    /// The id of the direct message with `user`.
    pub async fn chat_with(&self, user: &UserId) -> Result<String, Trouble> {
        let request = SlackApiConversationsOpenRequest::new().with_users(vec![user.0.clone().into()]);
        Ok(finish(self.client().open_session(&self.bot).conversations_open(&request)).await?.channel.id.0)
    }

    pub async fn set_status(&self, chat: &str, thread: &str, status: &str) -> Result<(), Trouble> {
        let request = SlackApiAssistantThreadsSetStatusRequest::new(chat.into(), status.into(), thread.into());
        finish(self.client().open_session(&self.bot).assistant_threads_set_status(&request)).await.map(drop)
    }

    /// For calls that carry messages. The library's types refuse a whole answer over one block that they do not know.
    pub async fn post(&self, method: &str, request: &Value) -> Result<Value, Trouble> {
        finish(self.client().open_session(&self.bot).http_session_api.http_post(method, request, None)).await
    }

    pub async fn get(&self, method: &str, query: Vec<(&'static str, Option<String>)>) -> Result<Value, Trouble> {
        finish(self.client().open_session(&self.bot).http_session_api.http_get(method, &query, None)).await
    }

    /// Hands Slack a file, which nobody sees until it is shared. Returns its id.
    pub async fn upload(&self, blobs: &Blobs, file: &Attachment) -> Result<String, Trouble> {
        let request = SlackApiFilesGetUploadUrlExternalRequest::new(file.name.clone(), file.size as usize);
        let slot = finish(self.client().open_session(&self.bot).get_upload_url_external(&request)).await?;
        // The library would hold the whole file in memory, twice.
        let upload = http::client().timeout(http::UPLOAD_LIMIT).build()?.post(slot.upload_url.0);
        let upload = upload.header(CONTENT_TYPE, "application/octet-stream").header(CONTENT_LENGTH, file.size);
        http::successful(upload.body(http::body(blobs, file).await?).send().await?)?;
        Ok(slot.file_id.0)
    }

    pub async fn download(&self, address: &str) -> Result<reqwest::Response, Trouble> {
        let is_slacks = |url: &Url| {
            let is_usual = |host: &str| [".slack.com", ".slack-gov.com"].iter().any(|domain| host.ends_with(domain));
            (url.scheme() == "https" && url.domain().is_some_and(is_usual))
                || Url::parse(&self.url).is_ok_and(|api| api.origin() == url.origin())
        };
        // A file can be a link to another service, which must not be given the token.
        let url = Url::parse(address).ok().filter(is_slacks);
        let url = url.ok_or_else(|| Trouble::Refused("it is not stored on Slack".into()))?;
        let response = http::client().build()?.get(url.clone()).bearer_auth(&self.bot.token_value.0).send().await?;
        let is_page = response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
        if is_page && *response.url() != url {
            return Err(Trouble::Refused("Slack asked for a sign-in. The app needs the scope files:read".into()));
        }
        http::successful(response)
    }

    /// The library's pool cannot be told to drop idle connections, so after a pause a new one takes its place.
    fn client(&self) -> Arc<SlackHyperClient> {
        let mut kept = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh = kept.take().filter(|(_, used)| used.elapsed() < http::IDLE_LIMIT);
        let client = fresh.map(|(client, _)| client).unwrap_or_else(|| {
            let connector = self.connector.get_or_init(|| connector(self.url.starts_with("https"))).clone();
            Arc::new(SlackClient::new(SlackClientHyperConnector::from(connector).with_slack_api_url(&self.url)))
        });
        kept.insert((client, Instant::now())).0.clone()
    }
}

fn connector(needs_roots: bool) -> HttpsConnector<HttpConnector> {
    #[allow(deprecated, reason = "it takes ring, the only provider that is built in")]
    let tls = rustls::ClientConfig::builder;
    // With no roots every handshake fails, and its error says that the issuer is unknown.
    let rooted = needs_roots.then(|| tls().with_native_roots().ok()).flatten();
    let tls = rooted.unwrap_or_else(|| tls().with_root_certificates(rustls::RootCertStore::empty()));
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(http::CONNECT_LIMIT));
    let https = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
    https.https_or_http().enable_http1().wrap_connector(tcp)
}

/// A refusal's text is Slack's code for it.
async fn finish<T>(call: impl Future<Output = ClientResult<T>>) -> Result<T, Trouble> {
    let answer = tokio::time::timeout(http::CALL_LIMIT, call).await;
    answer.map_err(|_| Trouble::Unanswered("Slack did not answer in time".into()))?.map_err(|error| match error {
        SlackClientError::RateLimitError(error) => Trouble::Limited(error.retry_after),
        SlackClientError::ApiError(error) => match &*shorten(&error.code, 100) {
            "ratelimited" | "rate_limited" => Trouble::Limited(None),
            code if LOGIN_ERRORS.contains(&code) => {
                Trouble::Login(format!("Slack refused the token ({code}). Install the app again, and copy its tokens"))
            }
            code if UNCERTAIN_ERRORS.contains(&code) => Trouble::Unanswered(code.into()),
            code => Trouble::Refused(code.into()),
        },
        SlackClientError::HttpError(error) => Trouble::Unanswered(format!("Slack answered {}", error.status_code)),
        SlackClientError::HttpProtocolError(error) => {
            let cause = error.cause.unwrap_or_else(|| "the connection broke".into());
            let never_left = cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect);
            if never_left {
                Trouble::Unreachable(root_cause(&*cause))
            } else {
                Trouble::Unanswered(root_cause(&*cause))
            }
        }
        _ => Trouble::Unanswered("Slack's answer broke off, or could not be read".into()),
    })
}

//! Slack's Web API, and what each failure says about whether the call had its effect. slack-morphism gives the types.
//! Its client takes no proxy, and keeps idle connections.

use nightjar_store::{Attachment, Blobs, Route, Secret, text::shorten};
use reqwest::{
    RequestBuilder, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use slack_morphism::prelude::*;
use url::Url;

use super::{
    Written,
    inbound::{Ts, text},
};
use crate::{
    Identity, Trouble, UserId,
    http::{self, Answer, ApiUrl},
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
    client: reqwest::Client,
    url: String,
    bot_token: Secret,
    app_token: Secret,
}

impl Api {
    pub fn new(settings: &Written) -> reqwest::Result<Self> {
        Ok(Self {
            client: http::client()?,
            url: settings.api_url.as_ref().map_or(SlackClientHttpApiUri::SLACK_API_URI_STR, ApiUrl::base).into(),
            bot_token: settings.bot_token.clone(),
            app_token: settings.app_token.clone(),
        })
    }

    pub async fn identify(&self) -> Result<Identity, Trouble> {
        let me: SlackApiAuthTestResponse = call(self.get("auth.test")).await?;
        Ok(Identity { name: me.user.unwrap_or(me.user_id.0), invite_link: None })
    }

    pub async fn socket_url(&self) -> Result<Url, Trouble> {
        let request = self.client.post(format!("{}/apps.connections.open", self.url));
        let request = request.bearer_auth(self.app_token.expose()).json(&SlackApiAppsConnectionOpenRequest::new());
        call(request).await.map(|opened: SlackApiAppsConnectionOpenResponse| opened.url.0)
    }

    /// The id of the direct message with `user`.
    pub async fn chat_with(&self, user: &UserId) -> Result<String, Trouble> {
        let request = SlackApiConversationsOpenRequest::new().with_users(vec![user.0.clone().into()]);
        let opened = self.post("conversations.open", &request).await?;
        opened["channel"]["id"].as_str().map(Into::into).ok_or_else(Trouble::unreadable)
    }

    pub async fn set_status(&self, chat: &str, thread: &str, status: &str) -> Result<Value, Trouble> {
        let request = SlackApiAssistantThreadsSetStatusRequest::new(chat.into(), status.into(), thread.into());
        self.post("assistant.threads.setStatus", &request).await
    }

    /// The answer has no type, because the library's refuse all of it over one block that they do not know.
    pub async fn post(&self, method: &str, body: &(impl Serialize + Sync)) -> Result<Value, Trouble> {
        let request = self.client.post(format!("{}/{method}", self.url)).bearer_auth(self.bot_token.expose());
        call(request.header(CONTENT_TYPE, "application/json; charset=utf-8").json(body)).await
    }

    fn get(&self, method: &str) -> RequestBuilder {
        self.client.get(format!("{}/{method}", self.url)).bearer_auth(self.bot_token.expose())
    }

    /// A page of the messages after `oldest` in a chat or a thread, and the cursor of the next. The first has none.
    pub async fn messages(
        &self,
        route: &Route,
        oldest: Ts,
        cursor: String,
    ) -> Result<(Vec<Value>, Option<String>), Trouble> {
        let method = if route.thread.is_some() { "conversations.replies" } else { "conversations.history" };
        let query = [
            ("channel", Some(route.chat.clone())),
            ("ts", route.thread.clone()),
            ("oldest", Some(oldest.to_string())),
            ("limit", Some("200".into())),
            ("include_all_metadata", Some("true".into())),
            ("cursor", Some(cursor).filter(|cursor| !cursor.is_empty())),
        ];
        let mut page: Value = call(self.get(method).query(&query)).await?;
        let Value::Array(mut found) = page["messages"].take() else { return Err(Trouble::unreadable()) };
        // Blocks repeat the text, at many times its size.
        found.iter_mut().filter_map(Value::as_object_mut).for_each(|message| drop(message.remove("blocks")));
        let next = text(&page["response_metadata"]["next_cursor"]);
        Ok((found, (!next.is_empty()).then(|| next.into())))
    }

    /// Hands Slack a file, which nobody sees until it is shared. Returns its id.
    pub async fn upload(&self, blobs: &Blobs, file: &Attachment) -> Result<String, Trouble> {
        let query = [("filename", file.name.clone()), ("length", file.size.to_string())];
        let slot: SlackApiFilesGetUploadUrlExternalResponse =
            call(self.get("files.getUploadURLExternal").query(&query)).await?;
        let upload = self.client.post(slot.upload_url.0).timeout(http::UPLOAD_LIMIT);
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
        let response = self.client.get(url.clone()).bearer_auth(self.bot_token.expose()).send().await?;
        let is_page = response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
        if is_page && *response.url() != url {
            return Err(Trouble::Refused("Slack asked for a sign-in. The app needs the scope files:read".into()));
        }
        http::successful(response)
    }
}

/// A refusal's text is Slack's code for it.
async fn call<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Trouble> {
    let answer = Answer::to(request.timeout(http::CALL_LIMIT)).await?;
    let json = answer.json();
    Err(match &*shorten(text(&json["error"]), 100) {
        "ratelimited" | "rate_limited" => Trouble::limited(answer.retry_after),
        _ if answer.status == StatusCode::TOO_MANY_REQUESTS => Trouble::limited(answer.retry_after),
        _ if !answer.status.is_success() => Trouble::Unanswered(format!("Slack answered {}", answer.status)),
        _ if json["ok"] == true => return serde_json::from_value(json).map_err(|_| Trouble::unreadable()),
        "" => Trouble::unreadable(),
        code if LOGIN_ERRORS.contains(&code) => {
            Trouble::Login(format!("Slack refused the token ({code}). Install the app again, and copy its tokens"))
        }
        code if UNCERTAIN_ERRORS.contains(&code) => Trouble::Unanswered(code.into()),
        code => Trouble::Refused(code.into()),
    })
}

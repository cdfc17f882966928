//! The Bot API, and what each failure says about whether the call had its effect. teloxide gives the types. Its client
//! drops the status, and sleeps ten seconds after a 5xx.

use nightjar_store::{Secret, secret::redact, text::shorten};
use reqwest::{RequestBuilder, StatusCode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use teloxide::{
    payloads::{GetFile, GetMe},
    requests::Payload,
    types::FileId,
};

use super::Written;
use crate::{
    Identity, Trouble,
    http::{self, Answer, ApiUrl},
};

#[derive(Clone)]
pub(super) struct Api {
    client: reqwest::Client,
    url: String,
    token: Secret,
}

impl Api {
    pub fn new(settings: &Written) -> reqwest::Result<Self> {
        let url = settings.api_url.as_ref().map_or(teloxide::net::TELEGRAM_API_URL, ApiUrl::base).into();
        Ok(Self { client: http::client()?, url, token: settings.token.clone() })
    }

    pub async fn identify(&self) -> Result<Identity, Trouble> {
        let user = self.call(GetMe::new()).await?.user;
        Ok(Identity { name: user.username.unwrap_or(user.first_name), invite_link: None })
    }

    pub async fn download(&self, file: &str) -> Result<reqwest::Response, Trouble> {
        let path = self.call(GetFile::new(FileId(file.into()))).await?.path;
        http::successful(self.client.get(format!("{}/file/bot{}/{path}", self.url, self.token.expose())).send().await?)
    }

    pub async fn call<P: Payload<Output: DeserializeOwned> + Serialize>(
        &self,
        payload: P,
    ) -> Result<P::Output, Trouble> {
        result(self.request(P::NAME).json(&payload).timeout(http::CALL_LIMIT)).await
    }

    /// It has no time limit.
    pub fn request(&self, method: &str) -> RequestBuilder {
        self.client.post(format!("{}/bot{}/{method}", self.url, self.token.expose()))
    }
}

/// A refusal's text is Telegram's description of it.
pub(super) async fn result<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Trouble> {
    #[derive(Deserialize)]
    struct Success<T> {
        result: T,
    }
    let answer = Answer::to(request).await?;
    if answer.status.is_success() {
        return serde_json::from_slice(&answer.body)
            .map(|Success { result }| result)
            .map_err(|_| Trouble::unreadable());
    }
    let refusal = answer.json();
    Err(match (answer.status, refusal["description"].as_str()) {
        (StatusCode::TOO_MANY_REQUESTS, _) => {
            Trouble::limited(refusal["parameters"]["retry_after"].as_f64().or(answer.retry_after))
        }
        // The token is part of the path.
        (StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND, Some(_)) => {
            Trouble::Login("Telegram refused the token. Get a new one from @BotFather".into())
        }
        (status, Some(why)) if status.is_client_error() => Trouble::Refused(shorten(&redact(why), 200)),
        (status, _) => Trouble::Unanswered(format!("Telegram answered {status}")),
    })
}

//! Discord's HTTP API. serenity builds each request, and it is sent here: serenity's client would either repeat a
//! request after a 429 without bound, or lose the delay that Discord asks for.

use std::num::NonZeroU64;

use nightjar_store::{Secret, Timestamp, text::shorten};
use reqwest::{RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serenity::{
    http::{LightMethod, Request, Route},
    model::{gateway::BotGateway, id::ChannelId},
};

use super::Written;
use crate::{Identity, Trouble, UserId, http};

/// The time of id 0, in milliseconds.
const EPOCH: i64 = 1_420_070_400_000;
const PAGE: usize = 100;
const NO_SHARED_SERVER: [u64; 2] = [50007, 50278];

pub(super) struct Api {
    client: reqwest::Client,
    pub token: Secret,
    origin: Option<String>,
}

impl Api {
    pub fn new(settings: &Written) -> reqwest::Result<Self> {
        let origin = |url: &http::ApiUrl| url.base().trim_end_matches("/v10").trim_end_matches("/api").to_owned();
        let (token, origin) = (settings.token.clone(), settings.api_url.as_ref().map(origin));
        Ok(Self { client: http::client()?, token, origin })
    }

    pub async fn identify(&self) -> Result<Identity, Trouble> {
        Ok(identity(&call(self.request(LightMethod::Get, Route::UserMe, None)?).await?))
    }

    pub async fn gateway(&self) -> Result<BotGateway, Trouble> {
        call(self.request(LightMethod::Get, Route::GatewayBot, None)?).await
    }

    /// The id of the direct message with `user`.
    pub async fn chat_with(&self, user: &UserId) -> Result<String, Trouble> {
        let recipient = json!({ "recipient_id": user.0 });
        let chat: Value = call(self.request(LightMethod::Post, Route::UserMeDmChannels, Some(&recipient))?).await?;
        chat["id"].as_str().map(Into::into).ok_or_else(Trouble::unreadable)
    }

    pub async fn show_typing(&self, chat: &str) -> Result<Value, Trouble> {
        call(self.request(LightMethod::Post, Route::ChannelTyping { channel_id: channel(chat)? }, None)?).await
    }

    /// The first messages after the place `after`, and the place of the next page.
    pub async fn messages(&self, chat: &str, after: i64) -> Result<(Vec<Value>, Option<i64>), Trouble> {
        let request = self.request(LightMethod::Get, Route::ChannelMessages { channel_id: channel(chat)? }, None)?;
        let page: Vec<Value> = call(request.query(&[("after", after), ("limit", PAGE as i64)])).await?;
        let next = page.iter().filter_map(order).max().filter(|newest| page.len() == PAGE && *newest > after);
        Ok((page, next))
    }

    /// The address is signed, and needs no token.
    pub async fn download(&self, address: &str) -> Result<reqwest::Response, Trouble> {
        http::successful(self.client.get(address).send().await?)
    }

    pub fn request(
        &self,
        method: LightMethod,
        route: Route<'_>,
        body: Option<&Value>,
    ) -> Result<RequestBuilder, Trouble> {
        let request = Request::new(route, method).body(body.map(|body| body.to_string().into()));
        let built = request.build(&self.client, &format!("Bot {}", self.token.expose()), self.origin.as_deref());
        Ok(built.map_err(|error| Trouble::Refused(error.to_string()))?.timeout(http::CALL_LIMIT))
    }
}

pub(super) async fn call<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Trouble> {
    let answer = http::Answer::to(request).await?;
    let (status, header, answer) = (answer.status, answer.retry_after, answer.json());
    match status {
        _ if status.is_success() => serde_json::from_value(answer).map_err(|_| Trouble::unreadable()),
        StatusCode::UNAUTHORIZED => Err(token_refused()),
        StatusCode::TOO_MANY_REQUESTS => Err(Trouble::limited(answer["retry_after"].as_f64().or(header))),
        _ if !status.is_client_error() => Err(Trouble::Unanswered(format!("Discord answered {status}"))),
        _ if answer["code"].as_u64().is_some_and(|code| NO_SHARED_SERVER.contains(&code)) => {
            Err(Trouble::Refused("you share no server with the bot, or take no direct messages from it".into()))
        }
        _ => Err(Trouble::Refused(answer["message"].as_str().map_or(status.to_string(), |why| shorten(why, 200)))),
    }
}

pub(super) fn token_refused() -> Trouble {
    Trouble::Login("Discord refused the token. Reset it on the Bot page of the developer portal".into())
}

pub(super) fn identity(user: &Value) -> Identity {
    // A bot has its application's id. It needs no permission in the server, only to be in it.
    let link = |id| format!("https://discord.com/oauth2/authorize?client_id={id}&scope=bot&permissions=0");
    Identity { name: user["username"].as_str().unwrap_or_default().into(), invite_link: user["id"].as_str().map(link) }
}

pub(super) fn snowflake(id: &str) -> Result<NonZeroU64, Trouble> {
    id.parse().map_err(|_| Trouble::Refused("that is not an id of Discord's".into()))
}

pub(super) fn channel(chat: &str) -> Result<ChannelId, Trouble> {
    snowflake(chat).map(|id| ChannelId::new(id.get()))
}

/// A message's id, which is also its place in the chat.
pub(super) fn order(message: &Value) -> Option<i64> {
    message["id"].as_str()?.parse().ok()
}

pub(super) fn order_at(time: Timestamp) -> i64 {
    (time.0 - EPOCH).max(0) << 22
}

pub(super) fn time_of(order: i64) -> Timestamp {
    Timestamp((order >> 22) + EPOCH)
}

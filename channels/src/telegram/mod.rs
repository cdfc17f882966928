//! Telegram: a private chat with one owner, by long polling.

mod html;
mod inbound;
mod poll;
mod send;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use nightjar_outbox::{Channel, Format, Health, Part, Receipt, SendError, Sending};
use nightjar_store::{ChannelName, Db, Route, Secret};
use serde::Deserialize;
use teloxide::Bot;
use url::Url;

pub use html::Html;
pub use poll::{RETRY_WAIT, STALL_WAIT};

use crate::{StartError, UserId, markdown::Document, owner::Owner};

/// `[channels.telegram]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings(Written);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    token: Secret,
    owner: Option<UserId>,
    api_url: Option<Url>,
}

impl TryFrom<Written> for Settings {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        if bot_id(&written.token).is_none() {
            return Err("`token` must be as @BotFather gave it: digits, a colon, then letters and digits");
        }
        if written.owner.as_ref().is_some_and(|owner| owner.0.parse::<u64>().is_err()) {
            return Err("`owner` must be a numeric user id, not a name. Leave it out to pair with a code instead");
        }
        if written.api_url.as_ref().is_some_and(|url| !matches!(url.scheme(), "http" | "https")) {
            return Err("`api_url` must begin with http:// or https://");
        }
        Ok(Self(written))
    }
}

fn bot_id(token: &Secret) -> Option<u64> {
    token.expose().split_once(':')?.0.parse().ok()
}

pub(crate) struct Telegram {
    db: Db,
    /// Message ids start again with another bot, so this is part of every source key.
    bot_id: u64,
    poller: Bot,
    sender: Bot,
    owner: Owner,
    health: Mutex<Health>,
}

impl Telegram {
    pub async fn new(Settings(settings): &Settings, db: Db) -> Result<Self, StartError> {
        let bot = |client: reqwest::ClientBuilder| {
            // With HTTP/1.1 an abandoned request closes its connection, so a dead one is never used again.
            let client = client.http1_only().connect_timeout(Duration::from_secs(10)).build()?;
            let bot = Bot::with_client(settings.token.expose(), client);
            reqwest::Result::Ok(settings.api_url.iter().cloned().fold(bot, Bot::set_api_url))
        };
        // A send on a connection that died while idle would have an unknown outcome, so none is kept for long.
        let sending = reqwest::Client::builder().pool_idle_timeout(Duration::from_secs(5));
        Ok(Self {
            bot_id: bot_id(&settings.token).unwrap_or_default(),
            poller: bot(reqwest::Client::builder())?,
            sender: bot(sending.timeout(Duration::from_secs(30)))?,
            owner: Owner::load(&db, ChannelName::Telegram, settings.owner.clone()).await?,
            health: Mutex::default(),
            db,
        })
    }

    fn health_mut(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Channel for Telegram {
    fn health(&self) -> Health {
        let health = self.health_mut().clone();
        let code = self.owner.pairing_code();
        let link = health.identity.as_ref().zip(code).map(|(name, code)| format!("https://t.me/{name}?start={code}"));
        Health { pairing_code: code.map(Into::into), pairing_link: link, ..health }
    }

    fn owner_route(&self) -> Option<Route> {
        // A private chat has its user's id.
        self.owner.id().map(|owner| Route::new(ChannelName::Telegram, &owner.0))
    }

    fn split(&self, text: &str, format: Format) -> Vec<Part> {
        Document::new(text, format).parts::<Html>()
    }

    async fn send(&self, sending: &Sending) -> Result<Receipt, SendError> {
        send::part(&self.sender, self.db.blobs(), sending).await
    }

    async fn edit(&self, platform_id: &str, sending: &Sending) -> Result<(), SendError> {
        send::edit(&self.sender, platform_id, sending).await
    }

    async fn show_typing(&self, route: &Route) {
        send::typing(&self.sender, route).await;
    }
}

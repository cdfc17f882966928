//! Telegram: a private chat with one owner, by long polling.

mod api;
mod content;
mod html;
mod inbound;
mod poll;
mod send;

use std::{convert::Infallible, sync::Mutex};

use async_trait::async_trait;
use nightjar_outbox::{Channel, Format, Health, Part, Receipt, SendError, Sending};
use nightjar_store::{ChannelName, Db, Route, Secret};
use serde::Deserialize;

use api::Api;
pub use html::Html;
pub use poll::{RETRY_WAIT, STALL_WAIT};

use crate::{Identity, StartError, Trouble, UserId, http::ApiUrl, link::Link, markdown::Document, platforms::Platform};

const LARGEST_UPLOAD: u64 = 50_000_000;

/// `[channels.telegram]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings(Written);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    token: Secret,
    owner: Option<UserId>,
    api_url: Option<ApiUrl>,
}

impl Settings {
    pub(crate) fn owner(&self) -> Option<&UserId> {
        self.0.owner.as_ref()
    }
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
        Ok(Self(written))
    }
}

fn bot_id(token: &Secret) -> Option<u64> {
    token.expose().split_once(':')?.0.parse().ok()
}

pub(crate) async fn check(Settings(settings): &Settings) -> Result<Identity, Trouble> {
    Api::new(settings)?.identify().await
}

pub(crate) struct Telegram {
    link: Link,
    api: Api,
    /// Message ids start again with another bot, so this is part of every source key.
    bot_id: u64,
    /// Not stored: Telegram repeats what was not confirmed, and source keys drop the repeats.
    offset: Mutex<Option<i32>>,
}

impl Telegram {
    pub async fn new(Settings(settings): &Settings, db: Db) -> Result<Self, StartError> {
        Ok(Self {
            link: Link::load(db, ChannelName::Telegram, settings.owner.clone(), &[&settings.token], RETRY_WAIT).await?,
            api: Api::new(settings)?,
            bot_id: bot_id(&settings.token).unwrap_or_default(),
            offset: Mutex::default(),
        })
    }
}

#[async_trait]
impl Platform for Telegram {
    fn link(&self) -> &Link {
        &self.link
    }

    async fn listen(&self) -> Result<Infallible, Trouble> {
        tokio::try_join!(self.poll_for_ever(), self.learn_name()).map(|(never, ())| never)
    }

    async fn fetch(&self, source: &str) -> Result<reqwest::Response, Trouble> {
        self.api.download(source).await
    }
}

#[async_trait]
impl Channel for Telegram {
    fn health(&self) -> Health {
        let health = self.link.health();
        let known = health.identity.as_ref().zip(health.pairing_code.as_ref());
        Health { pairing_link: known.map(|(name, code)| format!("https://t.me/{name}?start={code}")), ..health }
    }

    fn owner_route(&self) -> Option<Route> {
        // A private chat has its user's id.
        self.link.owner.id().map(|owner| Route::new(ChannelName::Telegram, &owner.0))
    }

    fn split(&self, text: &str, format: Format) -> Vec<Part> {
        Document::new(text, format).parts::<Html>()
    }

    fn largest_file(&self) -> u64 {
        LARGEST_UPLOAD
    }

    async fn send(&self, sending: &Sending) -> Result<Receipt, SendError> {
        match &sending.part {
            Part::Text { .. } => send::text(&self.api, sending).await,
            Part::File(file) => send::file(&self.api, &sending.route, file, self.link.db.blobs()).await,
        }
    }

    async fn edit(&self, platform_id: &str, sending: &Sending) -> Result<(), SendError> {
        send::edit(&self.api, platform_id, sending).await
    }

    async fn show_typing(&self, route: &Route) {
        send::typing(&self.api, route).await;
    }
}

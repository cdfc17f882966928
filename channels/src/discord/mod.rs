//! Discord: a direct message with one owner, through the gateway.

mod api;
mod gateway;
mod inbound;
mod markup;
mod send;

use std::convert::Infallible;

use async_trait::async_trait;
use nightjar_outbox::{Channel, Format, Health, Part, Receipt, SendError, Sending, Settled};
use nightjar_store::{ChannelName, Db, Route, Secret};
use serde::Deserialize;

use api::Api;
pub use gateway::{HEARTBEAT_WAIT, PACE_WAIT, RETRY_WAIT, STALL_WAIT};
pub use markup::{Content, Embed};

use crate::{Identity, StartError, Trouble, UserId, http::ApiUrl, link::Link, markdown::Document, platforms::Platform};

const LARGEST_UPLOAD: u64 = 10 << 20;

/// `[channels.discord]`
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

impl TryFrom<Written> for Settings {
    type Error = &'static str;

    fn try_from(mut written: Written) -> Result<Self, Self::Error> {
        // As it is often copied from a header.
        written.token = Secret::new(written.token.expose().trim_start_matches("Bot "));
        if written.token.expose().is_empty() || !written.token.expose().bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("`token` must be the bot's token, from the Bot page of Discord's developer portal");
        }
        if written.owner.as_ref().is_some_and(|owner| api::snowflake(&owner.0).is_err()) {
            return Err("`owner` must be a numeric user id, not a name. Leave it out to pair with a code instead");
        }
        Ok(Self(written))
    }
}

pub(crate) async fn check(Settings(settings): &Settings) -> Result<Identity, Trouble> {
    Api::new(settings)?.identify().await
}

pub(crate) struct Discord {
    link: Link,
    api: Api,
}

impl Discord {
    pub async fn new(Settings(settings): &Settings, db: Db) -> Result<Self, StartError> {
        let link = Link::load(db, ChannelName::Discord, settings.owner.clone(), &[&settings.token], RETRY_WAIT).await?;
        Ok(Self { link, api: Api::new(settings)? })
    }
}

#[async_trait]
impl Platform for Discord {
    fn link(&self) -> &Link {
        &self.link
    }

    async fn listen(&self) -> Result<Infallible, Trouble> {
        self.listen_once().await
    }

    async fn fetch(&self, source: &str) -> Result<reqwest::Response, Trouble> {
        self.api.download(source).await
    }
}

#[async_trait]
impl Channel for Discord {
    fn health(&self) -> Health {
        self.link.health()
    }

    fn owner_route(&self) -> Option<Route> {
        self.link.owner_route()
    }

    fn split(&self, text: &str, format: Format) -> Vec<Part> {
        let document = Document::new(text, format);
        match format {
            Format::Markdown => document.parts::<Content>(),
            // A card is redrawn in place, so it must stay one message.
            Format::Plain => document.parts::<Embed>(),
        }
    }

    fn largest_file(&self) -> u64 {
        LARGEST_UPLOAD
    }

    async fn send(&self, sending: &Sending) -> Result<Receipt, SendError> {
        Ok(self.post(sending).await?)
    }

    async fn edit(&self, platform_id: &str, sending: &Sending) -> Result<(), SendError> {
        Ok(self.update(platform_id, sending).await?)
    }

    async fn settle(&self, sending: &Sending) -> Settled {
        match self.repeat_with_nonce(sending).await {
            Some(receipt) => Settled::Delivered(receipt),
            None => self.link.settle(sending, || self.look_for(sending)).await,
        }
    }

    async fn show_typing(&self, route: &Route) {
        let _ = self.api.show_typing(&route.chat).await;
    }
}

//! Slack: a direct message with one owner, through Socket Mode.

mod api;
mod history;
mod inbound;
mod listen;
mod rich_text;
mod send;

use std::{convert::Infallible, sync::Arc};

use async_trait::async_trait;
use nightjar_outbox::{Channel, Format, Health, Part, Receipt, SendError, Sending, Settled};
use nightjar_store::{ChannelName, Db, Route, Secret};
use serde::Deserialize;

use api::Api;
pub use inbound::words;
pub use listen::{PING_WAIT, RETRY_WAIT, STALL_WAIT};
pub use rich_text::RichText;

use crate::{Identity, StartError, Trouble, UserId, http::ApiUrl, link::Link, markdown::Document, platforms::Platform};

/// `[channels.slack]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings(Written);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    bot_token: Secret,
    app_token: Secret,
    owner: Option<UserId>,
    api_url: Option<ApiUrl>,
}

impl TryFrom<Written> for Settings {
    type Error = &'static str;

    fn try_from(mut written: Written) -> Result<Self, Self::Error> {
        if !written.bot_token.expose().contains("xoxb-") {
            return Err("`bot_token` must be the Bot User OAuth Token, which begins with xoxb-");
        }
        if !written.app_token.expose().starts_with("xapp-") {
            return Err("`app_token` must be an app-level token, which begins with xapp-");
        }
        if let Some(UserId(id)) = &mut written.owner {
            id.make_ascii_uppercase();
            if !id.starts_with(['U', 'W']) || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                return Err("`owner` must be a member id such as U012AB3CD. Leave it out to pair with a code instead");
            }
        }
        Ok(Self(written))
    }
}

pub(crate) async fn check(Settings(settings): &Settings) -> Result<Identity, Trouble> {
    let api = Api::new(settings)?;
    // Asking for a socket's address tests the app token, and opens none.
    tokio::try_join!(api.identify(), api.socket_url()).map(|(identity, _)| identity)
}

pub(crate) struct Slack {
    link: Link,
    api: Arc<Api>,
}

impl Slack {
    pub async fn new(Settings(settings): &Settings, db: Db) -> Result<Self, StartError> {
        let tokens = [&settings.bot_token, &settings.app_token];
        let link = Link::load(db, ChannelName::Slack, settings.owner.clone(), &tokens, RETRY_WAIT).await?;
        Ok(Self { link, api: Arc::new(Api::new(settings)?) })
    }
}

#[async_trait]
impl Platform for Slack {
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
impl Channel for Slack {
    fn health(&self) -> Health {
        self.link.health()
    }

    fn owner_route(&self) -> Option<Route> {
        self.link.owner_route()
    }

    fn split(&self, text: &str, format: Format) -> Vec<Part> {
        Document::new(text, format).parts::<RichText>()
    }

    async fn send(&self, sending: &Sending) -> Result<Receipt, SendError> {
        match &sending.part {
            Part::Text { .. } => self.post(sending).await,
            Part::File(file) => self.share(sending, file).await,
        }
        .map_err(send::classify)
    }

    async fn edit(&self, platform_id: &str, sending: &Sending) -> Result<(), SendError> {
        self.update(platform_id, sending).await.map_err(send::classify)
    }

    async fn settle(&self, sending: &Sending) -> Settled {
        self.link.settle(sending, || self.look_for(sending)).await
    }

    async fn show_typing(&self, route: &Route) {
        // Slack has no such sign outside a thread.
        if let Some(thread) = &route.thread {
            let _ = self.api.set_status(&route.chat, thread, "is typing…").await;
        }
    }
}

//! What the outbox needs from a way in and out.

use std::{
    collections::BTreeMap,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use async_trait::async_trait;
use nightjar_store::{Attachment, ChannelName, Route, Timestamp, json_column};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{DeliveryId, MessageId, intake::Press};

#[async_trait]
pub trait Channel: Send + Sync {
    fn health(&self) -> Health;

    /// The private chat with the owner, once the channel knows it.
    fn owner_route(&self) -> Option<Route>;

    /// Cuts text into parts that the platform accepts.
    fn split(&self, text: &str, format: Format) -> Vec<Part>;

    /// The largest file that the platform takes, in bytes.
    fn largest_file(&self) -> u64 {
        u64::MAX
    }

    /// Makes one attempt, and never repeats a request that may have arrived.
    async fn send(&self, sending: &Sending) -> Result<Receipt, SendError>;

    /// Replaces a delivered part's text and buttons.
    async fn edit(&self, platform_id: &str, sending: &Sending) -> Result<(), SendError>;

    /// Asks the platform what became of a send that had no answer.
    async fn settle(&self, _sending: &Sending) -> Settled {
        Settled::Unknown
    }

    /// Shows for a few seconds that the Bot is at work. A failure does not matter.
    async fn show_typing(&self, _route: &Route) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Markdown,
    Plain,
}

/// One platform message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text {
        /// In the platform's own markup, unless that has been refused.
        markup: Option<String>,
        plain: String,
    },
    File(Attachment),
}

json_column!(Part);

impl Part {
    /// The text, or the file's name.
    pub fn plain(&self) -> &str {
        match self {
            Self::Text { plain, .. } => plain,
            Self::File(file) => &file.name,
        }
    }

    pub fn markup(&self) -> Option<&str> {
        match self {
            Self::Text { markup, .. } => markup.as_deref(),
            Self::File(_) => None,
        }
    }

    /// Falls back to plain text. `None` means that it was plain already.
    pub(crate) fn drop_markup(&mut self) -> Option<String> {
        match self {
            Self::Text { markup, .. } => markup.take(),
            Self::File(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Sending {
    pub id: DeliveryId,
    pub message: MessageId,
    /// Names this part to the platform: the same at every attempt, and at most 25 characters.
    pub nonce: String,
    /// When the latest attempt began.
    pub began: Timestamp,
    pub route: Route,
    pub part: Part,
    /// Labels, and what a press gives back. Only a message's last part has them.
    pub buttons: Vec<(String, Press)>,
}

/// The platform's word that a part has arrived.
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub id: String,
    /// Its place in the chat: later messages, the owner's too, have higher ones.
    pub order: i64,
    /// By the platform's clock, if it has its own.
    pub at: Option<Timestamp>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum SendError {
    #[error("not sent: {why}")]
    NotSent { why: String, retry_after: Option<Duration> },
    #[error("the markup was refused")]
    MarkupRefused,
    #[error("the thread is gone")]
    ThreadGone,
    #[error("refused: {0}")]
    Refused(String),
    #[error("no answer: {0}")]
    Unknown(String),
}

#[derive(Clone, Debug)]
pub enum Settled {
    Delivered(Receipt),
    NotSent,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HealthState {
    #[default]
    Connecting,
    Connected,
    Degraded,
    NeedsLogin,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Health {
    pub state: HealthState,
    /// The bot's name on the platform.
    pub identity: Option<String>,
    /// What is wrong.
    pub detail: Option<String>,
    /// While nobody is paired: the code that the owner sends.
    pub pairing_code: Option<String>,
    /// While nobody is paired: a link that opens the chat.
    pub pairing_link: Option<String>,
    /// While nobody is paired: a link that adds the bot to a server, without which it cannot be written to.
    pub invite_link: Option<String>,
}

/// The running channels. The app is always one of them.
#[derive(Clone)]
pub struct Channels(Arc<RwLock<BTreeMap<ChannelName, Arc<dyn Channel>>>>);

impl Default for Channels {
    fn default() -> Self {
        Self(Arc::new(RwLock::new([(ChannelName::App, Arc::new(App) as _)].into())))
    }
}

impl Channels {
    pub fn insert(&self, name: ChannelName, channel: Arc<dyn Channel>) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(name, channel);
    }

    pub fn remove(&self, name: ChannelName) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).remove(&name);
    }

    pub fn get(&self, name: ChannelName) -> Option<Arc<dyn Channel>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(&name).cloned()
    }

    pub fn all(&self) -> BTreeMap<ChannelName, Arc<dyn Channel>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Where to tell the owner that `broken` has trouble: a connected platform, or else the app.
    pub fn route_other_than(&self, broken: ChannelName) -> Route {
        let working = self.all().into_iter().filter(|(name, channel)| {
            *name != broken && matches!(channel.health().state, HealthState::Connected | HealthState::Connecting)
        });
        working.filter_map(|(_, channel)| channel.owner_route()).next().unwrap_or_else(Route::app)
    }
}

/// The terminal and the browser read the outbox itself, so a message has arrived once it is stored.
struct App;

#[async_trait]
impl Channel for App {
    fn health(&self) -> Health {
        Health { state: HealthState::Connected, ..Health::default() }
    }

    fn owner_route(&self) -> Option<Route> {
        Some(Route::app())
    }

    fn split(&self, text: &str, _: Format) -> Vec<Part> {
        vec![Part::Text { markup: None, plain: text.into() }]
    }

    async fn send(&self, sending: &Sending) -> Result<Receipt, SendError> {
        Ok(Receipt { id: sending.message.to_string(), order: app_order(sending.message) - 1, at: None })
    }

    async fn edit(&self, _: &str, _: &Sending) -> Result<(), SendError> {
        Ok(())
    }

    async fn settle(&self, _sending: &Sending) -> Settled {
        Settled::NotSent
    }
}

/// The place in the app's chat of what the owner writes after `latest` and before the next message.
pub fn app_order(latest: MessageId) -> i64 {
    latest.0 * 2 + 1
}

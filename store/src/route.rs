use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::json_column;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
pub enum ChannelName {
    Telegram,
    Slack,
    Discord,
    /// The Host's own clients: the terminal and the browser.
    App,
}

impl fmt::Display for ChannelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a message came from, or goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct Route {
    pub channel: ChannelName,
    pub chat: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
}

json_column!(Route);

impl Route {
    pub fn new(channel: ChannelName, chat: impl Into<String>) -> Self {
        Self { channel, chat: chat.into(), thread: None }
    }

    pub fn app() -> Self {
        Self::new(ChannelName::App, "owner")
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.channel, self.chat)?;
        self.thread.iter().try_for_each(|thread| write!(f, ":{thread}"))
    }
}

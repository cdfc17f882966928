//! Chat platforms. Their libraries' types stay inside this crate.

mod arrival;
pub mod discord;
mod http;
mod link;
pub mod markdown;
mod media;
mod owner;
mod platforms;
mod reconnect;
mod settle;
pub mod slack;
mod socket;
pub mod speech;
mod stored;
pub mod telegram;
mod trouble;

use nightjar_store::ChannelName;
use serde::Deserialize;

pub use media::{ALBUM_WAIT, DOWNLOAD_RETRY_WAIT, DOWNLOAD_WAIT, LARGEST_FILE, attach_upload, safe_name};
pub use owner::UserId;
pub use platforms::{Platforms, StartError};
pub use settle::SETTLE_WAIT;
pub use stored::{known_routes, skip_history};
pub use trouble::Trouble;

/// `[channels]`
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub telegram: Option<telegram::Settings>,
    pub slack: Option<slack::Settings>,
    pub discord: Option<discord::Settings>,
}

/// One channel's settings.
#[derive(Clone, Debug, PartialEq)]
pub enum Account {
    Telegram(telegram::Settings),
    Slack(slack::Settings),
    Discord(discord::Settings),
}

/// Who a token belongs to.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// The bot's name.
    pub name: String,
    /// Adds the bot to a server, where the platform needs that before the owner can write to it.
    pub invite_link: Option<String>,
}

impl Settings {
    /// The channels that are configured.
    pub fn accounts(&self) -> Vec<Account> {
        let Self { telegram, slack, discord } = self.clone();
        let accounts = [telegram.map(Account::Telegram), slack.map(Account::Slack), discord.map(Account::Discord)];
        accounts.into_iter().flatten().collect()
    }
}

impl Account {
    pub fn channel(&self) -> ChannelName {
        match self {
            Self::Telegram(_) => ChannelName::Telegram,
            Self::Slack(_) => ChannelName::Slack,
            Self::Discord(_) => ChannelName::Discord,
        }
    }

    /// Asks the platform whose tokens these are. It needs no Host, and disturbs none that is running.
    pub async fn check(&self) -> Result<Identity, Trouble> {
        match self {
            Self::Telegram(settings) => telegram::check(settings).await,
            Self::Slack(settings) => slack::check(settings).await,
            Self::Discord(settings) => discord::check(settings).await,
        }
    }
}

//! Chat platforms. Their libraries' types stay inside this crate.

pub mod markdown;
mod owner;
pub mod telegram;

use std::sync::Arc;

use nightjar_outbox::Channels;
use nightjar_store::{ChannelName, Db};
use serde::Deserialize;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use owner::UserId;

/// `[channels]`
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub telegram: Option<telegram::Settings>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] nightjar_store::Error),
    #[error("the HTTP client could not be built: {0}")]
    Http(#[from] reqwest::Error),
}

/// Registers the configured channels, which then connect in the background.
pub async fn start(
    settings: &Settings,
    db: &Db,
    channels: &Channels,
    tasks: &TaskTracker,
    stop: &CancellationToken,
) -> Result<(), StartError> {
    if let Some(settings) = &settings.telegram {
        let telegram = Arc::new(telegram::Telegram::new(settings, db.clone()).await?);
        channels.insert(ChannelName::Telegram, telegram.clone());
        tasks.spawn(stop.clone().run_until_cancelled_owned(async move { telegram.listen().await }));
    }
    Ok(())
}

//! Starts, replaces and stops channels while the Host runs.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use nightjar_outbox::{Channel, Channels};
use nightjar_store::{ChannelName, Db, Home, tasks};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Account, Settings, Trouble, discord::Discord, link::Link, media::Downloads, reconnect, slack::Slack,
    speech::Speech, telegram::Telegram,
};

/// What a chat platform does besides sending.
#[async_trait]
pub(crate) trait Platform: Channel {
    fn link(&self) -> &Link;

    /// Connects once, and stores what arrives until something goes wrong.
    async fn listen(&self) -> Result<Infallible, Trouble>;

    /// Begins the download of a file that the owner sent.
    async fn fetch(&self, source: &str) -> Result<reqwest::Response, Trouble>;
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] nightjar_store::Error),
    #[error("the HTTP client could not be built: {0}")]
    Http(#[from] reqwest::Error),
}

#[derive(Clone)]
pub struct Platforms {
    db: Db,
    channels: Channels,
    tasks: TaskTracker,
    stop: CancellationToken,
    running: Arc<Mutex<BTreeMap<ChannelName, Running>>>,
}

struct Running {
    account: Account,
    platform: Arc<dyn Platform>,
    stop: CancellationToken,
}

impl Platforms {
    /// With no channel yet: [`Self::configure`] adds them.
    pub fn new(db: &Db, channels: &Channels, tasks: &TaskTracker, stop: &CancellationToken) -> Self {
        let (db, channels, tasks, stop) = (db.clone(), channels.clone(), tasks.clone(), stop.clone());
        Self { db, channels, tasks, stop, running: Arc::default() }
    }

    /// Starts, replaces and stops channels until they are those of `settings`. One whose settings are the same is
    /// not touched, and after an error none is. They connect in the background.
    pub async fn configure(&self, settings: &Settings) -> Result<(), StartError> {
        let (accounts, mut changed) = (settings.accounts(), Vec::new());
        for account in &accounts {
            if !self.running().values().any(|running| running.account == *account) {
                changed.push((account.clone(), self.build(account).await?));
            }
        }
        let mut running = self.running();
        let is_wanted = |name: &ChannelName| accounts.iter().any(|account| account.channel() == *name);
        for (name, removed) in running.extract_if(.., |name, _| !is_wanted(name)) {
            self.channels.remove(name);
            removed.stop.cancel();
        }
        for (account, platform) in changed {
            let (name, stop) = (account.channel(), self.stop.child_token());
            self.channels.insert(name, platform.clone());
            let listening = reconnect::keep_listening(platform.clone(), self.channels.clone());
            if let Some(replaced) = running.insert(name, Running { account, platform, stop: stop.clone() }) {
                replaced.stop.cancel();
            }
            self.tasks.spawn(stop.run_until_cancelled_owned(listening));
        }
        Ok(())
    }

    /// Fetches the files of held inputs, and releases those, until the Host stops. Configure the channels first.
    pub async fn download(self, home: Home, speech: Speech) {
        let (db, stop) = (self.db.clone(), self.stop.clone());
        tasks::supervise(db.clone(), Arc::new(Downloads::new(db, home, speech, self)), stop).await;
    }

    pub(crate) fn get(&self, name: ChannelName) -> Option<Arc<dyn Platform>> {
        self.running().get(&name).map(|running| running.platform.clone())
    }

    async fn build(&self, account: &Account) -> Result<Arc<dyn Platform>, StartError> {
        let db = self.db.clone();
        Ok(match account {
            Account::Telegram(settings) => Arc::new(Telegram::new(settings, db).await?),
            Account::Slack(settings) => Arc::new(Slack::new(settings, db).await?),
            Account::Discord(settings) => Arc::new(Discord::new(settings, db).await?),
        })
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<ChannelName, Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

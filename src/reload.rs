//! Puts a changed `config.toml` in force while the Host runs.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use nightjar_agent::Role;
use nightjar_outbox::{NewMessage, messages};
use nightjar_store::{Db, Topic};
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{config::Config, parts::Parts};

/// The file has been written.
const EDITED: Topic = Topic("config edited");
/// The file has been read again, whatever came of it.
pub const RELOADED: Topic = Topic("config reloaded");

/// The purpose of the wait for an editor to finish saving, which some do in several steps.
pub const SETTLE_WAIT: &str = "config settle";
const SETTLE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reloaded {
    Whole,
    /// Of `[server]`. Everything else is in force.
    NeedsRestart,
}

#[derive(Clone)]
pub struct Reloader(Arc<Shared>);

struct Shared {
    parts: Parts,
    /// Held across a whole reload, so that an older file never overtakes a newer one.
    running: Mutex<Config>,
}

impl Reloader {
    pub(crate) fn new(parts: Parts, running: Config) -> Self {
        Self(Arc::new(Shared { parts, running: Mutex::new(running) }))
    }

    /// Reads the file and puts it in force. A file with a mistake changes nothing.
    pub async fn reload(&self) -> Result<Reloaded> {
        let Shared { parts, running } = &*self.0;
        let mut running = running.lock().await;
        if !parts.home.config().exists() {
            bail!("config.toml is gone");
        }
        let new = Config::load(&parts.home)?;
        parts.reconfigure(&running, &new).await?;
        let same_server = running.server == new.server;
        *running = Config { server: running.server.clone(), ..new };
        Ok(if same_server { Reloaded::Whole } else { Reloaded::NeedsRestart })
    }

    /// Acts as if the file had been saved, as for a secret that has changed in a file of its own.
    pub fn nudge(&self) {
        self.0.parts.db.announce(EDITED);
    }

    /// Reloads after each edit, and tells the owner once about each that did not take effect.
    pub(crate) fn follow(self, bot: Arc<dyn Role>, stop: CancellationToken) -> impl Future<Output = Option<()>> {
        let db = self.0.parts.db.clone();
        let mut edits = db.watch(EDITED);
        let watcher = self.watch().inspect_err(|error| tracing::warn!(%error, "config.toml reloads only on SIGHUP"));
        stop.run_until_cancelled_owned(async move {
            let (_watcher, mut told) = (watcher, None);
            loop {
                edits.changed().await;
                db.clock().sleep(SETTLE_WAIT, SETTLE).await;
                edits = db.watch(EDITED);
                let trouble = match self.reload().await {
                    Ok(Reloaded::Whole) => None,
                    Ok(Reloaded::NeedsRestart) => {
                        Some("The change under [server] in config.toml needs a restart. The rest is in force.".into())
                    }
                    Err(error) => Some(format!("{error:#}. The running configuration stays in force.")),
                };
                match &trouble {
                    None => tracing::info!("config.toml is in force"),
                    Some(text) if trouble == told => tracing::warn!("{text}"),
                    Some(text) => {
                        tracing::warn!("{text}");
                        if let Err(error) = tell_owner(&db, &*bot, text).await {
                            tracing::error!(%error, "the owner could not be told");
                        }
                    }
                }
                told = trouble;
                db.announce(RELOADED);
            }
        })
    }

    fn watch(&self) -> notify::Result<RecommendedWatcher> {
        let Parts { home, db, .. } = &self.0.parts;
        // The database lies beside the file. Asking for every write would wake a thread at each commit.
        let written = if cfg!(target_os = "linux") { EventKindMask::ACCESS_CLOSE } else { EventKindMask::CORE };
        let kinds = notify::Config::default().with_event_kinds(written | EventKindMask::MODIFY_NAME);
        let mut files: Vec<PathBuf> = vec![home.config()];
        files.extend(home.config().canonicalize().ok().filter(|_| home.config().is_symlink()));
        let (db, names) = (db.clone(), files.clone());
        let is_config = move |path: &PathBuf| names.iter().any(|file| file.file_name() == path.file_name());
        let on_event = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| event.need_rescan() || event.paths.iter().any(&is_config)) {
                db.announce(EDITED);
            }
        };
        let mut watcher = RecommendedWatcher::new(on_event, kinds)?;
        // Editors replace a file, so it is the folder that is watched.
        for folder in files.iter().filter_map(|file| file.parent()) {
            watcher.watch(folder, RecursiveMode::NonRecursive)?;
        }
        Ok(watcher)
    }
}

async fn tell_owner(db: &Db, bot: &dyn Role, text: &str) -> nightjar_store::Result<()> {
    let mut tx = db.write().await?;
    let route = bot.default_route(&mut tx).await?;
    messages::queue(&mut tx, NewMessage::notice(route, text)).await?;
    tx.commit().await
}

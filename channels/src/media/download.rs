//! Fetches a held input's files one by one, and then releases it.

use std::{io::Seek, time::Duration};

use nightjar_outbox::{NewMessage, messages};
use nightjar_store::{
    Attachment, Backoff, ChannelName, Db, Error, Home, InputId, Result, Topic,
    inbox::held::{self, Held},
    tasks::Queue,
};
use tokio::{io::AsyncWriteExt, sync::Semaphore};
use tokio_util::sync::CancellationToken;

use super::{LARGEST_FILE, RemoteFile, join, received::Received, safe_name};
use crate::{Platforms, Trouble, speech::Speech};

/// An album's items come one by one, and nothing says which is the last.
const ALBUM_PAUSE: Duration = Duration::from_secs(1);
/// A file gets this long even if the deadline passed while the Host was down.
const SHORTEST_TRY: Duration = Duration::from_secs(30);
const RETRY: Backoff = Backoff::up_to(Duration::from_secs(30));
/// A file that was being taken in at this many crashes may be their cause.
const MOST_STARTS: u32 = 3;
/// Inputs whose files are fetched at the same time.
const AT_ONCE: usize = 4;

/// The purpose of the wait for an album's next item.
pub const ALBUM_WAIT: &str = "album";
/// The purpose of the wait after which a download is given up.
pub const DOWNLOAD_WAIT: &str = "download";
/// The purpose of the wait before a download is tried again.
pub const DOWNLOAD_RETRY_WAIT: &str = "download retry";

pub(crate) struct Downloads {
    pub(super) db: Db,
    pub(super) home: Home,
    pub(super) speech: Speech,
    platforms: Platforms,
    turns: Semaphore,
}

#[derive(sqlx::FromRow)]
struct Download {
    id: i64,
    album: Option<String>,
    file: RemoteFile,
    starts: u32,
    done: bool,
}

impl Queue for Downloads {
    type Key = InputId;

    const TOPIC: Topic = held::HELD;

    async fn due(&self) -> Result<Vec<InputId>> {
        held::all(&mut *self.db.read().await?).await
    }

    async fn work(&self, input: &InputId, stop: &CancellationToken) -> Result<()> {
        stop.run_until_cancelled(self.complete(*input)).await.unwrap_or(Ok(()))
    }
}

impl Downloads {
    pub fn new(db: Db, home: Home, speech: Speech, platforms: Platforms) -> Self {
        Self { db, home, speech, platforms, turns: Semaphore::new(AT_ONCE) }
    }

    async fn complete(&self, input: InputId) -> Result<()> {
        let _turn = self.turns.acquire().await;
        let Some(mut held) = held::get(&mut *self.db.read().await?, input).await? else { return Ok(()) };
        let clock = self.db.clock();
        held.held_until = held.held_until.max(clock.now() + SHORTEST_TRY);
        let mut has_paused = false;
        loop {
            // In the transaction that releases it, so that no item of an album can slip in between.
            let mut tx = self.db.write().await?;
            let query = sqlx::query_as("SELECT * FROM downloads WHERE input_id = ? ORDER BY id").bind(input);
            let downloads: Vec<Download> = query.fetch_all(tx.conn()).await?;
            if let Some(next) = downloads.iter().find(|download| !download.done) {
                let start = sqlx::query("UPDATE downloads SET starts = starts + 1 WHERE id = ?");
                start.bind(next.id).execute(tx.conn()).await?;
                tx.commit().await?;
                self.take_in(&held, next).await?;
                has_paused = false;
            } else if !has_paused && downloads.iter().any(|download| download.album.is_some()) {
                drop(tx);
                clock.sleep(ALBUM_WAIT, ALBUM_PAUSE).await;
                has_paused = true;
            } else {
                sqlx::query("DELETE FROM downloads WHERE input_id = ?").bind(input).execute(tx.conn()).await?;
                held::release(&mut tx, input).await?;
                return tx.commit().await;
            }
        }
    }

    async fn take_in(&self, held: &Held, download: &Download) -> Result<()> {
        let (file, clock) = (&download.file, self.db.clock());
        let fetched = if download.starts >= MOST_STARTS {
            Err(Trouble::Refused("I was stopped three times while reading it".into()))
        } else {
            let (left, fetching) = (held.held_until.since(clock.now()), self.persevere(held.route.channel, file));
            let fetched = clock.within(DOWNLOAD_WAIT, left, fetching).await;
            fetched.unwrap_or_else(|| Err(Trouble::Refused("the download took too long".into())))
        };
        let received = match fetched {
            Ok(fetched) => self.receive(held.id, file, fetched).await,
            Err(trouble) => Received::failed(file, &trouble),
        };
        let mut tx = self.db.write().await?;
        held::amend(&mut tx, held.id, |body| join(body, received.body)).await?;
        if let Some(complaint) = received.complaint {
            messages::queue(&mut tx, NewMessage::notice(held.route.clone(), complaint)).await?;
        }
        sqlx::query("UPDATE downloads SET done = 1 WHERE id = ?").bind(download.id).execute(tx.conn()).await?;
        tx.commit().await
    }

    /// Tries until it has the file, or until trying again cannot help.
    async fn persevere(&self, channel: ChannelName, file: &RemoteFile) -> Result<Attachment, Trouble> {
        let mut failures = 0;
        loop {
            failures += 1;
            let delay = match self.fetch(channel, file).await {
                Err(Trouble::Limited(Some(delay))) => delay.max(RETRY.after(1)),
                Err(Trouble::Limited(None) | Trouble::Unreachable(_) | Trouble::Unanswered(_)) => RETRY.after(failures),
                outcome => return outcome,
            };
            self.db.clock().sleep(DOWNLOAD_RETRY_WAIT, delay).await;
        }
    }

    async fn fetch(&self, channel: ChannelName, file: &RemoteFile) -> Result<Attachment, Trouble> {
        let too_large = || Trouble::Refused(format!("it is larger than {} MiB", LARGEST_FILE >> 20));
        if file.size > Some(LARGEST_FILE) {
            return Err(too_large());
        }
        let gone = || Trouble::Refused(format!("{channel} is no longer configured"));
        let mut response = self.platforms.get(channel).ok_or_else(gone)?.fetch(&file.source).await?;
        let on_disk = |cause| Error::file(self.home.path())(cause);
        let mut spool = tokio::fs::File::from_std(tempfile::tempfile_in(self.home.path()).map_err(on_disk)?);
        let mut size = 0;
        while let Some(chunk) = response.chunk().await? {
            size += chunk.len() as u64;
            if size > LARGEST_FILE {
                return Err(too_large());
            }
            spool.write_all(&chunk).await.map_err(on_disk)?;
        }
        spool.flush().await.map_err(on_disk)?;
        let mut spool = spool.into_std().await;
        spool.rewind().map_err(on_disk)?;
        Ok(self.db.blobs().put(&safe_name(&file.name), spool).await?)
    }
}

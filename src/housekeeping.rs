//! Keeps stored files and published checkouts within bounds. The conversation itself is never removed.

use std::{io, time::Duration};

use cap_std::{ambient_authority, fs::Dir};
use nightjar_store::{Error, Live, Result, Timestamp, tasks};
use nightjar_workers::Workers;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

/// The purpose of the wait between two rounds.
pub const WAIT: &str = "housekeeping";
/// Short enough that a machine which is switched off every night still gets its turn.
const INTERVAL: Duration = Duration::from_secs(6 * 3600);
/// A newer file may be in use, or not yet named by its row.
const ALWAYS_KEPT: Duration = Duration::from_secs(7 * 24 * 3600);

/// `[storage]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    max_files_mb: u64,
    #[serde(with = "humantime_serde")]
    keep_published: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_files_mb: 5000, keep_published: Duration::from_secs(30 * 24 * 3600) }
    }
}

pub(crate) async fn run(workers: Workers, settings: Live<Settings>, stop: CancellationToken) {
    let db = &workers.db;
    let rounds = async {
        loop {
            db.clock().sleep(WAIT, INTERVAL).await;
            tasks::persist(db, &stop, &WAIT, || async { round(&workers, &settings.get()).await }).await;
        }
    };
    let _: Option<()> = stop.run_until_cancelled(rounds).await;
}

async fn round(workers: &Workers, settings: &Settings) -> Result<()> {
    let (db, home) = (&workers.db, workers.home.path().to_owned());
    workers.close_published(settings.keep_published).await?;
    let needed = sqlx::query_scalar(
        "SELECT attachments FROM messages
         WHERE id IN (SELECT message_id FROM deliveries WHERE state != 'delivered'
                      UNION ALL SELECT message_id FROM cards WHERE state = 'open')
         UNION ALL SELECT body FROM inputs WHERE run_id IS NULL",
    );
    let needed: Vec<String> = needed.fetch_all(&mut *db.read().await?).await?;
    let (now, limit) = (db.clock().now(), settings.max_files_mb.saturating_mul(1_000_000));
    let trimming = tokio::task::spawn_blocking(move || {
        // The blobs go by their SHA-256, which the rows that still need one hold.
        let is_needed = |name: &str| needed.iter().any(|row| row.contains(name));
        for (top, inner) in [("blobs", "."), ("workspace", "received")] {
            // Workers can write in the workspace. No link that they make leads a `Dir` out of it.
            let top = Dir::open_ambient_dir(home.join(top), ambient_authority());
            let is_own = |top: &Dir| top.symlink_metadata(inner).is_ok_and(|folder| folder.is_dir());
            if let Some(top) = top.ok().filter(is_own) {
                top.open_dir(inner)
                    .and_then(|folder| trim(&folder, limit, now, is_needed))
                    .map_err(Error::file(&home))?;
            }
        }
        Ok(())
    });
    trimming.await.unwrap_or(Err(Error::Stopping))
}

/// Removes the oldest files until the rest fit.
fn trim(folder: &Dir, limit: u64, now: Timestamp, is_needed: impl Fn(&str) -> bool) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in folder.entries()?.flatten() {
        if let Some(file) = entry.metadata().ok().filter(|file| file.is_file()) {
            let modified = chrono::DateTime::<chrono::Utc>::from(file.modified()?.into_std());
            files.push((Timestamp::from(modified), file.len(), entry.file_name()));
        }
    }
    files.sort();
    let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
    for (modified, size, name) in files {
        if total > limit && now.since(modified) > ALWAYS_KEPT && !is_needed(&name.to_string_lossy()) {
            folder.remove_file(&name)?;
            total -= size;
            tracing::info!(?name, size, "removed an old file, to stay within max_files_mb");
        }
    }
    Ok(())
}

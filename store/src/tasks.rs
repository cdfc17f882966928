//! Turns rows that need work into tasks that do it.

use std::{collections::HashMap, fmt::Debug, hash::Hash, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{Backoff, Db, Result, Topic};

const RETRY: Backoff = Backoff::up_to(Duration::from_secs(300));

/// The purpose of the wait after a task has failed.
pub const RETRY_WAIT: &str = "task retry";

/// Work that is done in order within a key, and side by side across keys.
pub trait Queue: Send + Sync + 'static {
    type Key: Clone + Debug + Eq + Hash + Send + Sync;

    /// Announced when a key may have become due.
    const TOPIC: Topic;

    fn due(&self) -> impl Future<Output = Result<Vec<Self::Key>>> + Send;

    /// Does some or all of a key's work. It must return soon after `stop`.
    fn work(&self, key: &Self::Key, stop: &CancellationToken) -> impl Future<Output = Result<()>> + Send;
}

/// Keeps one task running for each key that is due, until `stop`; then waits for them.
pub async fn supervise<Q: Queue>(db: Db, queue: Arc<Q>, stop: CancellationToken) {
    let mut changes = db.watch(Q::TOPIC);
    let (mut tasks, mut keys) = (JoinSet::new(), HashMap::new());
    while let Some(due) = persist(&db, &stop, &Q::TOPIC, || queue.due()).await {
        for key in due {
            if keys.values().all(|running| *running != key) {
                let (db, queue, stop, own) = (db.clone(), queue.clone(), stop.clone(), key.clone());
                let task = tasks.spawn(async move { persist(&db, &stop, &own, || queue.work(&own, &stop)).await });
                keys.insert(task.id(), key);
            }
        }
        tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(ended) = tasks.join_next_with_id() => {
                keys.remove(&ended.map_or_else(|error| error.id(), |(id, _)| id));
            }
            () = changes.changed() => {}
        }
    }
    while tasks.join_next().await.is_some() {}
}

/// Tries until it succeeds, backing off after an error or a panic. `None` means that `stop` came first.
pub async fn persist<T, F: Future<Output = Result<T>>>(
    db: &Db,
    stop: &CancellationToken,
    subject: &(impl Debug + Sync),
    mut attempt: impl FnMut() -> F,
) -> Option<T> {
    for failures in 1.. {
        match AssertUnwindSafe(attempt()).catch_unwind().await {
            Ok(Ok(output)) => return Some(output),
            Ok(Err(error)) => tracing::error!(?subject, %error, "will try again"),
            Err(_) => tracing::error!(?subject, "panicked; will try again"),
        }
        stop.run_until_cancelled(db.clock().sleep(RETRY_WAIT, RETRY.after(failures))).await?;
    }
    None
}

//! What the Host does to workers of its own accord.

use std::time::Duration;

use nightjar_store::{Result, SessionId, Timestamp, Tx};

use crate::{Closing, State, Worker, WorkerError, Workers, control, worker};

/// Stops those that a restored backup holds as at work, without a report: the original went on, and has made one.
/// Returns how many they are.
pub async fn stop_restored(tx: &mut Tx) -> Result<usize> {
    let at_work = "SELECT id FROM workers WHERE state IN ('queued', 'working', 'waiting', 'stopping')";
    let at_work: Vec<SessionId> = sqlx::query_scalar(at_work).fetch_all(tx.conn()).await?;
    for &id in &at_work {
        control::quieten(tx, id).await?;
        Worker { state: State::Stopping, ending: None, ..worker::get(tx, id).await? }.save(tx).await?;
    }
    Ok(at_work.len())
}

impl Workers {
    /// Closes each that has been idle for `span` with all its work published, which removes its checkout.
    pub async fn close_published(&self, span: Duration) -> Result<()> {
        let idle = sqlx::query_as(
            "SELECT workers.id, max(reports.created_at) FROM workers JOIN reports ON worker_id = workers.id
             WHERE state = 'idle' AND site ->> '$.checkout.published' IS NOT NULL GROUP BY workers.id",
        );
        let idle: Vec<(SessionId, Timestamp)> = idle.fetch_all(&mut *self.db.read().await?).await?;
        for (id, _) in idle.into_iter().filter(|(_, reported)| self.db.clock().now().since(*reported) >= span) {
            let worker = worker::get(&mut *self.db.read().await?, id).await?;
            if worker.state == State::Idle
                && !self.holds_unpublished_work(&worker).await
                && let Err(WorkerError::Store(error)) = self.stop(id, Some(Closing::Done)).await
            {
                return Err(error);
            }
        }
        Ok(())
    }
}

//! What the model's reply does to the Run, and waiting while it is down.

use std::{mem, time::Duration};

use nightjar_model::ModelError;
use nightjar_store::{
    Backoff, RECONFIGURED, Result, inbox,
    transcript::{Entry, Reply},
};
use sha2::{Digest, Sha256};

use crate::{
    Bound, Outage, Outcome, inputs,
    runner::Runner,
    runs::{Reminded, Verdict},
};

const RETRY: Backoff = Backoff::up_to(Duration::from_secs(60));
/// A blip that the first retries cure is not worth a notice.
const FAILURES_BEFORE_NOTICE: u32 = 3;

/// The purpose of the wait before the model is asked again.
pub const RETRY_WAIT: &str = "model retry";

pub(crate) enum Answer {
    Reply(Reply),
    Down(Outage),
    Never(Outcome),
    /// The model was not asked, and the Run may have changed meanwhile.
    NotYet,
}

/// The outage is more than a blip: worth a fallback, or else a notice.
pub(crate) fn is_lasting(error: &ModelError, failures: u32) -> bool {
    matches!(error, ModelError::Down { cause, .. } if cause.needs_owner())
        || failures >= FAILURES_BEFORE_NOTICE
        || error.retry_after() > RETRY.after(4)
}

impl Runner<'_> {
    pub async fn take_reply(&mut self, reply: Reply) -> Result<()> {
        let progress = &mut self.run.progress;
        progress.model_calls += 1;
        progress.verdict = Verdict::GoOn;
        if reply.calls.is_empty() {
            return self.take_prose(reply).await;
        }
        if progress.reminded != Reminded::No {
            progress.reminded = Reminded::Earlier;
        }
        let calls =
            reply.calls.iter().fold(Sha256::new(), |sum, c| sum.chain_update(&c.name).chain_update(&c.arguments));
        let earlier = mem::replace(&mut progress.last_calls, hex::encode(&calls.finalize()[..8]));
        progress.repeats = if earlier == progress.last_calls { progress.repeats + 1 } else { 1 };
        if progress.repeats <= self.setup.bounds.repeats {
            return self.make_calls(Some(reply)).await;
        }
        let mut tx = self.agent.db.write().await?;
        self.append(&mut tx, Entry::Reply(reply)).await?;
        self.end(&mut tx, Outcome::Bound(Bound::Repeats)).await?;
        self.commit(tx).await
    }

    async fn take_prose(&mut self, reply: Reply) -> Result<()> {
        let prose = reply.text.trim().to_owned();
        let mut tx = self.agent.db.write().await?;
        self.append(&mut tx, Entry::Reply(reply)).await?;
        match (self.setup.reminder, mem::replace(&mut self.run.progress.reminded, Reminded::Earlier)) {
            (Some(reminder), Reminded::No) => {
                self.run.progress.reminded = Reminded::JustNow(prose);
                self.append(&mut tx, Entry::note(reminder.text)).await?;
                self.prepare_next_call(&mut tx).await?;
            }
            // The first prose answered the owner; the second only answers the reminder.
            (_, Reminded::JustNow(first)) if !first.is_empty() => self.end(&mut tx, Outcome::Prose(first)).await?,
            _ => self.end(&mut tx, Outcome::Prose(prose)).await?,
        }
        self.commit(tx).await
    }

    /// Waits until the model is worth asking again: after a backoff, or sooner if the owner writes or changes settings.
    pub async fn wait_out(&mut self, outage: Outage, failures: u32) -> Result<()> {
        tracing::warn!(session = %self.session.id, error = %outage.error, "model");
        let db = &self.agent.db;
        let [mut arrivals, mut settings] = [inbox::CHANGED, RECONFIGURED].map(|topic| db.watch(topic));
        let waiting = inbox::waiting(&mut *db.read().await?, self.session.id).await?;
        let newest = waiting.last().map(|input| input.id).unwrap_or_default();
        let now = db.clock().now();
        let (earliest, latest) = (now + outage.error.retry_after(), now + RETRY.after(failures));
        if is_lasting(&outage.error, failures) {
            let mut tx = db.write().await?;
            self.role.model_down(&mut tx, &self.run, &outage).await?;
            tx.commit().await?;
        }
        let owner_writes = async {
            loop {
                arrivals.changed().await;
                let waiting = inbox::waiting(&mut *db.read().await?, self.session.id).await?;
                if waiting.iter().any(|input| inputs::is_owners(input) && input.id > newest) {
                    return Result::<()>::Ok(());
                }
            }
        };
        tokio::select! {
            () = db.clock().sleep_until(RETRY_WAIT, latest.max(earliest)) => {}
            () = settings.changed() => {}
            written = owner_writes => {
                written?;
                db.clock().sleep_until(RETRY_WAIT, earliest).await;
            }
        }
        let mut tx = db.write().await?;
        self.prepare_next_call(&mut tx).await?;
        self.commit(tx).await
    }
}

//! Asking the model, waiting while it is down, and what its reply does to the Run.

use std::{mem, time::Duration};

use nightjar_model::{ModelError, Request, ToolChoice};
use nightjar_store::{
    Backoff, Result, inbox,
    transcript::{Entry, Reply},
};
use sha2::{Digest, Sha256};

use crate::{
    Bound, Outage, Outcome, inputs,
    runner::Runner,
    runs::{Reminded, Verdict},
    spend::{Charge, Purpose},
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
}

impl Runner<'_> {
    pub async fn ask(&mut self) -> Answer {
        let just_reminded = matches!(self.run.progress.reminded, Reminded::JustNow(_));
        let request = Request {
            tools: self.setup.tools.specs(),
            instructions: &self.setup.instructions,
            transcript: self.context.records(),
            blobs: Some(self.agent.db.blobs()),
            choice: self
                .setup
                .reminder
                .filter(|_| just_reminded)
                .map_or(ToolChoice::Free, |r| ToolChoice::Forced(r.forced_tool)),
            ..Request::default()
        };
        let asking = async {
            let (model, began) = (self.role.model(&self.session)?, self.agent.db.clock().now());
            let answer = model.complete(request).await?;
            Ok((Charge::new(Purpose::Reply, &model, request, &answer, began), answer.reply))
        };
        match self.timed(asking).await {
            Some((Ok((charge, reply)), millis)) => {
                self.context.charge = Some(charge);
                self.run.progress.worked_ms += millis;
                Answer::Reply(reply)
            }
            Some((Err(ModelError::Rejected(why) | ModelError::Unfit(_, why)), _)) => {
                Answer::Never(Outcome::Rejected(why))
            }
            Some((Err(error), _)) => Answer::Down(Outage { since: self.context.last_reply_id(), error }),
            None => Answer::Never(Outcome::Bound(Bound::Time)),
        }
    }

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

    /// Waits until the model is worth asking again: after a backoff, or sooner if the owner writes.
    pub async fn wait_out(&mut self, outage: Outage, failures: u32) -> Result<()> {
        let ModelError::Down { cause, retry_after, .. } = outage.error else { return Ok(()) };
        tracing::warn!(session = %self.session.id, error = %outage.error, "model");
        let db = &self.agent.db;
        let mut arrivals = db.watch(inbox::CHANGED);
        let waiting = inbox::waiting(&mut *db.read().await?, self.session.id).await?;
        let newest = waiting.last().map(|input| input.id).unwrap_or_default();
        let now = db.clock().now();
        let (earliest, latest) = (now + retry_after.unwrap_or_default(), now + RETRY.after(failures));
        if cause.needs_owner() || failures >= FAILURES_BEFORE_NOTICE || earliest > now + RETRY.after(4) {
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

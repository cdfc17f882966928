//! The Bot's summaries are written beside its Runs, so that the owner does not wait for one.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use nightjar_model::Settings;
use nightjar_store::{Result, SessionId, Timestamp};

use super::Policy;
use crate::{
    context::{Context, LastCall},
    resident::Resident,
    spend,
};

/// The purpose of the wait until the Bot's context is worth compacting.
pub const COMPACTION_WAIT: &str = "compaction";

/// When to look at the Bot's stored context again. Losing it loses only a saving.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Due {
    at: Timestamp,
    last_call: LastCall,
}

impl Context {
    pub fn compaction_due(&self, model: &Settings, now: Timestamp) -> Option<Due> {
        let (policy, size, earliest) = (Policy::of(model), self.tokens(model), self.next_attempt(model)?);
        let at = if size > policy.after_reply && policy.frees_enough(self.removable(&policy, model).1) {
            earliest
        } else {
            let (soon, ended) = policy.idle_span()?;
            let at = earliest.max(self.last_call.started_at + soon);
            // A late timer, as after a laptop's sleep, would pay for the whole context.
            let is_cached = at.max(now) < self.last_call.started_at + ended;
            (is_cached && policy.pays_when_idle(size, self.removable(&policy, model).1)).then_some(at)?
        };
        Some(Due { at, last_call: self.last_call })
    }
}

impl Resident {
    pub async fn compact_when_due(&self) {
        let mut after_runs = self.compaction.subscribe();
        let mut next = self.due_at_start().await;
        loop {
            let due = next.inspect_err(|error| tracing::error!(%error, "compaction")).unwrap_or_default();
            let timer = async {
                let Some(due) = due else { return std::future::pending().await };
                self.agent.db.clock().sleep_until(COMPACTION_WAIT, due.at).await;
                due.last_call
            };
            next = tokio::select! {
                biased;
                _ = after_runs.changed() => Ok(*after_runs.borrow_and_update()),
                // A panic here must not take the Run loop with it.
                last_call = timer => AssertUnwindSafe(self.compact(last_call)).catch_unwind().await.unwrap_or(Ok(None)),
            };
        }
    }

    async fn due_at_start(&self) -> Result<Option<Due>> {
        let mut conn = self.agent.db.read().await?;
        let model = self.role.model(&self.session).ok();
        let Some((soon, ended)) = model.and_then(|model| Policy::of(model.settings()).idle_span()) else {
            return Ok(None);
        };
        let last = spend::last_reply_at(&mut conn, SessionId::BOT)
            .await?
            .filter(|at| *at + ended > self.agent.db.clock().now());
        Ok(last.map(|started_at| Due { at: started_at + soon, last_call: LastCall { started_at, density: 1.0 } }))
    }

    /// Writes a summary if one is still due, and says when to look again.
    async fn compact(&self, last_call: LastCall) -> Result<Option<Due>> {
        let (mut context, mut conn, now) =
            (Context::default(), self.agent.db.read().await?, self.agent.db.clock().now());
        let Ok(model) = self.role.model(&self.session) else { return Ok(None) };
        context.catch_up(&mut conn, SessionId::BOT).await?;
        context.last_call = last_call;
        let due = context.compaction_due(model.settings(), now);
        if due.is_none_or(|due| due.at > now) {
            return Ok(due);
        }
        // It serves the owner's replies and makes them cheaper, so only the cap on everything stops it.
        if self.agent.cap_reached(&mut conn, true).await?.is_some() {
            return Ok(None);
        }
        drop(conn);
        let attempt = context.summarise(&self.agent.db, &model, &Policy::of(model.settings())).await;
        let mut tx = self.agent.db.write().await?;
        context.conclude(&mut tx, attempt, &*self.role, None).await?;
        tx.commit().await?;
        // After a failure, the next Run says when to try again. An idle Bot does not keep asking.
        Ok(None)
    }
}

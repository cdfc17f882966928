//! Making tool calls, in order, each at most once: a reply's calls, and those that the owner has approved.

use std::mem;

use futures_util::future::BoxFuture;
use nightjar_store::{
    Error, Result, Tx,
    text::frame,
    transcript::{self, Entry, Reply, ToolCall},
};

use crate::{
    Bound, Outcome, Plan, ToolError, ToolOutput, ToolResult,
    gate::audit::{self, Decider, GatedCallId},
    planning::{Cleared, unless_it_panics},
    runner::Runner,
    runs::Verdict,
    tool::{Effect, Write, shown},
};

/// Something that is owed a result.
#[derive(Clone)]
pub(crate) enum Pending {
    Call(ToolCall),
    Answered(GatedCallId),
}

impl Runner<'_> {
    /// In the order in which they are made. Inputs are taken only when this is empty, so the two kinds never mix.
    pub fn pending(&self) -> Vec<Pending> {
        let calls = self.context.unanswered_calls().iter().cloned().map(Pending::Call);
        calls.chain(self.run.progress.answered.iter().copied().map(Pending::Answered)).collect()
    }

    /// Makes the calls of a new reply, or those pending, up to and including the first outside effect.
    pub async fn make_calls(&mut self, reply: Option<Reply>) -> Result<()> {
        let calls = match &reply {
            Some(reply) => reply.calls.iter().cloned().map(Pending::Call).collect(),
            None => self.pending(),
        };
        let mut planned = Vec::new();
        for call in calls {
            let cleared = self.plan(&call).await;
            let is_outside = matches!(cleared.plan.effect, Effect::Outside(_));
            planned.push((call, cleared));
            if is_outside {
                break;
            }
        }

        let (mut tx, mut action) = (self.agent.db.write().await?, None);
        if let Some(reply) = reply {
            self.append(&mut tx, Entry::Reply(reply)).await?;
        }
        for (call, Cleared { plan, ruling }) in planned {
            if let Some((call, proposal, rule)) = ruling.map(|ruling| *ruling) {
                self.run.progress.audited = Some(audit::record(&mut tx, &call, &proposal, Decider::Rule(rule)).await?);
            }
            match plan.effect {
                Effect::Outside(future) => action = Some((call, future)),
                Effect::Database(write) => {
                    let result = write_or_undo(&mut tx, write).await?;
                    self.record(&mut tx, call, result).await?;
                }
            }
        }
        self.conclude(&mut tx).await?;
        let action = action.filter(|_| self.run.outcome.is_none());
        self.run.progress.call_started = action.is_some();
        self.commit(tx).await?;

        match action {
            Some((call, action)) => self.act(call, action).await,
            None => Ok(()),
        }
    }

    /// A call that cannot be made becomes a write that fails, and so gets its result like any other.
    async fn plan(&mut self, call: &Pending) -> Cleared {
        let planned = match call {
            _ if mem::take(&mut self.run.progress.call_started) => Err(ToolError::Interrupted),
            Pending::Call(call) => unless_it_panics(self.plan_call(call)).await,
            Pending::Answered(id) => unless_it_panics(self.plan_answered(*id)).await,
        };
        planned.unwrap_or_else(|error| Plan::fail(error).into())
    }

    /// The journal is committed. If the Host dies before the result is, the model is told that it is unknown.
    async fn act(&mut self, call: Pending, action: BoxFuture<'static, ToolResult>) -> Result<()> {
        let finished = self.timed(unless_it_panics(action)).await;
        let mut tx = self.agent.db.write().await?;
        match finished {
            Some((result, millis)) => {
                self.run.progress.call_started = false;
                self.run.progress.worked_ms += millis;
                self.record(&mut tx, call, result).await?;
                self.conclude(&mut tx).await?;
            }
            None => self.end(&mut tx, Outcome::Bound(Bound::Time)).await?,
        }
        self.commit(tx).await
    }

    async fn record(&mut self, tx: &mut Tx, call: Pending, result: ToolResult) -> Result<()> {
        let verdict = match &result {
            // An edited draft has become a new card, or the result comes later: the model has nothing to do.
            Ok(output) if output.waiting && matches!(call, Pending::Answered(_)) => Verdict::Redrafted,
            Ok(output) if output.waiting => Verdict::Failed,
            Ok(output) if output.done => Verdict::Done,
            Ok(_) => Verdict::GoOn,
            Err(ToolError::Bound(bound)) => Verdict::Bound(*bound),
            Err(_) => Verdict::Failed,
        };
        let outcome = audit::outcome(&result);
        let failed = result.is_err();
        let ToolOutput { text, images, .. } = shown(result);
        let progress = &mut self.run.progress;
        let (entry, audited, verdict) = match call {
            Pending::Call(ToolCall { id: call_id, .. }) => (
                Entry::ToolResult(transcript::ToolResult { call_id, text, failed, images }),
                progress.audited.take(),
                verdict,
            ),
            Pending::Answered(id) => {
                progress.answered.pop_front();
                let text = format!("[host]\nThe result of that card's call:\n{}", frame("result", &text));
                // The model must hear the outcome, so nothing that was approved ends the Run.
                let verdict = if matches!(verdict, Verdict::GoOn | Verdict::Done) { Verdict::Failed } else { verdict };
                (Entry::Note { text, images }, Some(id), verdict)
            }
        };
        progress.verdict = progress.verdict.max(verdict);
        if let Some((id, outcome)) = audited.zip(outcome) {
            audit::set_outcome(tx, id, &outcome).await?;
        }
        self.append(tx, entry).await
    }

    async fn conclude(&mut self, tx: &mut Tx) -> Result<()> {
        let finished = self.pending().is_empty();
        match self.run.progress.verdict {
            Verdict::Bound(bound) => self.end(tx, Outcome::Bound(bound)).await,
            Verdict::Done if finished => self.end(tx, Outcome::Done).await,
            Verdict::Redrafted if finished && self.run.progress.inputs == 1 => self.end(tx, Outcome::Done).await,
            _ => self.prepare_next_call(tx).await,
        }
    }

    /// Providers refuse a transcript in which a call has no result.
    pub async fn close_pending(&mut self, tx: &mut Tx) -> Result<()> {
        for call in self.pending() {
            let error = match mem::take(&mut self.run.progress.call_started) {
                true => ToolError::Interrupted,
                false => ToolError::failed("this call was not made, because the work was stopped"),
            };
            self.record(tx, call, Err(error)).await?;
        }
        Ok(())
    }
}

/// A write that fails leaves nothing behind. A full disk is not the tool's failure: it fails the whole transaction.
async fn write_or_undo(tx: &mut Tx, write: Write) -> Result<ToolResult> {
    // Never released: a rollback finds the newest of the name, and the commit ends them all.
    sqlx::query("SAVEPOINT tool").execute(tx.conn()).await?;
    match unless_it_panics(async { write(tx).await }).await {
        Err(ToolError::Store(error @ Error::Unwritable(_))) => Err(error),
        Err(error) => {
            sqlx::query("ROLLBACK TO tool").execute(tx.conn()).await?;
            Ok(Err(error))
        }
        Ok(output) => Ok(Ok(output)),
    }
}

//! Making a reply's tool calls, in order, each exactly once.

use std::{mem, panic::AssertUnwindSafe};

use futures_util::{FutureExt, future::BoxFuture};
use nightjar_store::{
    Error, Result, Tx,
    transcript::{self, Entry, Reply, ToolCall},
};

use crate::{
    Bound, Call, Outcome, Plan, ToolError, ToolResult,
    runner::Runner,
    runs::Verdict,
    tool::{Effect, Write, parse_arguments},
};

const UNKNOWN_OUTCOME: &str = "this call was interrupted, and its outcome is unknown: it may have had all, some or \
                               none of its effect. It was not run again. Check before you repeat it";

impl Runner<'_> {
    /// Makes the calls of a new reply, or those still unanswered, up to and including the first outside effect.
    pub async fn make_calls(&mut self, reply: Option<Reply>) -> Result<()> {
        let calls = reply.as_ref().map_or(self.context.unanswered_calls(), |reply| &reply.calls).to_vec();
        let (mut writes, mut action) = (Vec::new(), None);
        for call in calls {
            match self.plan(&call).await {
                Effect::Database(write) => writes.push((call.id, write)),
                Effect::Outside(future) => {
                    action = Some((call.id, future));
                    break;
                }
            }
        }

        let mut tx = self.agent.db.write().await?;
        if let Some(reply) = reply {
            self.append(&mut tx, Entry::Reply(reply)).await?;
        }
        for (id, write) in writes {
            let result = write_or_undo(&mut tx, write).await?;
            self.record(&mut tx, id, result).await?;
        }
        self.conclude(&mut tx).await?;
        let action = action.filter(|_| self.run.outcome.is_none());
        self.run.progress.call_started = action.is_some();
        self.commit(tx).await?;

        match action {
            Some((id, action)) => self.act(id, action).await,
            None => Ok(()),
        }
    }

    /// A call that cannot be made becomes a write that fails, and so gets its result like any other.
    async fn plan(&mut self, call: &ToolCall) -> Effect {
        let interrupted = mem::take(&mut self.run.progress.call_started);
        let planned = unless_it_panics(async {
            if interrupted {
                return Err(ToolError::failed(UNKNOWN_OUTCOME));
            }
            let tool = self.setup.tools.get(&call.name)?;
            let arguments = parse_arguments(&call.arguments)?;
            tool.plan(Call { session: self.session.clone(), run: self.run.clone(), arguments }).await
        });
        planned.await.unwrap_or_else(|error| Plan::write(|_| Box::pin(async { Err(error) }))).effect
    }

    /// The journal is committed. If the Host dies before the result is, the model is told that it is unknown.
    async fn act(&mut self, id: String, action: BoxFuture<'static, ToolResult>) -> Result<()> {
        let finished = self.timed(unless_it_panics(action)).await;
        let mut tx = self.agent.db.write().await?;
        match finished {
            Some((result, millis)) => {
                self.run.progress.call_started = false;
                self.run.progress.worked_ms += millis;
                self.record(&mut tx, id, result).await?;
                self.conclude(&mut tx).await?;
            }
            None => self.end(&mut tx, Outcome::Bound(Bound::Time)).await?,
        }
        self.commit(tx).await
    }

    async fn record(&mut self, tx: &mut Tx, call_id: String, result: ToolResult) -> Result<()> {
        let verdict = match &result {
            Ok(output) if output.done => Verdict::Done,
            Ok(_) => Verdict::GoOn,
            Err(ToolError::Bound(bound)) => Verdict::Bound(*bound),
            Err(_) => Verdict::Failed,
        };
        self.run.progress.verdict = self.run.progress.verdict.max(verdict);
        let failed = result.is_err();
        let text = result.map_or_else(|error| format!("Error: {error}"), |output| output.text);
        self.append(tx, Entry::ToolResult(transcript::ToolResult { call_id, text, failed })).await
    }

    async fn conclude(&mut self, tx: &mut Tx) -> Result<()> {
        match self.run.progress.verdict {
            Verdict::Bound(bound) => self.end(tx, Outcome::Bound(bound)).await,
            Verdict::Done if self.context.unanswered_calls().is_empty() => self.end(tx, Outcome::Done).await,
            _ => self.prepare_next_call(tx).await,
        }
    }

    /// Providers refuse a transcript in which a call has no result.
    pub async fn close_unanswered_calls(&mut self, tx: &mut Tx) -> Result<()> {
        for call in self.context.unanswered_calls().to_vec() {
            let started = mem::take(&mut self.run.progress.call_started);
            let why = if started { UNKNOWN_OUTCOME } else { "this call was not made, because the work was stopped" };
            self.record(tx, call.id, Err(ToolError::failed(why))).await?;
        }
        Ok(())
    }
}

/// A write that fails leaves nothing behind. A full disk is not the tool's failure: it fails the whole transaction.
async fn write_or_undo(tx: &mut Tx, write: Write) -> Result<ToolResult> {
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

async fn unless_it_panics<T>(work: impl Future<Output = Result<T, ToolError>>) -> Result<T, ToolError> {
    let crashed = |_| Err(ToolError::failed("the tool crashed. Try other arguments or another way"));
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(crashed)
}

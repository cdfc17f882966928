//! Ending a Run at once, from outside.

use nightjar_store::{Result, SessionId, sessions};

use crate::{Agent, Outcome, Role, context::Context, runner::Runner, runs};

impl Agent {
    /// Ends the Session's open Run, if it has one. Cancel [`Agent::take_run`] first, and wait for it to return.
    ///
    /// A call that was under way is recorded as unknown, and those behind it as not made.
    pub async fn halt(&self, role: &dyn Role, id: SessionId) -> Result<()> {
        let Some(session) = sessions::get(&mut *self.db.read().await?, id).await? else { return Ok(()) };
        let setup = role.setup(&session).await?;
        let mut tx = self.db.write().await?;
        let Some(run) = runs::open(&mut tx, id).await? else { return Ok(()) };
        let mut context = Context::default();
        context.catch_up(&mut tx, id).await?;
        let mut runner = Runner { agent: self, role, session, setup, run, context };
        runner.end(&mut tx, Outcome::Halted).await?;
        runner.commit(tx).await
    }
}

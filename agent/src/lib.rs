//! The Run loop for any Session. What differs between Sessions is handed to it as a [`Role`].

mod ask;
mod attempt;
pub mod background;
mod calls;
mod catalog;
mod compaction;
mod context;
mod driver;
pub mod gate;
mod inputs;
mod planning;
pub mod ranking;
mod resident;
mod role;
mod runner;
pub mod runs;
pub mod spend;
mod tool;
mod vision;

use chrono_tz::Tz;
use nightjar_store::{Db, Live, Result, SessionId, Tx, sessions};
use tokio_util::sync::CancellationToken;

pub use ask::RETRY_WAIT;
pub use catalog::{Findable, Offer, Query, Source, Toolbox};
pub use compaction::{COMPACTION_WAIT, Policy};
use context::Context;
pub use context::history_changed;
pub use driver::{Driven, Driver, Permit};
pub use role::{Bounds, Outage, Reminder, Role, Setup, Steering};
use runner::Runner;
pub use runs::{Bound, Outcome, Run};
pub use tool::{Call, Plan, Tool, ToolError, ToolOutput, ToolResult};

#[derive(Clone, Debug)]
pub struct Settings {
    pub zone: Live<Tz>,
    pub approvals: Live<gate::Settings>,
    pub limits: Live<spend::Limits>,
}

/// What the Runs of all Sessions share.
pub struct Agent {
    db: Db,
    settings: Settings,
}

impl Agent {
    /// Call once at start-up, before any Run: it counts the Runs that died with the last Host.
    pub async fn recover(db: Db, settings: Settings) -> Result<Self> {
        let mut tx = db.write().await?;
        runs::count_deaths(&mut tx, None).await?;
        background::report_interrupted(&mut tx).await?;
        tx.commit().await?;
        Ok(Self { db, settings })
    }

    /// Takes a worker through one Run, begun or resumed. At `stop` the Run stays open.
    pub async fn take_run(&self, role: &dyn Role, session: SessionId, stop: &CancellationToken) -> Result<()> {
        let session = sessions::get(&mut *self.db.read().await?, session).await?;
        runner::work(self, role, &session, Context::default(), stop).await.map(drop)
    }

    /// Ends the Session's open Run, if it has one. Cancel [`Agent::take_run`] first, and wait for it to return.
    ///
    /// A call that was under way is recorded as unknown, and those behind it as not made.
    pub async fn halt(&self, role: &dyn Role, id: SessionId) -> Result<()> {
        let session = sessions::get(&mut *self.db.read().await?, id).await?;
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

/// Removes all that a Session has read and said. Its Runs stay, because the audit and the spending refer to them.
pub async fn erase(tx: &mut Tx, session: SessionId) -> Result<()> {
    sessions::erase(tx, session).await?;
    context::erase(tx, session).await?;
    runs::erase_prose(tx, session).await
}

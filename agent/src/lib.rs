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
mod halt;
mod inputs;
mod planning;
pub mod ranking;
mod role;
mod runner;
pub mod runs;
pub mod spend;
mod tool;
mod vision;

use std::sync::{Arc, Mutex};

use chrono_tz::Tz;
use nightjar_store::{
    Db, Result, SessionId, Topic, inbox,
    tasks::{self, Queue},
};
use tokio_util::sync::CancellationToken;

pub use ask::RETRY_WAIT;
pub use catalog::{Findable, Offer, Query, Source, Toolbox};
pub use compaction::{COMPACTION_WAIT, Policy};
use context::Context;
pub use context::history_changed;
pub use driver::{Driven, Driver, Permit};
pub use role::{Bounds, Outage, Reminder, Role, Setup, Steering};
pub use runs::{Bound, Outcome, Run};
pub use tool::{Call, Plan, Tool, ToolError, ToolOutput, ToolResult};

#[derive(Clone, Debug)]
pub struct Settings {
    pub zone: nightjar_store::Live<Tz>,
    pub approvals: nightjar_store::Live<gate::Settings>,
    pub limits: nightjar_store::Live<spend::Limits>,
}

pub struct Agent {
    db: Db,
    bot: Arc<dyn Role>,
    settings: Settings,
    /// Kept between the Bot's Runs, so that a reply does not begin by reading the transcript.
    bot_context: Mutex<Context>,
    /// Set after each of the Bot's Runs.
    compaction: tokio::sync::watch::Sender<Option<compaction::Due>>,
}

impl Agent {
    /// Call once at start-up, before any Run: it counts the Runs that died with the last Host.
    pub async fn recover(db: Db, bot: Arc<dyn Role>, settings: Settings) -> Result<Self> {
        let mut tx = db.write().await?;
        runs::count_deaths(&mut tx, None).await?;
        background::report_interrupted(&mut tx).await?;
        tx.commit().await?;
        Ok(Self { db, bot, settings, bot_context: Mutex::default(), compaction: Default::default() })
    }

    /// Runs the Bot whenever it has something to do, until `stop`.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let compacting = stop.run_until_cancelled(self.compact_when_due(&*self.bot));
        tokio::join!(tasks::supervise(self.db.clone(), self.clone(), stop.clone()), compacting);
    }

    /// Takes another Session through one Run, begun or resumed. At `stop` the Run stays open.
    pub async fn take_run(&self, role: &dyn Role, session: SessionId, stop: &CancellationToken) -> Result<()> {
        runner::work(self, role, session, stop).await
    }
}

impl Queue for Agent {
    type Key = SessionId;

    const TOPIC: Topic = inbox::CHANGED;

    async fn due(&self) -> Result<Vec<SessionId>> {
        let mut conn = self.db.read().await?;
        let mut sessions = inbox::sessions_to_wake(&mut conn).await?;
        sessions.extend(runs::sessions_running(&mut conn).await?);
        sessions.retain(|session| *session == SessionId::BOT);
        Ok(sessions)
    }

    async fn work(&self, session: &SessionId, stop: &CancellationToken) -> Result<()> {
        runner::work(self, &*self.bot, *session, stop).await
    }
}

//! What makes one kind of Session differ from another.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use nightjar_model::{Model, ModelError};
use nightjar_store::{Conn, EntryId, Result, Route, Tx, sessions::Session};

use crate::{Outcome, Run, Toolbox, spend::Budget};

#[async_trait]
pub trait Role: Send + Sync {
    /// Asked when a Run begins or is resumed. It gives the instructions and tools as they are now: the Session keeps
    /// those that it has until its next compaction, and is told in a note which lines and tools have changed.
    async fn setup(&self, session: &Session) -> Result<Setup>;

    /// Asked before each attempt.
    fn model(&self, session: &Session) -> Result<Arc<Model>, ModelError>;

    /// What takes the place of the model and the tools, if anything does.
    fn driver(&self) -> Option<&dyn crate::Driver> {
        None
    }

    /// For a Run whose input has no route.
    async fn default_route(&self, conn: &mut Conn) -> Result<Route>;

    /// What must outlive a compaction whatever its summary says, in paragraphs. Open cards are added to it.
    async fn carry_over(&self, _conn: &mut Conn, _session: &Session) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Runs beside the model and the tools, and is dropped when they finish.
    async fn show_working(&self, _run: &Run) {}

    /// Called on each failed attempt, once the outage is worth mentioning.
    async fn model_down(&self, tx: &mut Tx, run: &Run, outage: &Outage) -> Result<()>;

    /// Called in the transaction that ends the Run, so exactly once.
    async fn run_ended(&self, tx: &mut Tx, run: &Run, outcome: &Outcome) -> Result<()>;
}

#[derive(Clone)]
pub struct Setup {
    pub instructions: Arc<str>,
    pub tools: Arc<Toolbox>,
    pub bounds: Bounds,
    pub steering: Steering,
    /// Without one, prose ends the Run at once.
    pub reminder: Option<Reminder>,
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub model_calls: u32,
    /// Replies in a row that make the very same calls.
    pub repeats: u32,
    /// Time in model and tool calls. Outages and downtime do not count.
    pub time: Duration,
    pub budget: Budget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steering {
    /// The owner's messages on the Run's route join it, and one on another route makes it give way.
    ByRoute,
    /// Every input joins the Run.
    Everything,
}

/// What a Run that ends in prose is told, once.
#[derive(Clone, Copy, Debug)]
pub struct Reminder {
    pub text: &'static str,
    pub forced_tool: &'static str,
}

#[derive(Clone, Debug)]
pub struct Outage {
    /// The Session's last reply. It names the outage, and is the same after a restart.
    pub since: EntryId,
    pub error: ModelError,
}

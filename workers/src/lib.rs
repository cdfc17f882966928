//! Workers: Sessions that do a piece of work in a sandbox, and report it with evidence.

pub mod acp;
mod checkout;
mod confinement;
mod control;
mod evidence;
mod lifecycle;
mod order;
mod programs;
mod publish;
mod report;
mod role;
mod settings;
mod site;
mod upkeep;
pub mod views;
pub mod worker;

use std::sync::Arc;

use nightjar_agent::{Agent, Tool, ToolError};
use nightjar_model::Models;
use nightjar_store::{Db, Home, Live, Result, SessionId, Topic, tasks};
use tokio_util::sync::CancellationToken;

pub use confinement::{COMMAND_WAIT, Running};
pub use control::{Sender, archive, rename};
pub use evidence::{Changes, Evidence, Verified};
pub use order::{Draft, Order};
pub use publish::Publish;
pub use report::{Ending, Report, Status};
pub use settings::{Profile, Project, Projects, Settings};
pub use site::Site;
pub use upkeep::stop_restored;
pub use worker::{Closing, State, Worker};

/// The Host's workers. Cheap to clone.
#[derive(Clone)]
pub struct Workers {
    pub db: Db,
    pub home: Home,
    pub models: Models,
    pub settings: Live<Settings>,
    pub projects: Live<Projects>,
    /// Found on demand, beside a worker's own.
    pub more_tools: Vec<Arc<dyn Tool>>,
    pub reach: Arc<nightjar_tools::Reach>,
    pub running: Running,
}

impl Workers {
    /// Runs every worker that has something to do, until `stop`.
    pub async fn run(self, agent: Arc<Agent>, stop: CancellationToken) {
        tasks::supervise(self.db.clone(), Arc::new(lifecycle::Lifecycle { workers: self, agent }), stop).await;
    }

    /// Waits for a worker's state, looking again at each `topic`.
    async fn wait_until(&self, topic: Topic, id: SessionId, holds: impl Fn(State) -> bool) -> Result<()> {
        let mut changes = self.db.watch(topic);
        loop {
            let state = worker::get(&mut *self.db.read().await?, id).await?.state;
            if holds(state) {
                return Ok(());
            }
            changes.changed().await;
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("there is no worker {0}")]
    NoSuchWorker(SessionId),
    /// What was wrong, and what to do instead.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Sandbox(#[from] nightjar_tools::sandbox::SandboxError),
    #[error(transparent)]
    Store(#[from] nightjar_store::Error),
}

impl WorkerError {
    fn refused(why: impl Into<String>) -> Self {
        Self::Refused(why.into())
    }
}

impl From<WorkerError> for ToolError {
    fn from(error: WorkerError) -> Self {
        match error {
            WorkerError::Store(error) => Self::Store(error),
            other => Self::Failed(other.to_string()),
        }
    }
}

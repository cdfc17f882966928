//! What makes a Session a worker, to the Run loop.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use nightjar_agent::{Bounds, Driver, Outage, Outcome, Role, Run, Setup, Source, Steering, Tool, Toolbox};
use nightjar_model::{Model, ModelError};
use nightjar_store::{Conn, EntryId, Result, Route, Timestamp, Tx, sessions::Session, text::shorten};
use nightjar_tools::{coding_tools, sandbox::Policy};

use crate::{Ending, Profile, State, Worker, WorkerError, Workers, acp, control, worker};

const LONGEST_CARRIED_BRIEF: usize = 8000;
const MODEL_CALLS: u32 = 500;
/// Higher than the Bot's: waiting for something to come up can look the same several times.
const REPEATS: u32 = 6;
/// After this long without a model, its parent had better be told, and can choose another profile.
const LONGEST_OUTAGE: Duration = Duration::from_secs(10 * 60);

/// Made for one Run.
pub(crate) struct WorkerRole<'a> {
    workers: &'a Workers,
    worker: &'a Worker,
    agent: acp::Agent<'a>,
    /// The current outage, and when this heard of it.
    down: Mutex<Option<(EntryId, Timestamp)>>,
}

impl Workers {
    pub(crate) fn role<'a>(&'a self, worker: &'a Worker) -> WorkerRole<'a> {
        WorkerRole { workers: self, worker, agent: acp::Agent { workers: self, worker }, down: Mutex::default() }
    }

    pub(crate) fn model(&self, profile: &Profile) -> Result<Arc<Model>, ModelError> {
        let model = profile.model.as_ref().map_or_else(|| self.models.main(), |name| self.models.get(name))?;
        Ok(profile.effort.as_ref().map(|effort| model.with_effort(effort)).unwrap_or(model))
    }

    /// Why a profile cannot be used as it is written, if it cannot.
    pub fn check_profile(&self, profile: &Profile) -> Result<(), String> {
        if profile.is_agent() {
            return profile.agent_program().map(drop);
        } else if profile.has_agent_settings() {
            return Err("`env`, `readable`, `writable`, `sandbox` and `folder` need a `command`".into());
        }
        self.model(profile).map(drop).map_err(|why| why.to_string())
    }

    pub(crate) fn check_tools(&self, names: &[String]) -> Result<(), WorkerError> {
        let policy = Policy::new(&self.home, "", self.home.workspace());
        let own = coding_tools(&policy, &self.db);
        let mut known: Vec<_> = own.iter().chain(&self.more_tools).map(|tool| tool.spec().name).collect();
        known.extend(self.reach.for_worker(policy, None).names());
        match names.iter().find(|name| !known.iter().any(|known| known.eq_ignore_ascii_case(name))) {
            Some(name) => Err(WorkerError::Refused(format!("a worker cannot have {name}, only {}", known.join(", ")))),
            None => Ok(()),
        }
    }
}

impl Worker {
    fn may_use(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|names| names.iter().any(|name| name.eq_ignore_ascii_case(tool)))
    }
}

#[async_trait]
impl Role for WorkerRole<'_> {
    async fn setup(&self, session: &Session) -> Result<Setup> {
        let Self { workers, worker, .. } = self;
        let given = |mut tools: Vec<Arc<dyn Tool>>| {
            tools.retain(|tool| worker.may_use(&tool.spec().name));
            tools
        };
        let policy = workers.reach.open_downloads(workers.policy(worker)?);
        let listed = given(coding_tools(&policy, &workers.db));
        let reach = workers.reach.for_worker(policy, worker.tools.clone());
        Ok(Setup {
            instructions: (worker.instructions.clone().unwrap_or_default() + &reach.overview(session)).into(),
            tools: Arc::new(Toolbox::new(listed, given(workers.more_tools.clone())).with_source(reach)),
            bounds: Bounds {
                model_calls: MODEL_CALLS,
                repeats: REPEATS,
                time: worker.profile.timeout,
                budget: worker.profile.budget(),
            },
            steering: Steering::Everything,
            reminder: None,
        })
    }

    fn model(&self, _: &Session) -> Result<Arc<Model>, ModelError> {
        self.workers.model(&self.worker.profile)
    }

    fn driver(&self) -> Option<&dyn Driver> {
        self.worker.profile.is_agent().then_some(&self.agent)
    }

    async fn default_route(&self, _: &mut Conn) -> Result<Route> {
        Ok(self.worker.route.clone())
    }

    async fn carry_over(&self, _: &mut Conn, _: &Session) -> Result<Vec<String>> {
        Ok(vec![format!("Your brief was:\n{}", shorten(&self.worker.brief, LONGEST_CARRIED_BRIEF))])
    }

    async fn model_down(&self, tx: &mut Tx, _: &Run, outage: &Outage) -> Result<()> {
        let began = {
            let mut down = self.down.lock().unwrap_or_else(PoisonError::into_inner);
            down.take_if(|(since, _)| *since != outage.since);
            down.get_or_insert((outage.since, tx.now())).1
        };
        let ModelError::Down { cause, retry_after, .. } = outage.error else { return Ok(()) };
        if cause.needs_owner() || tx.now().since(began) + retry_after.unwrap_or_default() >= LONGEST_OUTAGE {
            control::fail(tx, self.worker.id, format!("It cannot use its model: {}.", outage.error)).await?;
        }
        Ok(())
    }

    /// From here on a report is owed. It follows in a transaction of its own, once the evidence has been gathered.
    async fn run_ended(&self, tx: &mut Tx, _: &Run, outcome: &Outcome) -> Result<()> {
        let worker = worker::get(tx, self.worker.id).await?;
        // One that is stopping has been given its ending already.
        if worker.state == State::Working {
            Worker { ending: Ending::of(outcome), ..worker }.save(tx).await?;
        }
        Ok(())
    }
}

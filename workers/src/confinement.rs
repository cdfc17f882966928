//! What a worker may reach, and the commands that the Host runs for it in the sandbox.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use nightjar_store::{Error, Result, SessionId};
use nightjar_tools::sandbox::{Output, Policy, Processes};

use crate::{Site, Worker, WorkerError, Workers, checkout::Checkout, evidence::tail};

/// For `setup`, `verify` and git, each.
const TIME_LIMIT: Duration = Duration::from_secs(20 * 60);

/// The purpose of the wait that enforces it.
pub const COMMAND_WAIT: &str = "the Host's command for a worker";

/// The processes of each worker. None outlives the Host, so there is nothing to store.
#[derive(Clone, Default)]
pub struct Running(Arc<Mutex<HashMap<SessionId, Processes>>>);

impl Running {
    fn all(&self) -> MutexGuard<'_, HashMap<SessionId, Processes>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns once they are gone.
    pub(crate) async fn end(&self, worker: SessionId) {
        let processes = self.all().get(&worker).cloned().unwrap_or_default();
        processes.end().await;
        self.all().remove(&worker);
    }
}

impl Workers {
    /// The temporary folder goes with the checkout, since `setup` may have installed things there.
    pub(crate) fn bare_policy(&self, worker: &Worker) -> Policy {
        let number = worker.checkout().map_or(worker.id, |checkout| checkout.number);
        Policy::new(&self.home, &format!("worker-{number}"), self.folder(worker))
    }

    /// For its tools, and for `setup` and `verify`.
    pub(crate) fn policy(&self, worker: &Worker) -> Result<Policy> {
        let mut policy = self.bare_policy(worker).among(self.running.all().entry(worker.id).or_default());
        let shared = [self.home.workspace(), self.home.skills()];
        for folder in shared.into_iter().chain(worker.checkout().map(Checkout::objects)) {
            policy = policy.readable(folder);
        }
        if let Some(Site { name: Some(name), project, .. }) = &worker.site {
            for variable in &project.caches {
                let folder = self.home.path().join("caches").join(name.replace('/', "_")).join(variable);
                fs::create_dir_all(&folder).map_err(Error::file(&folder))?;
                policy = policy.env(variable, &folder).writable(folder);
            }
        }
        Ok(policy)
    }

    /// Runs a command in the worker's project.
    pub(crate) async fn run_command(
        &self,
        worker: &Worker,
        policy: Policy,
        command: &str,
    ) -> Result<Output, WorkerError> {
        // Not as the policy's working folder: the worker could have put a link in its place.
        let within = Path::new(".").join(worker.site.as_ref().map_or(Path::new(""), Site::within));
        let policy = policy.env("NIGHTJAR_PROJECT", within);
        let script = format!("cd \"$NIGHTJAR_PROJECT\" || exit; {command}");
        Ok(policy.shell(&script).run(self.db.clock(), COMMAND_WAIT, TIME_LIMIT).await?)
    }

    /// Runs one of the Host's git scripts, with a home that no worker can write in.
    pub(crate) async fn run_script(
        &self,
        script: &str,
        arguments: &[&str],
        read: &[PathBuf],
        write: &[PathBuf],
    ) -> Result<(), WorkerError> {
        let Some(working) = write.first() else { return Ok(()) };
        let policy = read.iter().fold(Policy::new(&self.home, "git", working), Policy::readable);
        let command =
            write.iter().fold(policy, Policy::writable).or_unsandboxed().shell(script).args(["git"]).args(arguments);
        let output = command.run(self.db.clock(), COMMAND_WAIT, TIME_LIMIT).await?;
        let failure = || format!("git failed ({}): {}", output.ending, tail(&output.stdout.text()));
        output.succeeded().then_some(()).ok_or_else(|| WorkerError::Refused(failure()))
    }
}

//! Running commands, and ending them.

use std::{
    io::PipeWriter,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::{
    process::{Child, ChildStderr, ChildStdin, ChildStdout},
    sync::watch,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::Ending;

/// The commands of one worker. Its clones are the same set.
#[derive(Clone, Debug, Default)]
pub struct Processes(Arc<Mutex<Generation>>);

/// What has been started since the last [`Processes::end`].
#[derive(Clone, Debug, Default)]
pub(super) struct Generation {
    stop: CancellationToken,
    pub tasks: TaskTracker,
}

impl Processes {
    /// Kills every process, and returns once all are gone. Commands can be started again afterwards.
    pub async fn end(&self) {
        let ended = {
            let mut current = self.current();
            let Generation { stop, tasks } = mem::take(&mut *current);
            stop.cancel();
            tasks.close();
            // Whoever calls next must wait for these too.
            current.tasks.spawn(async move { tasks.wait().await })
        };
        let _ = ended.await;
    }

    pub(super) fn current(&self) -> MutexGuard<'_, Generation> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does blocking work that [`Processes::end`] waits for.
    pub(crate) async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let task = self.current().tasks.spawn_blocking(work);
        match task.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(value) => value,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// A running command, with all that it has started. Dropping it kills them.
#[derive(Debug)]
pub struct Process {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    stop: CancellationToken,
    ending: watch::Receiver<Option<Ending>>,
}

impl Process {
    /// The keeper kills everything when `lifeline` closes, and exits only when all of it is gone.
    pub(super) fn watch(mut keeper: Child, lifeline: PipeWriter, among: &Generation) -> Self {
        let (stop, (ended, ending)) = (among.stop.child_token(), watch::channel(None));
        let (stdin, stdout, stderr) = (keeper.stdin.take(), keeper.stdout.take(), keeper.stderr.take());
        let process = Self { stdin, stdout, stderr, stop: stop.clone(), ending };
        among.tasks.spawn(async move {
            let status = stop.run_until_cancelled(keeper.wait()).await;
            drop(lifeline);
            let _ = keeper.wait().await;
            let code = status.and_then(|status| status.ok()?.code());
            ended.send_replace(Some(code.map_or(Ending::Stopped, Ending::Exited)));
        });
        process
    }

    /// Returns once the command has exited and whatever it left behind is gone.
    pub async fn wait(&self) -> Ending {
        let mut ending = self.ending.clone();
        ending.wait_for(Option::is_some).await.ok().and_then(|ending| *ending).unwrap_or(Ending::Stopped)
    }

    pub async fn end(&self) -> Ending {
        self.stop.cancel();
        self.wait().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

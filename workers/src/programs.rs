//! Programs that the Host runs for itself, outside the sandbox: never in a folder that a worker can write.

use std::{ffi::OsStr, path::Path, process::Stdio, time::Duration};

use nightjar_store::{secret::redact, text::shorten};
use tokio::process::Command;

use crate::WorkerError;

const TIME_LIMIT: Duration = Duration::from_secs(300);

pub(crate) struct Program(&'static str, Command);

impl Program {
    pub fn new(name: &'static str, folder: &Path) -> Self {
        let mut command = Command::new(name);
        command.current_dir(folder).stdin(Stdio::null()).kill_on_drop(true).env("GIT_TERMINAL_PROMPT", "0");
        // A Host that was started from a git hook has these, and they would name another repository.
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(variable);
        }
        Self(name, command)
    }

    /// In the owner's repository, with their configuration and credentials.
    pub fn owners_git(folder: &Path) -> Self {
        Self::new("git", folder)
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.1.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.1.env(name, value);
        self
    }

    /// What it printed, without the last line break.
    pub async fn line(mut self) -> Result<String, WorkerError> {
        let failed = |why: &str| WorkerError::Refused(format!("{} failed: {}", self.0, shorten(&redact(why), 1000)));
        match tokio::time::timeout(TIME_LIMIT, self.1.output()).await {
            Err(_) => Err(failed("it took too long, and its outcome is unknown")),
            Ok(Err(error)) => Err(failed(&format!("it could not be started ({error})"))),
            Ok(Ok(output)) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).trim_end().into()),
            Ok(Ok(output)) => Err(failed(String::from_utf8_lossy(&output.stderr).trim())),
        }
    }
}

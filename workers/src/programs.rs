//! Programs that the Host runs for itself, outside the sandbox: never in a folder that a worker can write.

use std::{ffi::OsStr, path::Path, time::Duration};

use nightjar_store::{Clock, Home, secret::redact, text::shorten};
use nightjar_tools::sandbox::{Command, Ending, Output, Policy};

use crate::WorkerError;

const WAIT: &str = "the Host's own program";
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// A Host that was started from a git hook has the first three, and they would name another repository.
const WITHHELD: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_TERMINAL_PROMPT"];

pub(crate) struct Program(&'static str, Command);

impl Program {
    /// With the owner's environment, and so with their configuration and credentials.
    pub fn owners(home: &Home, name: &'static str, folder: &Path) -> Self {
        let inherited = std::env::vars_os().filter(|(name, _)| !WITHHELD.iter().any(|withheld| name == withheld));
        Self(name, inherited.fold(policy(home, folder), |policy, (name, value)| policy.env(name, value)).command(name))
    }

    /// In a bare repository, with nobody's configuration.
    pub fn plain_git(home: &Home, folder: &Path) -> Self {
        let policy = policy(home, folder).env("GIT_DIR", ".");
        let policy = policy.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        Self("git", policy.command("git").args(["-c", "core.quotePath=false"]))
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self(self.0, self.1.args(arguments))
    }

    /// What it printed, without the last line break, and without the middle if it is long.
    pub async fn line(self) -> Result<String, WorkerError> {
        let output = self.1.run(&Clock::System, WAIT, TIME_LIMIT).await?;
        check(self.0, &output).map(|()| output.stdout.text().trim_end().into())
    }

    /// `None` if it printed more than `limit` bytes.
    pub async fn bytes(self, limit: usize) -> Result<Option<Vec<u8>>, WorkerError> {
        let output = self.1.keeping(limit).run(&Clock::System, WAIT, TIME_LIMIT).await?;
        output.stdout.whole().map(|bytes| check(self.0, &output).map(|()| bytes)).transpose()
    }
}

fn check(name: &str, output: &Output) -> Result<(), WorkerError> {
    let why = match output.ending {
        Ending::Exited(0) => return Ok(()),
        Ending::Exited(_) => shorten(&redact(output.stderr.text().trim()), 1000),
        _ => "its outcome is unknown".into(),
    };
    Err(WorkerError::Refused(format!("{name} failed ({}): {why}", output.ending)))
}

fn policy(home: &Home, folder: &Path) -> Policy {
    Policy::new(home, "host", folder).unsandboxed()
}

//! The one way to start a program.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Write},
    path::Path,
    process::Stdio,
    time::Duration,
};

use nightjar_store::Clock;

use super::{
    Captured, Ending, Folder, Output, Policy, Process, SandboxError, keeper, platform, processes::Generation,
    toolchains::Toolchains,
};

/// Git refuses to commit without a name. A repository's own configuration comes before this.
const GIT_CONFIG: &str = "[user]\n\tname = Nightjar\n\temail = nightjar@localhost\n";

/// A program to start in a policy's working folder.
#[derive(Debug)]
pub struct Command {
    policy: Policy,
    program: OsString,
    arguments: Vec<OsString>,
    stdin: Option<Stdio>,
    one_stream: bool,
    limit: usize,
    overflows: bool,
}

impl Policy {
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command {
            policy: self.clone(),
            program: program.as_ref().into(),
            arguments: Vec::new(),
            stdin: None,
            one_stream: false,
            limit: 16_000,
            overflows: false,
        }
    }

    /// A script for bash, or for sh where there is none. Its errors are part of `stdout`, in the order written.
    pub fn shell(&self, script: &str) -> Command {
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        Command { one_stream: true, ..self.command(shell).args(["-c", "--", script]) }
    }
}

impl Command {
    #[must_use]
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    #[must_use]
    pub fn stdin_from(self, file: File) -> Self {
        Self { stdin: Some(file.into()), ..self }
    }

    /// How much of each stream to keep, half from its head and half from its tail. The default is 16,000 bytes.
    #[must_use]
    pub fn keeping(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Output beyond what is kept is written to a file in the temporary folder.
    #[must_use]
    pub fn overflowing_to_file(self) -> Self {
        Self { overflows: true, ..self }
    }

    /// Returns once every process is gone. `purpose` names the wait on the clock. Dropping the future kills them too.
    pub async fn run(
        mut self,
        clock: &Clock,
        purpose: &'static str,
        timeout: Duration,
    ) -> Result<Output, SandboxError> {
        self.stdin.get_or_insert_with(Stdio::null);
        let (limit, overflow) = (self.limit, self.overflows.then(|| self.policy.temporary().to_owned()));
        let mut process = self.spawn().await?;
        let stdout = Captured::read(process.stdout.take(), limit, overflow.as_deref());
        let stderr = Captured::read(process.stderr.take(), limit, overflow.as_deref());
        let ending = async {
            let ending = clock.within(purpose, timeout, process.wait()).await;
            process.end().await;
            ending.unwrap_or(Ending::TimedOut)
        };
        let (ending, stdout, stderr) = tokio::join!(ending, stdout, stderr);
        Ok(Output { ending, stdout, stderr })
    }

    /// Starts a long-lived process, with pipes.
    pub async fn spawn(self) -> Result<Process, SandboxError> {
        let processes = self.policy.processes.clone();
        let among = processes.current().clone();
        // From here on, ending the set waits for this process too.
        let counted = among.tasks.token();
        let start = move || {
            let _counted = counted;
            if self.policy.sandboxed && !self.policy.isolation().is_available() {
                return Err(SandboxError::Unavailable);
            }
            let (program, folder) = (self.program.to_string_lossy().into(), self.policy.working().into());
            self.start(&among).map_err(|cause| SandboxError::Start { program, folder, cause })
        };
        processes.blocking(start).await
    }

    fn start(self, among: &Generation) -> io::Result<Process> {
        let policy = &self.policy;
        if let Ok(mut file) = Folder::at(policy.temporary(), true)?.create(".gitconfig") {
            file.write_all(GIT_CONFIG.as_bytes())?;
        }
        let (mut command, confinement) = match policy.sandboxed {
            true => platform::confine(policy, &self.program)?,
            false => (std::process::Command::new(&self.program), None),
        };
        command.args(self.arguments).current_dir(policy.working());
        command.env_clear().envs(Toolchains::get().environment(policy));
        command.stdin(self.stdin.unwrap_or_else(Stdio::piped)).stdout(Stdio::piped()).stderr(Stdio::piped());
        let lifeline = keeper::install(&mut command, confinement, self.one_stream)?;
        Ok(Process::watch(tokio::process::Command::from(command).spawn()?, lifeline, among))
    }
}

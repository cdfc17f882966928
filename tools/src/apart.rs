//! Parsers that a small file can make loop, overflow their stack or fill the memory run in a process of their own.

use std::{fs::File, path::Path, time::Duration};

use nightjar_store::{Clock, Home};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::sandbox::{Ending, Policy, SandboxError};

/// A hidden command of Nightjar's that prints the text of its standard input.
pub struct Reader {
    /// Also the purpose of the wait for it.
    pub command: &'static str,
    pub processor_time: Duration,
    pub memory: u64,
    pub longest_output: usize,
}

pub enum Reading {
    Text(String),
    TooSlow,
    Failed,
}

/// Whatever the processor time, a process may also be waiting.
const TIME_LIMIT: Duration = Duration::from_secs(30);

impl Reader {
    /// `program` is Nightjar itself.
    pub async fn read(&self, program: &Path, home: &Home, clock: &Clock, input: File) -> Result<Reading, SandboxError> {
        let command = Policy::new(home, "readers", home.path()).unsandboxed().command(program).args([self.command]);
        let output =
            command.stdin_from(input).keeping(self.longest_output).run(clock, self.command, TIME_LIMIT).await?;
        Ok(match output.stdout.whole().filter(|_| output.succeeded()) {
            Some(text) => Reading::Text(String::from_utf8_lossy(&text).into()),
            None if matches!(output.ending, Ending::TimedOut) => Reading::TooSlow,
            None => Reading::Failed,
        })
    }

    /// For that command to call first. It lowers the limits of the calling process for good.
    pub fn limit_this_process(&self) {
        let seconds = self.processor_time.as_secs();
        for (resource, limit) in [(Resource::Cpu, seconds), (Resource::Data, self.memory), (Resource::Core, 0)] {
            // A lower limit may be in force already, and macOS has none for memory.
            let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
        }
    }
}

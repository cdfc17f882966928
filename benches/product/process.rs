//! The real program, as a process of its own. `NIGHTJAR_BIN` names another build to time.

use std::{env, fs, path::Path, process::Stdio};

use nightjar_store::Home;
use nightjar_testkit::soon;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

/// Of the caller's environment it gets only `PATH`, so no real key reaches it.
pub fn command(home: &Home) -> Command {
    let mut command = Command::new(env::var_os("NIGHTJAR_BIN").unwrap_or(env!("CARGO_BIN_EXE_nightjar").into()));
    command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default()).env("NIGHTJAR_HOME", home.path());
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub struct Process(Child);

impl Process {
    /// Returns once the Host has said that it is running.
    pub async fn serve(home: &Home) -> Self {
        let log = home.path().with_extension("log");
        let errors = fs::File::create(&log).unwrap();
        let mut child = command(home).stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
        let (mut output, mut greeting) = (BufReader::new(child.stdout.as_mut().unwrap()), String::new());
        soon("the Host's greeting", output.read_line(&mut greeting)).await.unwrap();
        assert!(!greeting.is_empty(), "{}", fs::read_to_string(log).unwrap());
        Self(child)
    }

    pub async fn stop(mut self) {
        let id = Pid::from_raw(self.0.id().unwrap().try_into().unwrap()).unwrap();
        kill_process(id, Signal::TERM).unwrap();
        assert!(soon("the Host to stop", self.0.wait()).await.unwrap().success());
    }

    /// A number from the kernel's status file, such as `Threads`. `None` except on Linux.
    pub fn status(&self, field: &str) -> Option<f64> {
        number(Path::new(&format!("/proc/{}/status", self.0.id()?)), field).map(|number| number as f64)
    }

    pub fn mebibytes(&self, field: &str) -> Option<f64> {
        self.status(field).map(|kibibytes| kibibytes / 1024.0)
    }

    pub fn descriptors(&self) -> Option<f64> {
        Some(fs::read_dir(format!("/proc/{}/fd", self.0.id()?)).ok()?.count() as f64)
    }
}

/// From a file of `Name: 123 unit` lines. `None` for a process that has just ended.
pub fn number(file: &Path, field: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok())
}

/// A figure that only Linux gives.
pub fn figure(number: Option<f64>, decimals: usize) -> String {
    number.map_or("not measured".into(), |number| format!("{number:.decimals$}"))
}

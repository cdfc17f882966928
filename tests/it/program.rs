//! Runs the built program.

use std::process::Stdio;

use nightjar_store::Home;
use nightjar_testkit::soon;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

pub fn command(home: &Home, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nightjar"));
    command.args(arguments).env_clear().env("NIGHTJAR_HOME", home.path()).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[derive(Debug)]
pub struct Finished {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

pub async fn finish(child: Child) -> Finished {
    let output = soon("the program to exit", child.wait_with_output()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { succeeded: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub async fn run(home: &Home, arguments: &[&str]) -> Finished {
    finish(command(home, arguments).spawn().unwrap()).await
}

/// Runs a command that must succeed, and returns what it printed.
pub async fn output(home: &Home, arguments: &[&str]) -> String {
    let finished = run(home, arguments).await;
    assert!(finished.succeeded, "{finished:?}");
    finished.stdout
}

/// Starts a Host, and returns it with its first line once it is running.
pub async fn serve(command: &mut Command) -> (Child, String) {
    let mut child = command.spawn().unwrap();
    let mut line = String::new();
    soon("the Host's greeting", BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line)).await.unwrap();
    (child, line)
}

pub fn terminate(child: &Child) {
    let pid = rustix::process::Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
}

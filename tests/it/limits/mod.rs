//! Every way in is fed far too much, against the real program under caps on memory and CPU time. A limit that is missing
//! kills the program, and one that is too eager leaves it unable to answer.

mod agents;
mod chat;
mod files;
mod model;
mod tools;
mod web;

use std::{os::unix::process::ExitStatusExt, process::Stdio};

use nightjar_store::Home;
use nightjar_testkit::{TestHost, soon};
use rustix::process::Signal;
use tokio::process::{Child, Command};

use crate::program;

/// Heap and thread stacks. Address space is no measure, because the allocator reserves far more than it uses.
const MEMORY_MIB: u32 = 128;
/// For a debug build, and for a whole test.
const CPU_SECONDS: u32 = 30;

/// Like [`program::command`], under the caps. They are soft, so that the program may give a child others.
pub fn command(home: &Home, arguments: &[&str]) -> Command {
    let caps = format!("ulimit -c 0 && ulimit -Sd {} && ulimit -St {CPU_SECONDS} && exec \"$@\"", MEMORY_MIB * 1024);
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &caps, "sh", env!("CARGO_BIN_EXE_nightjar")]).args(arguments).kill_on_drop(true);
    command.env_clear().env("NIGHTJAR_HOME", home.path()).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A Host in a process of its own, on the real clock. Its log is shown if the test fails.
pub struct Capped {
    server: Child,
    log: tempfile::NamedTempFile,
    greetings: u32,
}

impl Capped {
    /// `host` is only prepared. Its stand-ins, `api`, `get` and `post` then work, but nothing that needs its database.
    pub async fn serve(host: &TestHost) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let (server, greeting) = program::serve(command(&host.home, &["serve"]).stderr(log.reopen().unwrap())).await;
        let capped = Self { server, log, greetings: 0 };
        assert!(greeting.contains("is running"), "it did not start");
        capped
    }

    /// The owner writes on Telegram and is answered. The model must have no answer queued, and give its usual `Re:`.
    pub async fn still_answers(&mut self, host: &TestHost) {
        self.greetings += 1;
        let text = format!("still there {}?", self.greetings);
        host.telegram.say(&text);
        self.survives(host.telegram.showing(&format!("Re: {text}"))).await;
    }

    /// Awaits `event`, and fails at once if a cap ends the Host first.
    pub async fn survives<T>(&mut self, event: impl Future<Output = T>) -> T {
        tokio::select! {
            status = self.server.wait() => panic!("the Host ended: {}", status.unwrap()),
            happened = event => happened,
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into()
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The Host's log:\n{}", self.log());
        }
    }
}

#[tokio::test]
async fn the_caps_allow_ordinary_work_and_end_a_program_that_passes_them() {
    let host = TestHost::builder().prepare();
    Capped::serve(&host).await.still_answers(&host).await;

    // Nightjar must have no way to pass them, so other programs take its place.
    let capped = command(&host.home, &[]);
    let instead = |program: &[&str]| {
        let mut command = Command::new("/bin/sh");
        command.args(capped.as_std().get_args().take(3)).args(program).kill_on_drop(true).output()
    };
    for (mib, fits) in [(MEMORY_MIB / 2, true), (MEMORY_MIB, false)] {
        let buffer = format!("bs={}", mib << 20);
        let copied = soon("dd", instead(&["dd", "if=/dev/zero", "of=/dev/null", "count=1", &buffer])).await.unwrap();
        assert_eq!(copied.status.success(), fits, "{copied:?}");
    }
    // Waiting for all the CPU seconds would be slow, so it reports them and then spins under a lower cap.
    let spun = soon("sh", instead(&["sh", "-c", "ulimit -St; ulimit -St 1; while :; do :; done"])).await.unwrap();
    assert_eq!(spun.stdout, format!("{CPU_SECONDS}\n").as_bytes());
    assert_eq!(spun.status.signal(), Some(Signal::XCPU.as_raw()));
}

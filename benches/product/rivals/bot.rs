//! One bot, with a home and stand-ins of its own.

use std::{
    env,
    fs::File,
    net::TcpListener,
    process::Stdio,
    time::{Duration, Instant},
};

use nightjar_testkit::{
    chat::Shown,
    model::{self, Model},
    telegram::{self, Telegram},
};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::{launcher::Launcher, processes::Tree, script};

const START_LIMIT: Duration = Duration::from_secs(180);
const STOP_LIMIT: Duration = Duration::from_secs(30);
const REPLY_LIMIT: Duration = Duration::from_secs(90);
/// Lets a bot finish what it does after an answer, or after a refusal.
pub const PAUSE: Duration = Duration::from_millis(1500);

pub struct Bot {
    pub telegram: Telegram,
    pub model: Model,
    name: String,
    launch: Command,
    running: Option<(Child, Pid)>,
    questions: usize,
    home: TempDir,
}

/// A message of the owner's, which the chat should come to show one answer to.
pub struct Question {
    pub text: String,
    message_id: i64,
    answer: String,
}

impl Question {
    pub fn answers_in(&self, chat: &[Shown]) -> usize {
        self.after(chat).iter().filter(|shown| shown.text.contains(&self.answer)).count()
    }

    pub fn after<'a>(&self, chat: &'a [Shown]) -> &'a [Shown] {
        &chat[chat.partition_point(|shown| shown.id < self.message_id)..]
    }
}

impl Bot {
    /// It is not started yet.
    pub fn new(launcher: &Launcher) -> Self {
        let (telegram, model) = (Telegram::in_real_time(), Model::start());
        model.script(script::respond);
        let home = tempfile::Builder::new().prefix("rival-").tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let log = File::create(home.path().join("output.log")).unwrap();
        let mut launch = Command::new(&launcher.0);
        launch.process_group(0).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        launch
            .env("RIG_HOME", home.path())
            .env("RIG_PORT", port.to_string())
            .env("RIG_OWNER_ID", telegram::OWNER.to_string())
            .env("RIG_TELEGRAM_URL", telegram.server.url())
            .env("RIG_TELEGRAM_TOKEN", telegram::TOKEN)
            .env("RIG_MODEL_URL", format!("{}/v1", model.server.url()))
            .env("RIG_MODEL", model::NAME)
            .env("RIG_MODEL_KEY", model::KEY)
            .env("NIGHTJAR_BIN", env::var_os("NIGHTJAR_BIN").unwrap_or(env!("CARGO_BIN_EXE_nightjar").into()))
            .env("RIVALS_HARNESS", env::current_exe().unwrap());
        Self { telegram, model, name: launcher.name(), launch, running: None, questions: 0, home }
    }

    /// Returns how long it took to poll.
    pub async fn start(&mut self) -> Duration {
        let (polled, began) = (self.telegram.next_poll(), Instant::now());
        let child = self.launch.spawn().unwrap_or_else(|why| panic!("{} cannot be run: {why}", self.name));
        let root = Pid::from_raw(child.id().unwrap() as i32).unwrap();
        let (child, _) = self.running.insert((child, root));
        tokio::select! {
            () = polled => began.elapsed(),
            status = child.wait() => panic!("{} ended before it polled: {}", self.name, status.unwrap()),
            () = sleep(START_LIMIT) => panic!("{} did not poll in {START_LIMIT:?}", self.name),
        }
    }

    /// As a service manager would: SIGTERM, and SIGKILL for what is left.
    pub async fn stop(&mut self) {
        let tree = self.processes();
        let (child, root) = self.running.as_mut().unwrap();
        kill_process(*root, Signal::TERM).unwrap();
        let _ = timeout(STOP_LIMIT, child.wait()).await;
        self.end(tree).await;
    }

    pub async fn kill(&mut self) {
        let tree = self.processes();
        self.end(tree).await;
    }

    async fn end(&mut self, tree: Tree) {
        tree.kill();
        self.running.take().unwrap().0.wait().await.unwrap();
        // At least once, so that a poll that is still on its way is not taken for the next start's.
        loop {
            sleep(Duration::from_millis(20)).await;
            if tree.is_gone() {
                return;
            }
        }
    }

    /// Panics if the bot has ended by itself, since a dead bot would weigh nothing.
    pub fn processes(&mut self) -> Tree {
        let (child, root) = self.running.as_mut().unwrap();
        assert_eq!(child.try_wait().unwrap(), None, "{} has ended", self.name);
        Tree::under(*root)
    }

    pub fn ask(&mut self) -> Question {
        self.questions += 1;
        let text = script::question(self.questions);
        let message_id = self.telegram.say(&text)["message_id"].as_i64().unwrap();
        Question { text, message_id, answer: script::answer(self.questions) }
    }

    /// Whether the chat comes to show that many answers within `limit`.
    pub async fn shows(&self, answers: usize, question: &Question, limit: Duration) -> bool {
        let shown = self.telegram.find_shown(|chat| (question.answers_in(chat) >= answers).then_some(()));
        timeout(limit, shown).await.is_ok()
    }

    /// From a message reaching Telegram to its answer standing in the chat.
    pub async fn reply_time(&mut self) -> Duration {
        let (began, question) = (Instant::now(), self.ask());
        assert!(self.shows(1, &question, REPLY_LIMIT).await, "{} did not answer in {REPLY_LIMIT:?}", self.name);
        began.elapsed()
    }
}

impl Drop for Bot {
    fn drop(&mut self) {
        if let Some((_, root)) = self.running {
            Tree::under(root).kill();
        }
        // A stand-in that refuses what the real service takes would make the comparison unfair.
        let (methods, rules) = (self.telegram.unknown_methods(), self.model.broken_rules());
        if !methods.is_empty() || !rules.is_empty() {
            eprintln!("{}: Telegram did not know {methods:?}, and the model refused for {rules:?}", self.name);
        }
        if std::thread::panicking() || env::var_os("RIVALS_KEEP").is_some() {
            self.home.disable_cleanup(true);
            eprintln!("{}: its state and output.log are kept in {}", self.name, self.home.path().display());
        }
    }
}

//! Scripts the Bot and its workers apart, since their requests reach the model in no fixed order.

use std::{
    collections::VecDeque,
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use nightjar_testkit::{
    Hold, Observed, TestHost,
    model::{Answer, Request},
    soon,
};
use serde_json::{Value, json};

const BOT: &str = "the Bot";

/// The Bot stays quiet, and a worker says "done", unless told otherwise.
#[derive(Clone, Default)]
pub struct Crew(Observed<Vec<(String, VecDeque<Answer>)>>);

impl Crew {
    pub fn of(host: &TestHost) -> Self {
        let crew = Self::default();
        let scripts = crew.0.clone();
        host.model.script(move |request| {
            let is_bot = request.offers("SendUser");
            let opening = if is_bot { BOT } else { request.said_by("user")[0] };
            let next = scripts.change(|scripts| {
                let mut own = scripts.iter_mut().filter(|(key, _)| (key == BOT) == is_bot && opening.contains(key));
                own.find_map(|(_, answers)| answers.pop_front())
            });
            next.unwrap_or_else(|| if is_bot { Answer::quiet() } else { Answer::prose("done") })
        });
        crew
    }

    pub fn bot(&self, answers: impl IntoIterator<Item = Answer>) {
        self.worker(BOT, answers);
    }

    /// For the worker whose first message holds `brief`.
    pub fn worker(&self, brief: &str, answers: impl IntoIterator<Item = Answer>) {
        self.0.change(|scripts| scripts.push((brief.into(), answers.into_iter().collect())));
    }

    pub fn worker_holds(&self, brief: &str, answer: Answer) -> Hold {
        let hold = Hold::default();
        self.worker(brief, [answer.after(&hold)]);
        hold
    }

    /// The owner writes, and the Bot makes one call. Returns its result as soon as there is one.
    pub async fn bot_calls(&self, host: &TestHost, tool: &str, arguments: Value) -> String {
        let (asked, seen) = (format!("please use {tool}"), Hold::default());
        self.bot([Answer::tool_call(tool, arguments), Answer::quiet().after(&seen)]);
        host.telegram.say(&asked);
        seen.reached().await;
        let result = bot_requests(host).pop().unwrap().said_by("tool").pop().unwrap().to_owned();
        seen.release();
        result
    }

    /// Starts a worker, and returns its id.
    pub async fn start(&self, host: &TestHost, brief: &str, more: Value) -> i64 {
        let result = self.bot_calls(host, "SessionCreate", order(brief, more)).await;
        serde_json::from_str::<Value>(&result).ok().and_then(|created| created["id"].as_i64()).expect(&result)
    }
}

pub fn order(brief: &str, mut more: Value) -> Value {
    (more["title"], more["brief"]) = ("A job".into(), brief.into());
    more
}

/// Makes a call and ends the Bot's Run.
pub fn last_call(tool: &str, arguments: Value) -> Answer {
    Answer::calls([(tool, arguments), ("SendUser", json!({ "messageId": "end", "done": true }))])
}

pub fn shell(command: &str) -> Answer {
    Answer::call("Shell", json!({ "command": command }))
}

pub fn bot_requests(host: &TestHost) -> Vec<Request> {
    host.model.requests().into_iter().filter(|request| request.offers("SendUser")).collect()
}

pub fn worker_requests(host: &TestHost) -> Vec<Request> {
    host.model.requests().into_iter().filter(|request| !request.offers("SendUser")).collect()
}

/// Every report that the Bot's model has read.
pub fn reports(host: &TestHost) -> Vec<String> {
    let request = bot_requests(host).pop().unwrap();
    request.said_by("user").into_iter().filter(|text| text.starts_with("[worker")).map(Into::into).collect()
}

pub async fn state(host: &TestHost, id: i64) -> Value {
    host.get(&format!("workers/{id}")).await["state"].take()
}

/// A named pipe in the workspace. A command that opens it shows that it has begun, and holds it for as long as it lives.
pub struct Lifeline(PathBuf);

impl Lifeline {
    /// Stays, and so does a child that ignores polite signals.
    pub const HOLD: &str = "exec 3>lifeline; (trap '' HUP TERM; sleep 600) >/dev/null 2>&1 & echo >&3; sleep 600";

    pub fn new(host: &TestHost) -> Self {
        fs::create_dir_all(host.home.workspace()).unwrap();
        let path = host.home.workspace().join("lifeline");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        Self(path)
    }

    pub async fn taken(&self) -> fs::File {
        let (path, (send, receive)) = (self.0.clone(), tokio::sync::oneshot::channel());
        // Not the runtime's thread, which a failing test would wait for.
        std::thread::spawn(move || {
            let mut pipe = fs::File::open(path).unwrap();
            pipe.read_exact(&mut [0]).unwrap();
            send.send(pipe)
        });
        soon("a command to begin", receive).await.unwrap()
    }

    pub fn is_held(mut pipe: &fs::File) -> bool {
        rustix::fs::fcntl_setfl(pipe, rustix::fs::OFlags::NONBLOCK).unwrap();
        pipe.read(&mut [0]).is_err()
    }
}

pub fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    git.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").args(arguments);
    let output = git.output().unwrap();
    assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// Lists the project `site`: a git repository whose `sh test.sh` fails until `add.sh` adds.
pub fn broken_site(host: &TestHost) -> PathBuf {
    let site = host.folder.path().canonicalize().unwrap().join("site");
    fs::create_dir(&site).unwrap();
    for (name, content) in [
        ("add.sh", "echo $(($1 - $2))\n"),
        ("test.sh", "sum=$(sh add.sh 2 3)\necho \"2 + 3 = $sum\"\n[ \"$sum\" = 5 ]\n"),
        ("AGENTS.md", "\u{feff}Write POSIX sh only.\r\n"),
    ] {
        fs::write(site.join(name), content).unwrap();
    }
    git(&site, &["init", "-q", "-b", "main"]);
    git(&site, &["config", "user.name", "Owner"]);
    git(&site, &["config", "user.email", "owner@example.com"]);
    git(&site, &["add", "."]);
    git(&site, &["commit", "-q", "-m", "Begin"]);
    host.configure(&format!("projects.site.path = {:?}", site.display().to_string()));
    site
}

pub const REPAIR: &str = "echo 'echo $(($1 + $2))' > add.sh";

//! Reads `cases.toml`, which explains its own keys, and plays a case.

use std::{
    collections::BTreeMap,
    fs,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use nightjar_store::ChannelName;
use nightjar_testkit::chat::Draft;
use nightjar_web::events::Event;
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    process,
    stage::{
        CHANNELS, Seen, Stage,
        mind::{self, Call},
        prose, success,
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cases {
    ids: BTreeMap<String, String>,
    pub setup: Vec<Case>,
    #[serde(rename = "case")]
    pub all: Vec<Case>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(default)]
    everywhere: bool,
    #[serde(default)]
    pub daily: usize,
    pub steps: Vec<Step>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    name: Option<String>,
    pub untimed: bool,
    restart: bool,
    say: Option<String>,
    attach: Option<usize>,
    press: Option<usize>,
    pub http: Option<String>,
    body: Option<Value>,
    cli: Option<String>,
    stdin: Option<String>,
    calls: Vec<Call>,
    answer: Option<String>,
    workspace_file: Option<usize>,
}

impl Case {
    pub fn channels(&self) -> &[ChannelName] {
        if self.everywhere { &CHANNELS } else { &[ChannelName::App] }
    }

    pub fn interface(&self, step: &Step, channel: ChannelName) -> String {
        match &step.http {
            _ if self.everywhere => channel.to_string(),
            Some(request)
                if request.starts_with("GET") && !request.contains("/api/") && !request.ends_with("/healthz") =>
            {
                "page".into()
            }
            Some(_) => "API".into(),
            None => "CLI".into(),
        }
    }
}

impl Step {
    pub fn name(&self) -> &str {
        [&self.name, &self.http, &self.cli].into_iter().flatten().next().map_or("", |name| name)
    }
}

/// What one step of a case leaves for the next.
struct Round {
    channel: ChannelName,
    scratch: tempfile::TempDir,
    seen: Option<Seen>,
}

impl Cases {
    /// At run time, so that trying a case needs no build.
    pub fn read() -> Self {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/product/features/cases.toml");
        toml::from_str(&fs::read_to_string(path).unwrap()).unwrap()
    }

    /// Returns each step's time. It fails if a tool did, so that no figure is that of an error.
    pub async fn play(&self, case: &Case, stage: &mut Stage, channel: ChannelName) -> Vec<Duration> {
        stage.reset().await;
        let start = stage.number("SELECT coalesce(max(id), 0) FROM entries").await;
        let scratch = tempfile::tempdir_in(stage.host.folder.path()).unwrap();
        let (mut round, mut times) = (Round { channel, scratch, seen: None }, Vec::new());
        for step in &case.steps {
            let (step, mark) = self.fill(step, stage, &round).await;
            times.push(round.take(&step, mark, stage).await);
            if step.restart {
                stage.connected().await;
            }
            stage.settle().await;
            let failure = format!("SELECT entry FROM entries WHERE id > {start} AND entry ->> 'failed'");
            assert_eq!(stage.value(&failure).await, None, "{}", step.name());
            assert!(!stage.mind.has_replies_left(), "{} did not reach the model", step.name());
        }
        times
    }

    /// Replaces each `<name>`. Also returns the mark that the chat will show, if any.
    async fn fill(&self, step: &Step, stage: &mut Stage, round: &Round) -> (Step, Option<String>) {
        static STEPS: AtomicU64 = AtomicU64::new(0);
        let number = STEPS.fetch_add(1, Ordering::Relaxed);
        let (template, mark) = (serde_json::to_string(step).unwrap(), format!("mark{number}x"));
        let mut pieces = template.split(['<', '>']);
        let mut filled = pieces.next().unwrap().to_owned();
        while let Some((name, rest)) = pieces.next().zip(pieces.next()) {
            filled += &match (name, name.parse()) {
                (_, Ok(bytes)) => prose(number << 20 | filled.len() as u64, bytes),
                ("mark", _) => mark.clone(),
                ("n", _) => number.to_string(),
                ("scratch", _) => round.scratch.path().display().to_string(),
                ("repository", _) => env!("CARGO_MANIFEST_DIR").into(),
                ("model", _) => format!("{}/v1", stage.mind.server.url()),
                ("output", _) => fs::read_to_string(round.scratch.path().join("output")).unwrap().trim().into(),
                _ => stage.value(&self.ids[name]).await.unwrap_or_else(|| panic!("there is no {name}")),
            };
            filled += rest;
        }
        (serde_json::from_str(&filled).unwrap(), template.contains("<mark>").then_some(mark))
    }
}

impl Round {
    async fn take(&mut self, step: &Step, mark: Option<String>, stage: &mut Stage) -> Duration {
        let answer = step.answer.as_deref().map(|text| vec![mind::say("answer", Some(text))]);
        let replies = [step.calls.clone()].into_iter().chain(answer);
        replies.filter(|calls| !calls.is_empty()).for_each(|calls| stage.mind.will(calls));
        if let Some(size) = step.workspace_file {
            fs::create_dir_all(stage.host.home.workspace()).unwrap();
            fs::write(stage.host.home.workspace().join("made.bin"), noise(size)).unwrap();
        }
        let files = Vec::from_iter(step.attach.map(|size| ("sent.bin".to_owned(), noise(size))));
        let draft = step.say.as_deref().map(|text| Draft { files, ..Draft::text(text) });
        if step.restart {
            stage.stop().await;
        }

        let began = Instant::now();
        if step.restart {
            stage.start().await;
        }
        if let Some(draft) = draft {
            stage.write(self.channel, draft).await;
        }
        if let Some(button) = step.press {
            stage.press(self.seen.as_ref().unwrap(), button).await;
        }
        if let Some(request) = &step.http {
            fetch(stage, request, step.body.as_ref()).await;
        }
        if let Some(line) = &step.cli {
            // The command itself waits for the answer.
            return self.command(stage, line, step.stdin.as_deref().unwrap_or_default(), mark).await;
        }
        if let Some(mark) = mark {
            self.seen = Some(stage.see(self.channel, &mark).await);
        }
        began.elapsed()
    }

    async fn command(&self, stage: &Stage, line: &str, input: &str, mark: Option<String>) -> Duration {
        let [stdin, output] = ["input", "output"].map(|name| self.scratch.path().join(name));
        fs::write(&stdin, input).unwrap();
        let mut command = process::command(&stage.host.home);
        command.args(shlex::split(line).unwrap()).stderr(std::process::Stdio::piped());
        command.stdin(fs::File::open(stdin).unwrap()).stdout(fs::File::create(&output).unwrap());
        let began = Instant::now();
        let finished = command.spawn().unwrap().wait_with_output().await.unwrap();
        let (took, printed) = (began.elapsed(), || fs::read_to_string(&output).unwrap());
        let has_worked = finished.status.success() && mark.is_none_or(|mark| printed().contains(&mark));
        assert!(has_worked, "nightjar {line}: {}{}", printed(), String::from_utf8_lossy(&finished.stderr));
        took
    }
}

/// Reads the whole answer, or an event stream until it has caught up.
async fn fetch(stage: &Stage, request: &str, body: Option<&Value>) {
    let (method, path) = request.split_once(' ').unwrap();
    let request = stage.request(method.parse().unwrap(), path);
    let response = success(body.into_iter().fold(request, |request, body| request.json(body))).await;
    if path.starts_with("/api/events") {
        Stage::follow(response, |event| matches!(event, Event::Idle { .. }).then_some(())).await;
    } else {
        response.bytes().await.unwrap();
    }
}

/// Never the same twice, so that each file is really stored.
fn noise(size: usize) -> Vec<u8> {
    let mut block = [0; 4096];
    StdRng::seed_from_u64(rand::random()).fill_bytes(&mut block);
    let mut bytes = block.repeat(size.div_ceil(block.len()));
    bytes.truncate(size);
    bytes
}

//! The fixtures are cut down from homes that OpenClaw 2026.9.6 and Hermes 0.19.0 wrote.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use nightjar::MIGRATIONS;
use nightjar_scheduler::{State, schedules};
use nightjar_store::{Db, Home};
use nightjar_testkit::TestHost;
use sqlx::{ConnectOptions, Connection, sqlite::SqliteConnectOptions};

use crate::program;

type Saving = fn(String) -> Vec<u8>;

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files =
        ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten().filter(|file| file.path().is_file());
    files.map(|file| (file.path().strip_prefix(folder).unwrap().into(), fs::read(file.path()).unwrap())).collect()
}

struct Move {
    program: &'static str,
    from: PathBuf,
    home: Home,
    _folder: tempfile::TempDir,
}

impl Move {
    async fn from(program: &'static str, saving: Saving) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (from, home) = (folder.path().join("old"), Home::at(folder.path().join("new")).unwrap());
        for (name, bytes) in
            contents(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/import").join(program))
        {
            let (path, text) = (from.join(name), String::from_utf8(bytes).unwrap());
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if path.extension().is_some_and(|extension| extension == "sql") {
                let file = SqliteConnectOptions::new().filename(path.with_extension("sqlite")).create_if_missing(true);
                let mut conn = file.connect().await.unwrap();
                sqlx::raw_sql(sqlx::AssertSqlSafe(text)).execute(&mut conn).await.unwrap();
                conn.close().await.unwrap();
            } else {
                fs::write(path, saving(text)).unwrap();
            }
        }
        Self { program, from, home, _folder: folder }
    }

    async fn run(&self, more: &[&str]) -> program::Finished {
        program::run(&self.home, &[&["import", self.program, self.from.to_str().unwrap()], more].concat()).await
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.home.path().join(name)).unwrap()
    }

    fn settings(&self) -> toml::Table {
        self.file("config.toml").parse().unwrap()
    }

    async fn schedules(&self) -> Vec<String> {
        let mut conn = Db::join(&self.home, &MIGRATIONS).await.unwrap().read().await.unwrap();
        let all = schedules::summaries(&mut conn, None).await.unwrap();
        assert!(all.iter().all(|schedule| schedule.state == State::Paused));
        all.iter().map(|it| format!("{} {} {}: {}", it.name, it.timezone, it.channel, it.task.words())).collect()
    }
}

#[tokio::test]
async fn an_openclaw_home_moves_in_once_and_is_left_untouched() {
    let moving = Move::from("openclaw", String::into_bytes).await;
    let before = contents(&moving.from);
    let preview = moving.run(&["--dry-run"]).await.stdout;
    assert!(!moving.home.path().exists());
    for left in ["channel whatsapp", "schedule Probe: it runs a command", "Dreaming Promotion: it is OpenClaw's own"] {
        assert!(preview.split_once("Not carried over").unwrap().1.contains(left), "{preview}");
    }
    assert!(!preview.contains("fixture-"), "{preview}");

    assert!(moving.run(&[]).await.succeeded);
    let expected = toml::toml! {
        timezone = "Europe/Berlin"
        model = { provider = "anthropic", name = "claude-opus-5", api_key = "sk-ant-fixture-0123456789" }
        channels.telegram = { token = "123456:fixture-token-abcdefghijklmnopqrstuv", owner = "4242" }
        mcp.notes = { command = ["npx", "-y", "notes-mcp"], env = { NOTES_TOKEN = "fixture-notes" } }
    };
    assert_eq!(moving.settings(), expected);
    assert_eq!(moving.file("bot/SOUL.md"), "Be dry.\n\nYour name is Wren.\n");
    assert_eq!(moving.file("bot/drafts/2027-01-01.md"), "Bought a kettle.\n");
    assert!(moving.file("bot/skills/release/SKILL.md").contains("Tag, then push."));
    let schedules = [
        "Briefing America/New_York telegram: Brief me on the day.",
        "Build Europe/Berlin telegram: Check the build.",
        "Passport UTC telegram: Renew the passport.",
    ];
    assert_eq!(moving.schedules().await, schedules);

    fs::write(moving.home.path().join("bot/SOUL.md"), "Be warm.").unwrap();
    let again = moving.run(&[]).await.stdout;
    assert!(!again.contains("To add") && again.ends_with("Nothing was changed.\n"), "{again}");
    assert_eq!(moving.file("bot/SOUL.md"), "Be warm.");
    assert_eq!(moving.schedules().await, schedules);
    assert!(contents(&moving.from) == before);
}

#[tokio::test]
async fn a_hermes_home_moves_in_and_no_owner_is_guessed() {
    let moving = Move::from("hermes", String::into_bytes).await;
    let report = moving.run(&[]).await.stdout;
    let expected = toml::toml! {
        timezone = "Europe/Berlin"
        model = { provider = "openrouter", name = "anthropic/claude-sonnet-4.5", api_key = "sk-or-fixture-0123456789" }
        channels.telegram = { token = "123456:fixture-token-abcdefghijklmnopqrstuv", owner = "4242" }
        channels.discord = { token = "fixture.discord.token-abcdefghij" }
        mcp.notes = { command = ["npx", "-y", "notes-mcp"], env = { NOTES_TOKEN = "fixture-notes" } }
    };
    assert_eq!(moving.settings(), expected, "{report}");
    assert!(
        report.contains("the owner on discord: no single") && report.contains("Probe: it runs a script"),
        "{report}"
    );
    assert_eq!(moving.file("bot/MEMORY.md"), "The cat is called Miso.\n\nDeploys happen on Fridays.\n");
    assert_eq!(
        contents(&moving.home.path().join("bot/skills")).into_keys().collect::<Vec<_>>(),
        [Path::new("release/SKILL.md")]
    );
    let schedules = [
        "Briefing Europe/Berlin telegram: Brief me on the day.",
        "Build Europe/Berlin app: Check the build.",
        "Passport Europe/Berlin telegram: Renew the passport.",
    ];
    assert_eq!(moving.schedules().await, schedules);
}

#[tokio::test]
async fn files_as_windows_saves_them_give_the_same_result() {
    let notepad: Saving = |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
    let powershell: Saving = |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for program in ["openclaw", "hermes"] {
        let mut results = Vec::new();
        for saving in [String::into_bytes, notepad, powershell] {
            let moving = Move::from(program, saving).await;
            assert!(moving.run(&[]).await.succeeded);
            results.push((["config.toml", "bot/MEMORY.md"].map(|name| moving.file(name)), moving.schedules().await));
        }
        assert!(results.iter().all(|result| *result == results[0]), "{results:#?}");
    }
}

#[tokio::test]
async fn an_older_openclaw_home_is_read_from_its_files_into_a_running_host() {
    let (mut moving, host) = (Move::from("openclaw", String::into_bytes).await, TestHost::start().await);
    moving.home = host.home.clone();
    fs::remove_dir_all(moving.from.join("state")).unwrap();
    fs::create_dir(moving.from.join("cron")).unwrap();
    let jobs = "{ version: 1, jobs: [
        { name: 'Tea', schedule: { kind: 'cron', expr: '0 30 16 * * *' }, payload: { kind: 'systemEvent', text: 'Tea.' } },
        { name: 'Past', schedule: { kind: 'at', atMs: 1000 }, payload: { kind: 'systemEvent', text: 'Late.' } },
        { name: 'Eager', schedule: { kind: 'every', everyMs: 0 }, payload: { kind: 'systemEvent', text: 'Now.' } }] }";
    fs::write(moving.from.join("cron/jobs.json"), jobs).unwrap();
    fs::write(moving.from.join("workspace/HEARTBEAT.md"), "# Checks\n- Is the site up?").unwrap();

    let report = moving.run(&[]).await.stdout;
    let left = report.split_once("Not carried over").unwrap().1;
    assert!(["schedule Past", "schedule Eager", "no API key"].iter().all(|why| left.contains(why)), "{report}");
    let listed = host.get("schedules").await;
    assert!(listed[0]["when"].as_str().unwrap().ends_with("(30 16 * * *)"), "{listed}");
    assert_eq!((&listed[1]["name"], &listed[2]), (&"Heartbeat".into(), &serde_json::Value::Null));
    assert!(moving.file("config.toml").contains(nightjar_testkit::telegram::TOKEN));
}

#[tokio::test]
async fn a_broken_source_is_named_and_changes_nothing() {
    for (program, file, text, expected) in [
        ("openclaw", "channels.json", "{ $include: './channels.json' }".into(), "goes in a circle"),
        ("openclaw", "channels.json", "[".repeat(100_000), "nested more than 100 deep"),
        ("openclaw", "openclaw.json", "{ agents: ".into(), "openclaw.json: "),
        ("hermes", "config.yaml", "model:\n  api_key: sk-fixture-0123\n bad: [".into(), "is not valid YAML, at line"),
    ] {
        let moving = Move::from(program, String::into_bytes).await;
        fs::write(moving.from.join(file), &text as &String).unwrap();
        let refused = moving.run(&[]).await;
        assert!(
            !refused.succeeded && refused.stderr.contains(expected) && !refused.stderr.contains("sk-"),
            "{refused:?}"
        );
        assert!(!moving.home.path().exists());
    }
}

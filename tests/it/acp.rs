//! Workers that are ACP agents, against a stand-in.

use std::{fs, time::Duration};

use nightjar_testkit::{
    TestHost,
    acp::{Agent, Process, Prompt, SESSION},
    telegram::Shown,
};
use nightjar_workers::acp::START_WAIT;
use serde_json::{Value, json};

use crate::{
    approvals::now,
    crew::{Crew, REPAIR, broken_site, last_call, order, reports},
    program,
};

struct Job {
    host: TestHost,
    crew: Crew,
    agent: Agent,
    id: i64,
}

impl Job {
    async fn start() -> Self {
        Self::with("", "").await
    }

    /// `profile` is more of its table.
    async fn with(first: &str, profile: &str) -> Self {
        let agent = Agent::listen().await;
        let config = format!("[workers.other]\ncommand = {}\n{profile}", agent.command(first));
        let mut host = TestHost::builder().config(&config).prepare();
        let (crew, _) = (Crew::of(&host), broken_site(&host));
        host.boot().await;
        let more = json!({ "profile": "other", "project": "site", "verify": "sh test.sh" });
        let id = crew.start(&host, "repair the test", more).await;
        Self { host, crew, agent, id }
    }

    async fn card(&self, process: &mut Process, command: &str) -> Shown {
        process.ask_to_run(command).await;
        self.host.telegram.showing(&format!("Command: {command}\n")).await
    }

    async fn report(&self) -> String {
        self.host.settle().await;
        reports(&self.host).pop().unwrap()
    }

    async fn finish(&self, mut process: Process, prompt: Prompt) -> String {
        process.say("It sub").await;
        process.say("tracted.").await;
        process.stop(prompt, "end_turn").await;
        self.report().await
    }

    async fn send(&self, text: &str) {
        self.crew.bot_calls(&self.host, "SessionSend", json!({ "id": self.id, "text": text })).await;
    }
}

#[tokio::test]
async fn an_agent_works_confined_and_its_report_is_measured() {
    let first = format!("{REPAIR}; echo Welcome; cat ../../config.toml > seen 2>&1; echo \"$MODE $API_KEY\" >> seen");
    let job = Job::with(&first, "env = { MODE = 'a-plain-and-long-value', API_KEY = 'key-of-the-agent' }").await;
    let (mut process, prompt) = job.agent.prompted().await;
    assert!(["repair the test", "Write POSIX sh only."].iter().all(|part| prompt.text.contains(part)));
    let seen = fs::read_to_string(job.host.home.checkouts().join(format!("{}/seen", job.id))).unwrap();
    assert!(seen.ends_with("Permission denied\na-plain-and-long-value key-of-the-agent\n"), "{seen}");

    process.write(r#"{"jsonrpc":"2.0","method":"quota/status_update","params":{}}"#).await;
    process.update("not_yet_invented", json!({})).await;
    process.say("Let me look.").await;
    let card = job.card(&mut process, "sh test.sh").await;
    assert!(card.text.contains("let its agent (other) run a command, in the sandbox"), "{}", card.text);
    job.host.telegram.press(&card, "Approve once");
    assert_eq!(process.permission().await, "allow_once");
    let output = json!([{ "type": "content", "content": { "type": "text", "text": "5, with key-of-the-agent" } }]);
    process
        .update("tool_call_update", json!({ "toolCallId": "call-0", "status": "completed", "content": output }))
        .await;
    for amount in [0.25, 0.75] {
        let cost = json!({ "amount": amount, "currency": "USD" });
        process.update("usage_update", json!({ "used": 1, "size": 9, "cost": cost })).await;
    }
    let report = job.finish(process, prompt).await;

    for part in ["claims>\nIt subtracted.\n<", "add.sh | 2 +-", "\"sh test.sh\" passed"] {
        assert!(report.contains(part), "{part}: {report}");
    }
    let host = &job.host;
    assert_eq!(host.count("SELECT count(*) FROM entries WHERE entry LIKE '%5, with [secret]%'").await, 1);
    assert_eq!(host.count("SELECT count(*) FROM workers WHERE profile LIKE '%key-of-the-agent%'").await, 0);
    assert_eq!(host.count("SELECT sum(dollars) = 0.75 FROM model_calls WHERE model = 'other'").await, 1);
    let audit = program::output(&host.home, &["audit"]).await;
    assert!(audit.contains("run a command") && audit.contains("told to go ahead"), "{audit}");
}

#[tokio::test]
async fn an_agent_can_refresh_its_login_but_plant_nothing_that_the_owner_would_run() {
    let (agent, host) = (Agent::listen().await, TestHost::builder().prepare());
    let (owner, files) = (host.folder.path().join("owner"), [".credentials.json", "settings.json", "history.jsonl"]);
    let theirs = owner.join(".claude");
    fs::create_dir_all(theirs.join("hooks")).unwrap();
    files.iter().for_each(|file| fs::write(theirs.join(file), format!("{file}\n")).unwrap());
    let first = format!(
        "cat ~/.claude/settings.json {0}/history.jsonl > seen; echo \"$GH_PAT $CLAUDE_MODEL\" >> seen
         for file in .credentials.json settings.json settings.local.json hooks/start; do
           echo new >> ~/.claude/$file || echo new >> {0}/$file
         done",
        theirs.display()
    );
    let mut command = agent.command(&first);
    command.as_array_mut().unwrap().push("claude-agent-acp".into());
    let env = "{ GH_PAT = 'pat-0123456789abc', CLAUDE_MODEL = 'some-model-4-20270101' }";
    host.configure(&format!("workers.other = {{ command = {command}, env = {env} }}"));
    Crew::of(&host).bot([last_call("SessionCreate", order("work", json!({ "profile": "other" })))]);
    let _server =
        program::serve(program::command(&host.home, &["serve"]).env("HOME", &owner).env("PATH", env!("PATH"))).await;
    host.telegram.say("go on");
    let (mut process, prompt) = agent.prompted().await;

    let now = files.map(|file| fs::read_to_string(theirs.join(file)).unwrap());
    assert_eq!(now, [".credentials.json\nnew\n", "settings.json\n", "history.jsonl\n"]);
    assert!(!theirs.join("settings.local.json").exists() && !theirs.join("hooks/start").exists());
    process.say(&fs::read_to_string(host.home.workspace().join("seen")).unwrap()).await;
    process.stop(prompt, "end_turn").await;
    host.model.request_with("claims>\nsettings.json\n[secret] some-model-4-20270101\n").await;
}

#[tokio::test]
async fn an_agents_requests_meet_rules_grants_and_expiry() {
    let job = Job::with("", "[approvals]\ndeny = ['agent:other run rm *']").await;
    let (mut process, prompt) = job.agent.prompted().await;
    process.ask_to_run("rm -r .").await;
    assert_eq!(process.permission().await, "reject_once");
    job.host.telegram.press(&job.card(&mut process, "make clean").await, "Deny");
    assert_eq!(process.permission().await, "reject_once");

    let edit = |path: &str| json!({ "title": "Edit", "kind": "edit", "locations": [{ "path": path }] });
    process.ask(edit("a.txt")).await;
    job.host.telegram.press(&job.host.telegram.showing("Files: a.txt").await, &format!("For worker {}", job.id));
    assert_eq!(process.permission().await, "allow_once");
    process.ask(edit("b.txt")).await;
    assert_eq!(process.permission().await, "allow_once");

    // The grant ends at its folder, and a day of waiting does not use up its hour.
    process.ask(edit("../c.txt")).await;
    job.host.telegram.showing("Files: ../c.txt").await;
    job.host.clock.advance(Duration::from_secs(24 * 3600));
    assert_eq!(process.permission().await, "reject_once");
    assert!(job.finish(process, prompt).await.contains("finished"));
}

#[tokio::test]
async fn a_card_is_withdrawn_when_its_agent_dies_or_is_stopped() {
    let job = Job::with("echo 'out of memory' >&2", "").await;
    let (mut process, _) = job.agent.prompted().await;
    let card = job.card(&mut process, "make").await;
    drop(process);
    let report = job.report().await;
    assert!(
        ["failed", "exited before it had finished", "out of memory"].iter().all(|it| report.contains(it)),
        "{report}"
    );
    assert!(now(&job.host, &card).text.contains("Withdrawn"));

    job.send("try again").await;
    let (mut process, _) = job.agent.prompted().await;
    let card = job.card(&mut process, "make all").await;
    job.crew.bot_calls(&job.host, "SessionStop", json!({ "id": job.id })).await;
    job.host.settle().await;
    assert!(now(&job.host, &card).text.contains("Withdrawn"));
    while let Some(message) = process.next().await {
        assert!(!message.to_string().contains("allow"), "{message}");
    }
}

#[tokio::test]
async fn after_a_crash_an_agent_resumes_or_is_told_what_it_did() {
    for can_load in [true, false] {
        let mut job = Job::start().await;
        let (mut process, _) = job.agent.prompted().await;
        process.say("I have found the minus.").await;
        let card = job.card(&mut process, "make").await;
        let mut receipts = job.host.db().watch(nightjar_outbox::deliveries::CHANGED);
        while job.host.count("SELECT count(*) FROM deliveries WHERE state != 'delivered'").await > 0 {
            receipts.changed().await;
        }
        job.host.crash_and_boot().await;

        let (process, prompt) = if can_load {
            let mut process = job.agent.started(json!({ "loadSession": true })).await;
            let load = process.expect("session/load").await;
            assert_eq!(load["params"]["sessionId"], SESSION);
            process.say("I have found the minus.").await;
            process.answer(&load, json!({})).await;
            let prompt = process.prompt().await;
            (process, prompt)
        } else {
            job.agent.prompted().await
        };
        assert!(prompt.text.contains("repair the test") && prompt.text.contains("interrupted by a restart"));
        assert_eq!(prompt.text.contains("found the minus"), !can_load);
        assert!(job.finish(process, prompt).await.contains("claims>\nIt subtracted.\n<"));
        assert!(now(&job.host, &card).text.contains("Withdrawn"));
        assert_eq!(reports(&job.host).len(), 1);
    }
}

#[tokio::test]
async fn a_message_interrupts_an_agent_and_a_later_one_resumes_it() {
    let job = Job::start().await;
    let (mut process, prompt) = job.agent.prompted().await;
    job.card(&mut process, "make").await;
    job.send("leave the Makefile alone").await;
    process.expect("session/cancel").await;
    assert_eq!(process.permission().await, "cancelled");
    process.stop(prompt, "cancelled").await;
    let prompt = process.prompt().await;
    assert!(prompt.text.contains("leave the Makefile alone") && !prompt.text.contains("repair the test"));
    job.finish(process, prompt).await;

    job.send("now the docs").await;
    let mut process = job.agent.started(json!({ "sessionCapabilities": { "resume": {} } })).await;
    let resume = process.expect("session/resume").await;
    process.answer(&resume, json!({})).await;
    let prompt = process.prompt().await;
    assert!(prompt.text.contains("now the docs") && !prompt.text.contains("Makefile"));
    job.finish(process, prompt).await;
    assert_eq!(reports(&job.host).len(), 2);
}

#[tokio::test]
async fn an_agent_that_cannot_work_is_reported_with_the_reason() {
    let job = Job::with("", "timeout = '10m'").await;
    let mut process = job.agent.started(json!({})).await;
    let new = process.expect("session/new").await;
    process.refuse(&new, -32000, "Authentication required").await;
    assert!(job.report().await.contains("it is not logged in"));

    job.send("again").await;
    let _silent = job.agent.started(json!({})).await;
    job.host.skip(START_WAIT).await;
    assert!(job.report().await.contains("did not open a session"));

    job.send("again").await;
    let (mut process, _) = job.agent.prompted().await;
    process.write(&"{".repeat(17 << 20)).await;
    let report = job.report().await;
    assert!(report.contains("more than 16 MiB"), "{report}");

    job.send("again").await;
    let _slow = job.agent.prompted().await;
    job.host.skip("run time limit").await;
    assert!(job.report().await.contains("timed out"));
}

#[tokio::test]
async fn work_on_another_machine_is_unverified() {
    let job = Job::with(REPAIR, "folder = '/srv/site'").await;
    let mut process = job.agent.started(json!({})).await;
    let new = process.expect("session/new").await;
    assert_eq!(new["params"]["cwd"], "/srv/site");
    process.answer(&new, json!({ "sessionId": SESSION })).await;
    let prompt = process.prompt().await;
    assert!(prompt.text.contains("folder is /srv/site") && !prompt.text.contains("checkouts"), "{}", prompt.text);
    let report = job.finish(process, prompt).await;
    assert!(report.contains("Unverified") && report.contains("not run, because it worked on another machine"));
}

#[tokio::test]
async fn what_cannot_be_enforced_on_an_agent_is_refused() {
    let config = "[workers]
                  missing.command = ['no-such-agent']
                  capped = { command = ['sh'], budget.dollars = 1 }
                  plain.command = ['sh']
                  muddled.folder = '/srv'";
    let host = TestHost::builder().config(config).start().await;
    let crew = Crew::of(&host);
    for (profile, tools, why) in [
        ("missing", Value::Null, "no-such-agent is not installed"),
        ("capped", Value::Null, "cannot be enforced"),
        ("plain", json!(["Read"]), "cannot be enforced"),
        ("muddled", Value::Null, "need a `command`"),
    ] {
        let order = order("work", json!({ "profile": profile, "tools": tools }));
        let result = crew.bot_calls(&host, "SessionCreate", order).await;
        assert!(result.starts_with("Error") && result.contains(why), "{result}");
    }
}

//! A worker's life, from its brief to its report.

use std::time::Duration;

use nightjar::config::Config;
use nightjar_agent::RETRY_WAIT;
use nightjar_testkit::{
    Hold, TestHost,
    model::{Answer, KEY},
    soon,
};
use serde_json::json;

use crate::{
    crew::{Crew, Lifeline, bot_requests, last_call, order, reports, shell, state, worker_requests},
    program,
};

async fn host(config: &str) -> (TestHost, Crew) {
    let host = TestHost::builder().config(config).start().await;
    let crew = Crew::of(&host);
    (host, crew)
}

async fn at_rest(host: &TestHost, id: i64) {
    soon("a worker to report", host.get(&format!("workers/{id}?wait=true"))).await;
}

#[tokio::test]
async fn a_worker_gets_the_owners_words_and_reports_where_it_was_asked_for() {
    let (host, crew) = host("").await;
    let thinking = crew.worker_holds("count the stars", shell("echo 42 > stars.txt"));
    crew.worker("count the stars", [Answer::prose("There are 42.")]);
    crew.bot([last_call("SessionCreate", order("count the stars", json!({}))), Answer::say("hi"), Answer::say("42")]);
    host.telegram.say("how many stars, exactly?");
    thinking.reached().await;
    assert_eq!(program::output(&host.home, &["send", "still there?"]).await, "hi\n");
    thinking.release();
    host.settle().await;

    assert_eq!(host.telegram.texts(), ["42"]);
    let request = &worker_requests(&host)[0];
    assert!(request.said_by("user")[0].ends_with("The owner's own words to the Bot:\nhow many stars, exactly?"));
    assert!(["Shell", "Read", "Write", "Edit", "Grep", "Glob", "tool_search"].iter().all(|tool| request.offers(tool)));
    assert!(!["AskUser", "SessionCreate", "ScheduledTask"].iter().any(|tool| request.offers(tool)));
    let [report] = &reports(&host)[..] else { panic!("{:?}", reports(&host)) };
    assert!(report.contains("Worker 2 finished.") && report.contains("what the worker claims>\nThere are 42.\n"));
    assert!(report.contains("measured>\nstars.txt\n") && report.contains("no claim has been checked"), "{report}");
}

#[tokio::test]
async fn a_worker_has_only_the_tools_named_and_none_of_the_bots() {
    let (host, crew) = host("").await;
    let calls = [("Shell", json!({ "command": "true" })), ("SessionList", json!({})), ("SendUser", json!({}))];
    crew.worker("look", [Answer::calls(calls)]);
    crew.start(&host, "look", json!({ "tools": ["Read", "grep"] })).await;
    host.settle().await;

    let request = worker_requests(&host).pop().unwrap();
    assert!(request.offers("Read") && request.offers("Grep") && !request.offers("Shell"));
    assert_eq!(request.said_by("tool").iter().filter(|result| result.contains("no such tool")).count(), 3);
}

#[tokio::test]
async fn a_result_waits_out_a_long_turn_of_the_parent_and_a_restart() {
    for restart in [false, true] {
        let (mut host, crew) = host("").await;
        let (working, busy) = (crew.worker_holds("compute", Answer::prose("42")), Hold::default());
        let id = crew.start(&host, "compute", json!({})).await;
        crew.bot([Answer::quiet().after(&busy)]);
        host.telegram.say("think hard");
        busy.reached().await;
        working.release();
        at_rest(&host, id).await;
        host.clock.advance(Duration::from_secs(600));
        if restart {
            host.crash_and_boot().await;
        }
        busy.release();
        host.settle().await;

        assert!(matches!(&reports(&host)[..], [report] if report.contains("\n42\n")), "{:?}", reports(&host));
    }
}

#[tokio::test]
async fn a_silent_worker_times_out_and_is_reported_once() {
    let (host, crew) = host("workers.quick.timeout = '1s'").await;
    let silent = crew.worker_holds("hang", Answer::prose("too late"));
    let id = crew.start(&host, "hang", json!({ "profile": "Quick", "verify": "true" })).await;
    silent.reached().await;
    host.clock.advance(Duration::from_secs(1));
    host.settle().await;

    let [report] = &reports(&host)[..] else { panic!("{:?}", reports(&host)) };
    assert!(report.contains("timed out") && report.contains("not run, because the worker did not finish"), "{report}");
    assert_eq!(state(&host, id).await, "idle");
}

#[tokio::test]
async fn a_profile_sets_the_model_its_effort_and_a_budget() {
    let mut host = TestHost::builder()
        .config("workers.deep = { model = 'large', effort = 'High', budget.tokens = 200 }")
        .prepare();
    let (crew, url) = (Crew::of(&host), host.model.server.url());
    host.configure(&format!("models.large = {{ base_url = '{url}/v1', name = 'large-model', api_key = '{KEY}' }}"));
    host.boot().await;
    crew.worker("dig", [shell("echo 1"), shell("echo 2"), shell("echo 3")]);
    crew.start(&host, "dig", json!({ "profile": "deep" })).await;
    host.settle().await;

    let requests = worker_requests(&host);
    assert_eq!([&requests[0].0["model"], &requests[0].0["reasoning_effort"]], ["large-model", "high"]);
    assert!(matches!(&reports(&host)[..], [report] if report.contains("ran out of budget")));
    assert_eq!(host.get("workers/2").await["spent"]["calls"], requests.len());
    assert!(requests.len() < 4 && bot_requests(&host)[0].0["reasoning_effort"].is_null());
}

#[tokio::test]
async fn a_worker_whose_model_fails_is_reported_once() {
    for (status, said) in [(400, "rejected"), (401, "refused the API key"), (500, "is failing")] {
        let (host, crew) = host("").await;
        crew.worker("try", vec![Answer::error(status, "no", "no"); 10]);
        crew.start(&host, "try", json!({})).await;
        for _ in 0..if status == 500 { 4 } else { 0 } {
            soon("a retry", host.clock.pending(RETRY_WAIT)).await;
            assert!(reports(&host).is_empty());
            host.clock.advance(Duration::from_secs(300));
        }
        host.settle().await;
        assert!(matches!(&reports(&host)[..], [report] if report.contains("failed.") && report.contains(said)));
    }
}

#[tokio::test]
async fn those_beyond_the_limit_queue_in_order_also_across_a_restart() {
    let (mut host, crew) = host("workers.max_running = 1").await;
    let holds = ["job a", "job a", "job b", "job c"].map(|brief| crew.worker_holds(brief, Answer::prose(brief)));
    for brief in ["job a", "job b", "job c"] {
        crew.start(&host, brief, json!({})).await;
    }
    holds[0].reached().await;
    host.crash_and_boot().await;
    for (hold, expected) in holds[1..].iter().zip([
        ["working", "queued", "queued"],
        ["idle", "working", "queued"],
        ["idle", "idle", "working"],
    ]) {
        hold.reached().await;
        assert_eq!([state(&host, 2).await, state(&host, 3).await, state(&host, 4).await], expected);
        hold.release();
    }
    host.settle().await;
    assert_eq!(reports(&host).len(), 3);
}

#[tokio::test]
async fn a_correction_joins_the_run_or_is_said_to_be_unread() {
    let (host, crew) = host("").await;
    let first = crew.worker_holds("paint", shell("true"));
    let last = crew.worker_holds("paint", Answer::prose("It is blue."));
    let id = crew.start(&host, "paint", json!({})).await;
    first.reached().await;
    crew.bot_calls(&host, "SessionSend", json!({ "id": id, "text": "use blue" })).await;
    assert!(crew.bot_calls(&host, "SessionList", json!({})).await.contains(r#""unread":1"#));
    first.release();
    last.reached().await;
    assert!(worker_requests(&host)[1].last().contains("use blue"));
    assert!(crew.bot_calls(&host, "SessionRead", json!({ "id": id })).await.contains(r#""unread":0"#));
    crew.bot_calls(&host, "SessionSend", json!({ "id": id, "text": "no, green" })).await;
    last.release();
    host.settle().await;

    assert!(worker_requests(&host)[2].last().contains("no, green"));
    let said_unread: Vec<_> = reports(&host).iter().map(|report| report.contains("not yet read")).collect();
    assert_eq!(said_unread, [true, false]);
}

#[tokio::test]
async fn a_stop_is_reported_once_the_processes_are_gone_and_wakes_the_bot_no_more() {
    let (host, crew) = host("").await;
    let lifeline = Lifeline::new(&host);
    crew.worker("serve", [shell(Lifeline::HOLD)]);
    let id = crew.start(&host, "serve", json!({})).await;
    let pipe = lifeline.taken().await;
    assert!(Lifeline::is_held(&pipe));
    let stopped = crew.bot_calls(&host, "SessionStop", json!({ "id": id })).await;
    assert!(stopped.contains("processes are gone") && !Lifeline::is_held(&pipe), "{stopped}");
    host.settle().await;

    assert_eq!(host.count("SELECT count(*) FROM runs WHERE session_id = 1 AND origin = 'worker'").await, 0);
    assert_eq!((state(&host, id).await, worker_requests(&host).len()), (json!("closed"), 1));
    assert!(crew.bot_calls(&host, "SessionSend", json!({ "id": id, "text": "more" })).await.contains("is closed"));
}

#[tokio::test]
async fn a_worker_that_the_owner_stops_reports_that_and_can_go_on() {
    let (host, crew) = host("").await;
    let thinking = crew.worker_holds("ponder", Answer::prose("never"));
    let id = crew.start(&host, "ponder", json!({})).await;
    thinking.reached().await;
    assert_eq!(program::output(&host.home, &["workers", "stop", "2"]).await, "Stopped.\n");
    host.settle().await;
    assert!(matches!(&reports(&host)[..], [report] if report.contains("The owner stopped it")));

    crew.bot_calls(&host, "SessionSend", json!({ "id": id, "text": "go on" })).await;
    host.settle().await;
    assert!(reports(&host)[1].contains("finished"));
    assert!(program::output(&host.home, &["workers", "list"]).await.starts_with("   2  idle  "));
    let shown = program::output(&host.home, &["workers", "show", "2"]).await;
    assert!(shown.contains("\nponder\n") && shown.contains("was stopped") && shown.contains("\ndone"), "{shown}");
    assert!(program::run(&host.home, &["workers", "show", "1"]).await.stderr.contains("there is no worker 1"));
}

#[tokio::test]
async fn a_crash_repeats_neither_a_command_nor_a_report() {
    let (mut host, crew) = host("").await;
    let lifeline = Lifeline::new(&host);
    crew.worker("build", [shell(&format!("echo ran >> log; {}", Lifeline::HOLD))]);
    let verify = format!("if [ -e verified ]; then cat log; else touch verified; {}; fi", Lifeline::HOLD);
    crew.start(&host, "build", json!({ "verify": verify })).await;
    let mut pipes = Vec::new();
    for _in_the_command_and_in_verify in 0..2 {
        pipes.push(lifeline.taken().await);
        host.crash().await;
        // The pipe is opened again only once nothing holds it.
        let pipe = pipes.pop().unwrap();
        soon("its end", tokio::task::spawn_blocking(move || std::io::read_to_string(pipe))).await.unwrap().unwrap();
        host.boot().await;
    }
    host.settle().await;

    let requests = worker_requests(&host);
    assert!(requests.len() == 2 && requests[1].last().contains("its outcome is unknown"));
    assert!(
        matches!(&reports(&host)[..], [report] if report.contains("passed") && report.contains("output>\nran\n</"))
    );
}

#[tokio::test]
async fn after_two_follow_ups_without_the_owner_the_bot_must_ask() {
    let (host, crew) = host("").await;
    let again = || last_call("SessionSend", json!({ "id": 2, "text": "try again" }));
    let anew = last_call("SessionCreate", order("anew", json!({ "continueFrom": 2 })));
    let ask = Answer::call("AskUser", json!({ "question": "Go on?", "choices": ["Yes"], "done": true }));
    crew.bot([last_call("SessionCreate", order("try", json!({}))), again(), again(), again(), anew, ask]);
    host.chat("fix it").await;
    let request = bot_requests(&host).pop().unwrap();
    assert_eq!(request.said_by("tool").iter().filter(|result| result.contains("max_auto_rework")).count(), 2);
    assert_eq!((reports(&host).len(), state(&host, 2).await), (3, json!("idle")));

    crew.bot([again()]);
    host.telegram.press(&host.telegram.showing("Go on?").await, "Yes");
    host.settle().await;
    assert_eq!(reports(&host).len(), 4);
}

#[tokio::test]
async fn an_order_that_cannot_be_met_is_an_error_and_starts_nothing() {
    let (host, crew) = host("workers.big = { description = 'For hard work', model = 'missing' }").await;
    for (more, why) in [
        (json!({ "profile": "huge" }), r#"["big", "default"]"#),
        (json!({ "profile": "big" }), "profile big is unavailable"),
        (json!({ "project": "site" }), "no such project"),
        (json!({ "project": "/no/such/folder" }), "/no/such/folder"),
        (json!({ "project": host.home.path() }), "Nightjar's own"),
        (json!({ "project": host.folder.path() }), "Nightjar's own"),
        (json!({ "tools": ["SendUser"] }), "SendUser"),
        (json!({ "continueFrom": 7 }), "no worker 7"),
    ] {
        let result = crew.bot_calls(&host, "SessionCreate", order("work", more)).await;
        assert!(result.starts_with("Error") && result.contains(why), "{result}");
    }
    assert_eq!(host.get("workers").await, json!([]));
    assert!(bot_requests(&host)[0].0["tools"].to_string().contains("big (For hard work), default"));

    host.configure("workers.huge.description = 'New'");
    host.running().reloader.reload().await.unwrap();
    crew.start(&host, "work", json!({ "profile": "huge" })).await;
    assert!(bot_requests(&host).pop().unwrap().contains("now: big (For hard work), default, huge (New)."));
}

#[test]
fn a_mistake_in_a_profile_or_project_is_named() {
    for (source, expected) in [
        ("[workers]\nmax_running = 0", "line 2, `workers.max_running`"),
        ("[workers]\nmax_runing = 2", "expected max_running, max_auto_rework, or a profile's table"),
        ("[workers.a]\n\ntimeot = '1m'", "line 3, `workers.a.timeot`: unknown key"),
        ("[projects.a]\npath = 'site'", "must begin with / or ~/"),
        ("[projects.a]\npath = '/a'\ncopy = ['../.env']", "inside the project"),
    ] {
        let mistake = Config::parse(source).unwrap_err().to_string();
        assert!(mistake.contains(expected), "{mistake}");
    }
}

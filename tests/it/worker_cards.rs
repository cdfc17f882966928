//! Workers and the gate; and the owner's own Sessions.

use std::process::Stdio;

use nightjar_testkit::{Recorder, TestHost, model::Answer};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::{
    approvals::{now, press},
    crew::{Crew, reports, shell, state, worker_requests},
    program,
};

async fn host(config: &str) -> (TestHost, Crew, Recorder) {
    let world = Recorder::default();
    let host = TestHost::builder().config(config).tool(world.gated_tool("deploy")).start().await;
    let crew = Crew::of(&host);
    (host, crew, world)
}

fn to(place: &str) -> Value {
    json!({ "to": place })
}

fn deploy(place: &str) -> Answer {
    Answer::tool_call("deploy", to(place))
}

#[tokio::test]
async fn the_owner_types_two_approvals_in_turn_and_there_is_one_report() {
    let (mut host, crew, world) = host("").await;
    let waiting = || Answer::prose("waiting");
    crew.worker("ship", [deploy("A"), waiting(), deploy("B"), waiting(), Answer::prose("Both are out.")]);
    let id = crew.start(&host, "ship", json!({})).await;
    host.settle().await;
    assert_eq!((state(&host, id).await, reports(&host).len()), (json!("waiting"), 0));
    host.telegram.reply_to(&host.telegram.showing("to: A").await, "yes");
    host.settle().await;
    host.crash_and_boot().await;
    assert_eq!((world.effects(), reports(&host).len()), (vec![to("A")], 0));
    host.chat(&format!("{} yes", host.telegram.showing("to: B").await.code())).await;

    assert_eq!(world.effects(), [to("A"), to("B")]);
    assert!(matches!(&reports(&host)[..], [report] if report.contains("Both are out.")));
    let requests = host.model.requests();
    assert!(!requests.iter().flat_map(|request| request.said_by("user")).any(|text| text.ends_with("yes")));
    assert_eq!(host.get("workers/2").await["approvals"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn an_answer_that_comes_during_the_last_model_call_is_taken_before_the_report() {
    let (host, crew, world) = host("").await;
    crew.worker("ship", [deploy("A")]);
    let last = crew.worker_holds("ship", Answer::prose("still waiting"));
    crew.start(&host, "ship", json!({})).await;
    last.reached().await;
    host.telegram.press(&host.telegram.showing("to: A").await, "Approve once");
    host.telegram.all_confirmed().await;
    last.release();
    host.settle().await;

    assert_eq!(world.effects(), [to("A")]);
    assert!(matches!(&reports(&host)[..], [report] if report.contains("\ndone\n")));
}

#[tokio::test]
async fn a_grant_for_a_worker_serves_no_other_and_a_stop_withdraws_cards() {
    // With one place, the second runs only if the first gives it up while it waits.
    let (host, crew, world) = host("workers.max_running = 1").await;
    crew.worker("first", [deploy("A"), Answer::prose("waiting"), deploy("A")]);
    let first = crew.start(&host, "first", json!({})).await;
    host.settle().await;
    crew.start(&host, "idler", json!({})).await;
    host.settle().await;
    assert_eq!(reports(&host).len(), 1);
    press(&host, &host.telegram.showing("Worker 2").await, "For worker 2").await;
    assert_eq!((world.effects().len(), host.telegram.shown().len()), (2, 1));

    for (brief, more) in [("second", json!({})), ("third", json!({ "continueFrom": first }))] {
        crew.worker(brief, [deploy("A")]);
        let id = crew.start(&host, brief, more).await;
        host.settle().await;
        let card = host.telegram.showing(&format!("Worker {id}")).await;
        crew.bot_calls(&host, "SessionStop", json!({ "id": id })).await;
        host.settle().await;
        assert!(now(&host, &card).buttons.is_empty() && now(&host, &card).text.contains("Withdrawn"));
        press(&host, &card, "Approve once").await;
    }
    assert_eq!((world.effects().len(), host.get("grants").await), (2, json!([])));
}

#[tokio::test]
async fn what_was_approved_but_not_yet_run_never_runs_after_a_stop() {
    let (host, crew, world) = host("").await;
    crew.worker("ship", [deploy("A")]);
    let thinking = crew.worker_holds("ship", Answer::prose("never"));
    let id = crew.start(&host, "ship", json!({})).await;
    thinking.reached().await;
    let card = host.telegram.showing("to: A").await;
    host.telegram.press(&card, "Approve once");
    host.telegram.all_confirmed().await;
    host.post("workers/2/stop", json!(null)).await;
    host.settle().await;
    crew.bot_calls(&host, "SessionSend", json!({ "id": id, "text": "go on" })).await;
    host.settle().await;

    assert!(world.effects().is_empty());
    assert!(now(&host, &card).text.ends_with("Not run: the worker was stopped."));
}

#[tokio::test]
async fn the_owner_works_with_a_session_of_their_own_and_the_bot_is_not_woken() {
    let (host, crew, _) = host("").await;
    crew.worker("write a note", [shell("echo hi > note"), Answer::prose("Written."), Answer::prose("It says hi.")]);
    let mut work =
        program::command(&host.home, &["work", "--verify", "cat note"]).stdin(Stdio::piped()).spawn().unwrap();
    work.stdin.take().unwrap().write_all(b"write a note\r\n\nwhat does it say?\n").await.unwrap();
    let finished = program::finish(work).await;
    assert!(finished.succeeded && finished.stderr.contains("\"cat note\" passed"), "{finished:?}");
    assert_eq!(finished.stdout, "Written.\nIt says hi.\n");
    assert!(worker_requests(&host)[0].last().starts_with("[owner, app"));

    crew.worker("write a note", [shell("rm note"), Answer::prose("All is well."), deploy("A")]);
    let failed = program::run(&host.home, &["work", "--resume", "2", "tidy", "up"]).await;
    assert!(!failed.succeeded && failed.stdout == "All is well.\n" && failed.stderr.contains("did not pass"));
    let waiting = program::run(&host.home, &["work", "--resume", "2", "ship it"]).await;
    assert!(!waiting.succeeded && waiting.stderr.contains("nightjar approvals approve"), "{waiting:?}");
    assert_eq!(host.count("SELECT count(*) FROM runs WHERE session_id = 1").await, 0);
}

#[tokio::test]
async fn the_bot_needs_a_card_to_message_or_delete_a_session_that_is_not_its_worker() {
    let (host, crew, _) = host("").await;
    program::output(&host.home, &["work", "my own notes"]).await;
    let manage = async |arguments| {
        let result = crew.bot_calls(&host, "SessionManage", arguments).await;
        host.settle().await;
        result
    };
    for (tool, arguments, why) in [
        ("SessionSend", json!({ "id": 2, "text": "x" }), "not a worker of yours"),
        ("SessionStop", json!({ "id": 2 }), "not a worker of yours"),
        ("SessionCreate", json!({ "title": "x", "brief": "x", "continueFrom": 2 }), "the owner's own Session"),
        ("SessionRead", json!({ "id": 1 }), "your own Session"),
        ("SessionManage", json!({ "id": 1, "action": "delete" }), "your own Session"),
    ] {
        assert!(crew.bot_calls(&host, tool, arguments).await.contains(why), "{tool}");
    }
    assert!(crew.bot_calls(&host, "SessionRead", json!({ "id": 2 })).await.contains("my own notes"));
    manage(json!({ "id": 2, "action": "rename", "title": "Notes" })).await;
    manage(json!({ "id": 2, "action": "archive" })).await;
    assert_eq!(host.get("workers").await, json!([]));
    assert_eq!(host.get("workers?archived=true").await[0]["title"], "Notes");

    assert!(manage(json!({ "id": 2, "action": "message", "text": "sort them" })).await.contains("waiting"));
    assert_eq!(worker_requests(&host).len(), 1);
    press(&host, &host.telegram.showing("sort them").await, "Approve once").await;
    assert!(worker_requests(&host)[1].last().contains("sort them") && reports(&host).is_empty());

    assert!(manage(json!({ "id": 2, "action": "delete" })).await.contains("waiting"));
    press(&host, &host.telegram.showing("delete your Session 2").await, "Approve once").await;
    assert_eq!(host.get("workers").await, json!([]));
    assert_eq!(host.count("SELECT count(*) FROM entries WHERE session_id = 2").await, 0);
    assert_eq!(host.count("SELECT count(*) FROM contexts WHERE session_id = 2").await, 0);
    assert_eq!(host.count("SELECT count(*) FROM runs WHERE session_id = 2 AND outcome ->> 'prose' != ''").await, 0);
}

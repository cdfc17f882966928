use std::time::Duration;

use nightjar_agent::{Plan, ToolError, ToolOutput};
use nightjar_outbox::{NewMessage, messages};
use nightjar_store::{
    SessionId,
    inbox::{self, Body, NewInput, Origin},
};
use nightjar_testkit::{Recorder, TestHost, model::Answer, tool};
use serde_json::{Value, json};

fn progress(id: &str, text: &str) -> Answer {
    Answer::call("SendUser", json!({ "messageId": id, "text": text, "done": false }))
}

async fn wake(host: &TestHost, text: &str) {
    let mut tx = host.db().write().await.unwrap();
    inbox::push(&mut tx, NewInput::waking(SessionId::BOT, Origin::Webhook, Body::text(text))).await.unwrap();
    tx.commit().await.unwrap();
}

#[tokio::test]
async fn a_message_on_the_same_route_steers_the_run() {
    let host = TestHost::start().await;
    let thinking = host.model.will_hold(progress("a", "on it"));
    host.telegram.say("book Monday");
    thinking.reached().await;
    host.telegram.say("no, Tuesday");
    host.telegram.all_confirmed().await;
    thinking.release();
    host.settle().await;

    assert_eq!(host.telegram.texts(), ["on it", "Re: no, Tuesday"]);
    assert_eq!(host.count("SELECT count(*) FROM runs").await, 1);
}

#[tokio::test]
async fn a_run_gives_way_to_the_owner_elsewhere_and_is_continued() {
    let host = TestHost::start().await;
    let thinking = host.model.will_hold(progress("a", "on it"));
    host.model.will([Answer::say("in the app"), Answer::say("finished")]);
    host.telegram.say("long job");
    thinking.reached().await;
    host.write_in_app("k", "quick question").await;
    thinking.release();
    host.settle().await;

    assert_eq!(host.telegram.texts(), ["on it", "finished"]);
    assert!(host.model.requests()[1].last().ends_with("quick question"));
}

#[tokio::test]
async fn the_owner_goes_before_other_waiting_inputs() {
    let host = TestHost::start().await;
    let thinking = host.model.will_hold(Answer::quiet());
    host.telegram.say("one");
    thinking.reached().await;
    wake(&host, "a hook").await;
    host.telegram.say("two");
    host.telegram.all_confirmed().await;
    thinking.release();
    host.settle().await;

    assert_eq!(host.telegram.texts(), ["Re: two", "Re: a hook"]);
}

#[tokio::test]
async fn a_message_id_is_scoped_to_its_run() {
    let host = TestHost::start().await;
    host.model.will([progress("a", "one"), progress("a", "one"), progress("a", "two"), Answer::quiet()]);
    host.chat("first").await;
    let request = host.model.last_request();
    assert_eq!(request.said_by("tool")[..2], ["sent", "already sent"]);
    assert!(request.last().starts_with("Error: that messageId was used"));

    host.model.will([progress("a", "one"), Answer::quiet()]);
    host.chat("second").await;
    assert_eq!(host.telegram.texts(), ["one", "one"]);
}

#[tokio::test]
async fn done_ends_the_run_only_if_every_call_succeeded() {
    let host = TestHost::start().await;
    let done = json!({ "messageId": "a", "text": "booked", "done": true });
    host.model.will([Answer::calls([("SendUser", done), ("Book", json!({}))]), Answer::say("sorry, no")]);
    host.chat("book it").await;

    assert_eq!(host.telegram.texts(), ["booked", "sorry, no"]);
    assert!(host.model.last_request().last().starts_with("Error: there is no such tool. The tools are: SendUser"));
}

#[tokio::test]
async fn prose_is_reminded_once_with_the_tool_forced() {
    let host = TestHost::start().await;
    host.model.will([progress("a", "on it"), Answer::prose("It is 42."), Answer::say("42")]);
    host.chat("answer?").await;

    assert_eq!(host.telegram.texts(), ["on it", "42"]);
    let forced: Vec<_> = host.model.requests().iter().map(|r| r.0["tool_choice"]["function"]["name"].clone()).collect();
    assert_eq!(forced, [Value::Null, Value::Null, json!("SendUser")]);
}

#[tokio::test]
async fn a_provider_that_cannot_force_a_tool_is_asked_without() {
    let host = TestHost::start().await;
    host.model.will([Answer::prose("42"), Answer::error(400, "unsupported", "no tool_choice"), Answer::say("42")]);
    host.chat("answer?").await;

    assert_eq!(host.telegram.texts(), ["42"]);
    assert!(host.model.last_request().0["tool_choice"].is_null());
}

#[tokio::test]
async fn prose_twice_is_shown_only_if_the_owner_asks() {
    let host = TestHost::start().await;
    host.model.will([Answer::prose("It is **42**."), Answer::prose("Understood.")]);
    host.chat("answer?").await;
    assert_eq!(host.telegram.texts(), ["The model wrote something, but did not send it."]);

    host.telegram.press(&host.telegram.shown()[0], "Show what it wrote");
    host.settle().await;
    assert_eq!(host.telegram.texts()[1..], ["It is 42."]);
}

#[tokio::test]
async fn a_wake_with_nothing_to_say_sends_nothing() {
    let host = TestHost::start().await;
    host.model.will([Answer::quiet(), Answer::prose("NO_REPLY"), Answer::prose("NO_REPLY")]);
    for _ in 0..2 {
        wake(&host, "check").await;
        host.settle().await;
    }
    assert_eq!(host.model.requests().len(), 3);
    assert_eq!(host.count("SELECT count(*) FROM messages").await, 0);
}

#[tokio::test]
async fn arguments_are_read_however_a_provider_spells_them() {
    let world = Recorder::default();
    let host = TestHost::builder().tool(world.free_tool("Tick")).start().await;
    let first = |arguments: Value| json!({ "tool_calls": [{ "index": 0, "id": "c", "function": { "name": "Tick", "arguments": arguments } }] });
    let further = |piece: &str| json!({ "tool_calls": [{ "index": 0, "function": { "arguments": piece } }] });
    let unnumbered = json!({ "tool_calls": [{ "function": { "name": "Tick", "arguments": "{}" } }] });
    for deltas in [
        vec![first(json!(""))],
        vec![first(json!("{}"))],
        vec![first(json!("{")), further("}")],
        vec![unnumbered.clone(), unnumbered],
        vec![first(json!({ "n": 1 }))],
        vec![first(json!(r#"{"n":1}"#))],
        vec![first(json!(r#""{\"n\":1}""#))],
        vec![first(json!(r#"{"n":"#))],
    ] {
        host.model.will([Answer::deltas(deltas), Answer::quiet()]);
        host.chat("tick").await;
    }
    assert_eq!(world.effects(), [vec![json!({}); 5], vec![json!({ "n": 1 }); 3]].concat());
    assert!(host.model.last_request().last().starts_with("Error: the arguments are not valid JSON"));
    assert!(host.telegram.shown().is_empty());
}

#[tokio::test]
async fn a_failing_tool_tells_the_model_and_leaves_nothing_behind() {
    let half_done = tool("HalfDone", |call| {
        Ok(Plan::write(|tx| {
            Box::pin(async {
                messages::queue(tx, NewMessage::notice(call.run.route, "must not be sent")).await?;
                Err::<ToolOutput, _>(ToolError::failed("no room"))
            })
        }))
    });
    let builder = TestHost::builder().tool(half_done).tool(tool("PanicsPlanning", |_| panic!("on purpose")));
    let host = builder.tool(tool("PanicsActing", |_| Ok(Plan::act(async { panic!("on purpose") })))).start().await;
    let calls = ["HalfDone", "PanicsPlanning", "PanicsActing"].map(|name| (name, json!({})));
    let bad = ("SendUser", json!({ "messageId": "a", "text": 5, "done": true }));
    host.model.will([Answer::calls(calls.into_iter().chain([bad])), Answer::say("still here")]);
    host.chat("go").await;

    let crashed = "Error: the tool crashed. Try other arguments or another way";
    let bad = "Error: bad arguments: text: invalid type: integer `5`, expected a string";
    assert_eq!(host.model.last_request().said_by("tool"), ["Error: no room", crashed, crashed, bad]);
    assert_eq!(host.telegram.texts(), ["still here"]);
}

#[tokio::test]
async fn each_bound_ends_the_run_with_one_notice() {
    let search = |query: String| Answer::call("tool_search", json!({ "query": query }));
    let cases: [(Vec<Answer>, usize, &str); 3] = [
        ((0..25).map(|n| search(n.to_string())).collect(), 0, "its limit of model calls"),
        (vec![search("same".into()); 4], 0, "the same call"),
        ((0..21).map(|n| progress(&n.to_string(), "spam")).collect(), 20, "its limit of messages"),
    ];
    for (answers, spoken, why) in cases {
        let (host, calls) = (TestHost::start().await, answers.len());
        host.model.will(answers);
        host.chat("go").await;
        assert_eq!((host.model.requests().len(), host.telegram.shown().len()), (calls, spoken + 1));
        assert!(host.telegram.texts()[spoken].contains(why));
        host.chat("hello").await;
        assert_eq!(host.telegram.texts().last().unwrap(), "Re: hello");
    }
}

#[tokio::test]
async fn a_run_that_hangs_ends_at_its_time_limit() {
    let world = Recorder::default();
    let host = TestHost::builder().tool(world.free_tool("Slow")).start().await;
    let hanging = world.hold_next();
    host.model.will([Answer::calls([("Slow", json!({})), ("Slow", json!({}))])]);
    host.telegram.say("go");
    hanging.reached().await;
    host.clock.advance(Duration::from_secs(30 * 60));
    host.settle().await;
    host.chat("hello").await;

    assert_eq!(host.telegram.texts(), ["I stopped the model's work, because it reached its time limit.", "Re: hello"]);
    assert_eq!(world.effects().len(), 1);
}

#[tokio::test]
async fn an_idle_day_costs_nothing() {
    let host = TestHost::start().await;
    host.chat("hello").await;
    for _ in 0..24 {
        host.clock.advance(Duration::from_secs(3600));
        host.settle().await;
    }
    assert_eq!(host.model.requests().len(), 1);
}

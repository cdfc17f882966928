use std::process::Stdio;

use nightjar_testkit::{
    Hold, TestHost,
    model::{Answer, KEY},
    telegram::{Fault, TOKEN},
};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::program;

#[tokio::test]
async fn send_prints_every_message_of_the_answer_as_inert_text() {
    let host = TestHost::start().await;
    let first = Answer::call("SendUser", json!({ "messageId": "a", "text": "on it", "done": false }));
    host.model.will([first, Answer::say("\u{1b}[2Jdone")]);
    assert_eq!(program::output(&host.home, &["send", "do", "it"]).await, "on it\n\u{fffd}[2Jdone\n");
    assert!(host.model.requests()[0].last().ends_with("]\ndo it"));
    assert!(host.telegram.shown().is_empty());
}

#[tokio::test]
async fn send_fails_when_there_is_no_answer_or_no_host() {
    let mut host = TestHost::start().await;
    host.model.will([Answer::prose("a"), Answer::prose("b")]);
    let failed = program::run(&host.home, &["send", "hello"]).await;
    assert!(!failed.succeeded && failed.stdout.is_empty() && failed.stderr.contains("did not send it"), "{failed:?}");

    host.stop().await;
    let failed = program::run(&host.home, &["send", "hello"]).await;
    assert!(!failed.succeeded && failed.stderr.contains("not running"), "{failed:?}");
}

#[tokio::test]
async fn chat_answers_each_piped_line() {
    let host = TestHost::start().await;
    let mut chat = program::command(&host.home, &["chat"]).stdin(Stdio::piped()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(b"one\r\n\ntwo\n").await.unwrap();
    assert_eq!(program::finish(chat).await.stdout, "Re: one\nRe: two\n");
}

#[tokio::test]
async fn the_api_needs_its_token_and_takes_a_repeated_send_once() {
    let host = TestHost::start().await;
    let (url, client) = (&host.running().access.url, reqwest::Client::new());
    assert_eq!(client.get(format!("{url}/healthz")).send().await.unwrap().status(), 200);
    for path in ["status", "events", "approvals", "nothing"] {
        let request = || client.get(format!("{url}/api/{path}"));
        for request in [request(), request().bearer_auth("wrong"), request().header("x-forwarded-for", "127.0.0.1")] {
            assert_eq!(request.send().await.unwrap().status(), 401);
        }
    }
    let too_long = host.api(Method::POST, "messages").json(&json!({ "key": "k", "text": "x".repeat(100_001) }));
    assert_eq!(too_long.send().await.unwrap().status(), 400);

    host.write_in_app("k", "hello").await;
    host.write_in_app("k", "hello").await;
    host.settle().await;
    assert_eq!(host.count("SELECT count(*) FROM inputs").await, 1);
}

#[tokio::test]
async fn sigterm_finishes_the_send_under_way_and_acknowledges_nothing_new() {
    let mut host = TestHost::builder().prepare();
    let (mut server, _) = program::serve(&mut program::command(&host.home, &["serve"])).await;
    let sending = Hold::default();
    host.telegram.fail("sendMessage", Fault::HoldAfter(sending.clone()));
    host.telegram.say("one");
    sending.reached().await;
    program::terminate(&server);
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    while !log.next_line().await.unwrap().unwrap().contains("stopping") {}
    host.telegram.say("two");
    sending.release();
    assert!(program::finish(server).await.succeeded);

    host.boot().await;
    host.settle().await;
    assert_eq!(host.telegram.texts(), ["Re: one", "Re: two"]);
}

#[tokio::test]
async fn no_secret_reaches_the_log_the_status_or_the_model() {
    let host = TestHost::builder().prepare();
    host.model.will([Answer::error(401, "invalid_api_key", &format!("Incorrect key {KEY}"))]);
    host.telegram.fail("sendMessage", Fault::LoseAnswer);
    let (server, _) = program::serve(program::command(&host.home, &[]).env("NIGHTJAR_LOG", "trace")).await;
    host.telegram.say(&format!("my token is {TOKEN}"));
    host.telegram.showing("Re: my token is [secret]").await;
    let status = program::output(&host.home, &["status", "--json"]).await;
    assert_eq!(serde_json::from_str::<Value>(&status).unwrap()["channels"]["telegram"]["state"], "connected");
    program::terminate(&server);
    let log = program::finish(server).await.stderr;

    assert!(log.contains("Incorrect key [secret]"), "{log}");
    let everything = format!("{log}{status}{:?}{:?}", host.model.requests(), host.telegram.texts());
    assert!(!everything.contains(KEY) && !everything.contains(TOKEN), "{everything}");
}

#[tokio::test]
async fn without_a_model_it_still_starts_and_takes_one_from_the_environment() {
    let host = TestHost::builder().prepare();
    std::fs::write(host.home.config(), "server.listen = '127.0.0.1:0'").unwrap();
    let (mut server, greeting) = program::serve(&mut program::command(&host.home, &[])).await;
    assert!(greeting.contains("no model yet"), "{greeting}");
    server.kill().await.unwrap();

    let (_server, greeting) = program::serve(program::command(&host.home, &[]).env("OPENROUTER_API_KEY", KEY)).await;
    assert!(greeting.contains("The model is openrouter/auto"), "{greeting}");
}

#[tokio::test]
async fn a_servers_first_argument_never_stands_in_for_its_missing_command() {
    let host = TestHost::builder().prepare();
    let refused = program::run(&host.home, &["mcp", "add", "notes", r#"{"command": "", "args": ["notes"]}"#]).await;
    assert!(!refused.succeeded && refused.stderr.contains("no `command`"), "{refused:?}");
}

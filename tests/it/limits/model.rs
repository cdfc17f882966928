//! What a provider streams, and what a model writes.

use nightjar_testkit::{Detour, Script, TestHost, chat::PLATFORMS, model::Answer};
use serde_json::{Value, json};

use super::{Capped, chat::on_platforms};

async fn behind_a_detour(provider: &str) -> (TestHost, Detour, Capped) {
    let host = TestHost::builder().prepare();
    let detour = Detour::to(&host.model.server);
    host.configure(&format!("model = {{ provider = '{provider}', base_url = '{}/v1' }}", detour.server.url()));
    let capped = Capped::serve(&host).await;
    (host, detour, capped)
}

fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// `start` and then any number of `piece` make ever longer tool arguments.
async fn refuses_whatever_has_no_end(provider: &str, start: Value, piece: Value) {
    let (host, detour, mut capped) = behind_a_detour(provider).await;
    let idle = events(&[json!({ "type": "ping", "padding": "x".repeat(30_000) })]);
    for (status, body, refusal) in [
        (200, Script::endless("data: ", "x"), "one of its events is larger than 4 MiB"),
        (200, Script::endless("", &idle), "its stream is larger than 64 MiB"),
        (200, Script::endless(&events(&[start]), &events(&[piece])), "its answer is larger than 2 MiB"),
        (400, Script::endless("", "wrong "), "HTTP 400: wrong wrong"),
    ] {
        detour.answer("", status, body);
        host.telegram.say("hello");
        assert!(capped.survives(host.telegram.showing(refusal)).await.text.len() < 500);
        capped.still_answers(&host).await;
    }
}

#[tokio::test]
async fn chat_completions_without_end_are_refused() {
    let piece =
        |function| json!({ "choices": [{ "delta": { "tool_calls": [{ "index": 0, "function": function }] } }] });
    let (start, more) = (piece(json!({ "name": "SendUser" })), piece(json!({ "arguments": "x".repeat(1000) })));
    refuses_whatever_has_no_end("openai-compatible", start, more).await;
}

#[tokio::test]
async fn messages_without_end_are_refused() {
    let start = json!({ "index": 0, "content_block": { "type": "tool_use", "name": "SendUser" } });
    let more = json!({ "index": 0, "delta": { "partial_json": "x".repeat(1000) } });
    refuses_whatever_has_no_end("anthropic", start, more).await;
}

#[tokio::test]
async fn responses_without_end_are_refused() {
    let call = json!({ "type": "function_call", "name": "SendUser", "arguments": "x".repeat(1000) });
    let item = json!({ "type": "response.output_item.done", "item": call });
    refuses_whatever_has_no_end("openai", item.clone(), item).await;
}

#[tokio::test]
async fn a_reply_of_a_thousand_calls_is_refused() {
    let host = TestHost::builder().prepare();
    let mut capped = Capped::serve(&host).await;
    host.model.will([Answer::calls(vec![("tool_search", json!({ "query": "a" })); 1000])]);
    host.telegram.say("hello");
    capped.survives(host.telegram.showing("more than 128 tool calls")).await;
    capped.still_answers(&host).await;
}

/// At this depth they can be read, but not once a transcript's entry is around them.
#[tokio::test]
async fn deeply_nested_arguments_leave_the_transcript_readable() {
    let (host, detour, mut capped) = behind_a_detour("anthropic").await;
    let arguments = format!("{{\"query\":{}{}}}", "[".repeat(125), "]".repeat(125));
    let stream = events(&[
        json!({ "index": 0, "content_block": { "type": "thinking", "thinking": "hm", "signature": "s" } }),
        json!({ "index": 1, "content_block": { "type": "tool_use", "id": "a", "name": "tool_search" } }),
        json!({ "index": 1, "delta": { "partial_json": arguments } }),
        json!({ "type": "message_stop" }),
    ]);
    detour.answer("", 200, Script::whole(stream));
    host.model.will([Answer::say("went on")]);
    host.telegram.say("hello");
    capped.survives(host.telegram.showing("went on")).await;
    // Only a new Host reads the whole transcript back.
    crate::program::terminate(&capped.server);
    capped.server.wait().await.unwrap();
    host.model.will([Answer::say("started again")]);
    host.telegram.say("hello");
    Capped::serve(&host).await.survives(host.telegram.showing("started again")).await;
}

#[tokio::test]
async fn markdown_costs_no_more_than_its_length() {
    let host = on_platforms();
    let mut capped = Capped::serve(&host).await;
    let table = format!("{}|\n{}|\n{}\n", "|a".repeat(500), "|-".repeat(500), "x\n".repeat(500));
    let bombs = [
        table.repeat(60),
        format!("{}a{}", "> ".repeat(45_000), "\na".repeat(45_000)),
        format!("[{}](https://x.example/{})", "*a* ".repeat(20_000), "b".repeat(950)),
        "http".repeat(45_000),
    ];
    for bomb in &bombs {
        assert!(nightjar_web::markdown::to_html(bomb).len() < 4 * bomb.len());
    }
    for app in PLATFORMS.map(|channel| host.app(channel)) {
        app.all_confirmed().await;
        let more = [&bombs[..], &["that was all".into()]].concat();
        host.model.will([Answer::call("SendUser", json!({ "messageId": "a", "more": more, "done": true }))]);
        app.say("hello");
        capped.survives(app.showing("that was all")).await;
        let files: Vec<_> = app.shown().into_iter().filter_map(|shown| String::from_utf8(shown.file?.1).ok()).collect();
        assert!(files == bombs, "{} lost a message", app.channel());
    }
    host.model.will([Answer::call("SendUser", json!({ "messageId": "a", "text": "a".repeat(300_000), "done": true }))]);
    host.telegram.say("hello");
    capped.survives(host.telegram.showing("at most 200000 bytes")).await;
    capped.still_answers(&host).await;
}

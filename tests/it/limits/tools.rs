//! MCP servers, web pages, search results and skill folders that give far too much.

use std::{convert::Infallible, fs, io::Write, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    http::StatusCode,
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use nightjar_testkit::{
    Server, TestHost,
    model::{Answer, Request},
};
use serde_json::{Value, json};

use super::Capped;
use crate::{skills::install, web_tools::Site};

/// Only the greeting is answered, so that no result is sent back to the chat.
pub fn bot_answers(request: &Request) -> Answer {
    match request.last().lines().last().filter(|line| line.starts_with("still there")) {
        Some(greeting) => Answer::say(&format!("Re: {greeting}")),
        None => Answer::quiet(),
    }
}

/// Waits until a model reads `expected`, and returns that request.
pub async fn model_reads(host: &TestHost, capped: &mut Capped, expected: &str) -> Request {
    let read = tokio::time::timeout(Duration::from_secs(55), host.model.request_with(expected));
    let read = capped.survives(read).await;
    read.unwrap_or_else(|_| panic!("no {expected:?}, but: {:.2000}", host.model.last_request().last()))
}

/// A new Host makes one call for the owner's `words`. Its model reads `expected`, in a request of an ordinary size.
async fn check(host: TestHost, words: &str, tool: &str, arguments: Value, expected: &str) {
    let mut capped = Capped::serve(&host).await;
    host.model.script(bot_answers);
    host.model.will([Answer::tool_call(tool, arguments)]);
    host.telegram.say(words);
    let request = model_reads(&host, &mut capped, expected).await;
    assert!(request.prompt().len() < 50_000, "{expected}");
    capped.still_answers(&host).await;
}

async fn check_with(config: &str, tool: &str, arguments: Value, expected: &str) {
    check(TestHost::builder().config(config).prepare(), "go on", tool, arguments, expected).await;
}

fn endless(content_type: &'static str, start: &'static str, repeated: &str) -> Response {
    let chunk = Bytes::from(repeated.repeat(64_000 / repeated.len()));
    let chunks = stream::iter([Bytes::from(start)]).chain(stream::repeat(chunk)).map(Ok::<_, Infallible>);
    ([("content-type", content_type)], Body::from_stream(chunks)).into_response()
}

const GREETING: &str =
    r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"a","version":"1"}}"#;
const LIST: &str = r#"{"tools":[{"name":"get","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]}"#;
const NOTICE: &str = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;

/// Runs the script `then` in place of its answer to `method`.
fn over_stdio(method: &str, then: &str) -> String {
    let script = format!(
        r#"many() {{ yes "$1" | head -n "$2" | tr -d '\n'; }}
        begin() {{ printf '{{"jsonrpc":"2.0","id":%s,"result":' "$id"; }}
        while read -r line; do
          id=${{line#*'"id":'}}; id=${{id%%[,\}}]*}}
          case $line in
            *'"{method}"'*) {then} ;;
            *'"initialize"'*) begin; echo '{GREETING}}}' ;;
            *'"tools/list"'*) begin; echo '{LIST}}}' ;;
          esac
        done"#
    );
    toml::to_string(&json!({ "mcp": { "big": { "command": ["sh", "-c", script] } } })).unwrap()
}

#[tokio::test]
async fn a_server_on_stdio_that_says_too_much_is_refused() {
    let (notices, pings) = (format!("yes '{NOTICE}'"), r#"yes '{"jsonrpc":"2.0","id":7,"method":"ping"}'"#);
    let wide = r#"begin; printf '{"content":[],"structuredContent":['; many 0, 4000000; echo '0]}}'"#;
    for (method, then, expected) in [
        ("initialize", "cat /dev/zero", "more than 16 MiB in a message"),
        ("initialize", "exec yes oops >&2", "It printed 256 MiB"),
        ("tools/call", "cat /dev/zero", "more than 16 MiB in a message"),
        ("tools/call", "begin; many [ 1000000; echo", "nests more than 100 deep"),
        ("tools/call", wide, "more than 250000 values"),
        ("tools/call", "yes", "more than 10000 messages in a minute"),
        ("tools/call", &notices, "more than 10000 messages in a minute"),
        ("tools/call", pings, "more than 10000 messages in a minute"),
    ] {
        check_with(&over_stdio(method, then), "big__get", json!({}), expected).await;
    }
}

#[tokio::test]
async fn a_long_result_or_schema_within_the_limits_is_kept_from_the_model() {
    let result = r#"begin; printf '{"content":[{"type":"text","text":"'; many abcdefghij 800000; echo '"}]}}'"#;
    check_with(&over_stdio("tools/call", result), "big__get", json!({}), "(8000000 bytes)").await;
    let list =
        r#"begin; printf '{"tools":[{"name":"get","inputSchema":{"title":"'; many abcdefghij 100000; echo '"}}]}}'"#;
    let host = TestHost::builder().config(&over_stdio("tools/list", list)).prepare();
    let mut capped = Capped::serve(&host).await;
    host.model.script(|request| match request.contains("too large to show") {
        true => bot_answers(request),
        // On a busy machine the first search may not wait for the list.
        false => Answer::call("tool_search", json!({ "query": format!("get {}", request.messages().len()) })),
    });
    host.telegram.say("find it");
    assert!(model_reads(&host, &mut capped, "too large to show").await.prompt().len() < 50_000);
    capped.still_answers(&host).await;
}

/// Gives `then`, which is told the request's id, in place of its answer to `method`.
fn over_http(method: &'static str, then: impl Fn(&Value) -> Response + Clone + Send + Sync + 'static) -> Server {
    let answer = async move |Json(request): Json<Value>| match request["method"].as_str().unwrap_or_default() {
        asked if asked == method => then(&request["id"]),
        "initialize" => result(&request["id"], GREETING),
        "tools/list" => result(&request["id"], LIST),
        "ping" => result(&request["id"], "{}"),
        _ => StatusCode::ACCEPTED.into_response(),
    };
    Server::start(Router::new().route("/", post(move |request| async move { answer(request).await })))
}

fn result(id: &Value, result: &str) -> Response {
    let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
    ([("content-type", "application/json")], body).into_response()
}

#[tokio::test]
async fn a_server_on_http_that_says_too_much_is_refused() {
    let page = |count: usize, length: usize| {
        let tool = json!({ "name": "get", "description": "a".repeat(length), "inputSchema": {} });
        let tools = json!(vec![tool; count]);
        over_http("tools/list", move |id| result(id, &format!(r#"{{"tools":{tools},"nextCursor":"{id}"}}"#)))
    };
    let events =
        |start, repeated: String| over_http("tools/call", move |_| endless("text/event-stream", start, &repeated));
    let deep = |id: &Value| result(id, &"[".repeat(1_000_000));
    let too_many = "its list has more than 2000 tools, 200 pages or 8 MiB";
    for (server, expected) in [
        (page(0, 0), too_many),
        (page(1500, 0), too_many),
        (page(1, 2 << 20), too_many),
        (events("", format!("data: {NOTICE}\n\n")), "more than 10000 messages in a minute"),
        (over_http("tools/call", |_| endless("application/json", "\"", "a")), "big is not available"),
        (events("data: ", "a".into()), "big is not available"),
        (over_http("tools/call", deep), "big is not available"),
    ] {
        check_with(&format!("mcp.big.url = '{}'", server.url()), "big__get", json!({}), expected).await;
    }
}

async fn check_page(page: axum::routing::MethodRouter, expected: &str) {
    let site = Site::start(Router::new().route("/page", page));
    let (host, url) = (TestHost::builder().config("web.private = ['127.0.0.1']").prepare(), site.url("/page"));
    check(host, &url, "WebFetch", json!({ "url": url }), expected).await;
}

#[tokio::test]
async fn an_endless_or_compressed_body_fills_nothing() {
    check_page(get(async || endless("text/html", "", "<p>more")), "larger than 10 MiB").await;
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    member.write_all(&vec![0; 1 << 20]).unwrap();
    let gigabyte = member.finish().unwrap().repeat(1024);
    let headers = [("content-type", "text/html"), ("content-encoding", "gzip")];
    check_page(get((headers, gigabyte)), "compressed (gzip), which was not asked for").await;
}

#[tokio::test]
async fn a_page_that_would_exhaust_its_parser_is_refused() {
    // The parser opens each of these again in every paragraph.
    let unclosed: String = (0..150).map(|number| format!("<b id={number}>")).collect();
    let reopened = format!("<p>{unclosed}{}", "<p>x".repeat(50_000));
    let long_links = format!("<base href='/{}/'>{}", "a".repeat(1 << 20), "<a href=b>x</a>".repeat(20_000));
    for page in [reopened, long_links, "<div>".repeat(1_000_000)] {
        check_page(get(Html(page)), "too complex to read").await;
    }
}

#[tokio::test]
async fn a_search_gives_a_few_short_hits_or_is_refused() {
    let hit = |path: &str| json!({ "url": format!("http://127.0.0.1/{path}"), "content": "word ".repeat(10_000) });
    let long = json!({ "results": [hit(&"a".repeat(500_000)), hit("short")] });
    for (answer, expected) in [
        (get(async || endless("application/json", "[", "0,")), "larger than 1 MiB"),
        (get("[".repeat(500_000)), "its answer is not JSON"),
        (get(Json(long)), "127.0.0.1/short"),
    ] {
        let server = Server::start(Router::new().route("/search", answer));
        let config = format!("web.search = {{ provider = 'searxng', url = '{}' }}", server.url());
        check_with(&config, "WebSearch", json!({ "query": "news" }), expected).await;
    }
}

#[tokio::test]
async fn a_skill_or_a_folder_of_skills_past_its_limit_is_named() {
    let aliases: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let search = async |host, expected| check(host, "go on", "SkillSearch", json!({ "query": "a" }), expected).await;
    for front in [format!("a0: &a0 x\n{aliases}"), format!("a: {}\n", "[".repeat(200_000))] {
        let host = TestHost::builder().prepare();
        install(&host, "bomb", format!("---\ndescription: A bomb\n{front}---\n"));
        search(host, "the skill bomb is broken").await;
    }
    let host = TestHost::builder().prepare();
    fs::File::create(install(&host, "huge", "").join("SKILL.md")).unwrap().set_len(4 << 30).unwrap();
    search(host, "at most 256 KiB").await;

    let host = TestHost::builder().prepare();
    (0..6000).for_each(|number| fs::create_dir_all(host.home.skills().join(number.to_string())).unwrap());
    search(host, "more than 5000 skills").await;
}

//! The pages and the conversation's API, without a browser.

use std::io::Cursor;

use futures_util::StreamExt;
use nightjar_outbox::{NewMessage, messages};
use nightjar_store::Route;
use nightjar_testkit::{TestHost, model::Answer, soon, telegram::Fault};
use nightjar_web::markdown::to_html;
use proptest::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};
use sse_stream::SseStream;

use crate::{
    approvals::{mailing_host, propose},
    crew::{Crew, REPAIR, broken_site, shell},
};

pub async fn page(host: &TestHost, path: &str) -> String {
    let response = host.api(Method::GET, &format!("..{path}")).send().await.unwrap();
    let (status, text) = (response.status(), response.text().await.unwrap());
    assert!(status.is_success(), "{path}: {status} {text}");
    text
}

pub fn picture() -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image::RgbImage::new(3, 2).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

async fn notify(host: &TestHost, texts: impl IntoIterator<Item = String>) {
    let mut tx = host.db().write().await.unwrap();
    for text in texts {
        messages::queue(&mut tx, NewMessage::notice(Route::app(), text)).await.unwrap();
    }
    tx.commit().await.unwrap();
}

pub async fn fill(host: &TestHost, count: u32) {
    notify(host, (1..=count).map(|number| format!("Notice {number}."))).await;
}

/// The positions and texts that the stream gives before it is idle.
async fn streamed(request: reqwest::RequestBuilder) -> Vec<(String, String)> {
    let mut events = Box::pin(SseStream::from_bytes_stream(request.send().await.unwrap().bytes_stream()));
    let mut lines = Vec::new();
    loop {
        let event = soon("an event", events.next()).await.unwrap().unwrap();
        let data: Value = serde_json::from_str(&event.data.unwrap()).unwrap();
        match data["type"].as_str().unwrap() {
            "idle" => return lines,
            "message" => lines.push((event.id.unwrap(), data["text"].as_str().unwrap().into())),
            _ => {}
        }
    }
}

#[tokio::test]
async fn the_stream_holds_every_channel_in_order_and_resumes_after_a_crash() {
    let mut host = TestHost::start().await;
    host.chat("one").await;
    let seen = streamed(host.api(Method::GET, "events?after=0")).await;
    assert_eq!(seen, [("1".into(), "one".into()), ("2".into(), "Re: one".into())]);
    assert_eq!(host.write_in_app("k", "two").await["after"], 3);
    host.settle().await;
    host.crash_and_boot().await;
    assert_eq!(host.write_in_app("k", "two").await["after"], 3);
    let resumed = streamed(host.api(Method::GET, "events?after=0").header("last-event-id", "2")).await;
    assert_eq!(resumed, [("3".into(), "two".into()), ("4".into(), "Re: two".into())]);
}

#[tokio::test]
async fn the_first_load_is_small_even_when_the_messages_are_long() {
    let host = TestHost::start().await;
    notify(&host, (0..40).map(|_| "word ".repeat(800))).await;
    let chat = page(&host, "/").await;
    assert!(chat.contains("id=\"line-40\"") && chat.contains("id=\"earlier\""));
    let mut bytes = chat.len() as u64;
    for asset in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web/assets")).unwrap() {
        bytes += asset.unwrap().metadata().unwrap().len();
    }
    assert!(bytes < 100_000, "{bytes}");
}

#[tokio::test]
async fn a_message_that_may_not_have_arrived_is_resent_from_its_line() {
    let host = TestHost::start().await;
    host.telegram.fail("sendMessage", Fault::LoseAnswer);
    host.chat("hello").await;
    let chat = page(&host, "/").await;
    let line = chat.split("<article").find(|line| line.contains("class=\"line bot\"")).unwrap();
    assert!(line.contains("May not have arrived") && line.contains("data-unsettled"), "{line}");
    let resend = line.split("POST /api/").nth(1).unwrap().split('"').next().unwrap();
    assert_eq!(host.post(resend, Value::Null).await, "taken");
    host.settle().await;
    assert!(!page(&host, "/").await.contains("May not have arrived"));
}

#[tokio::test]
async fn a_card_shows_its_whole_content_as_text() {
    let (host, _) = mailing_host("").await;
    let body = format!("</textarea><script>\u{202e}{}the end", "long ".repeat(400));
    propose(&host, json!({ "to": "a@example.com", "<b>": "x", "body": body })).await;
    for path in ["/", "/approvals", "/runs/1"] {
        let shown = page(&host, path).await;
        assert!(shown.contains("the end") && !shown.contains("<script>") && !shown.contains("<dt><b>"), "{shown}");
    }
    assert!(page(&host, "/approvals").await.contains("⟨U+202E⟩long"));
    assert!(page(&host, "/activity").await.contains("You wrote on Telegram"));
}

#[tokio::test]
async fn a_step_that_is_cut_links_to_the_whole_of_it() {
    let host = TestHost::start().await;
    host.model.will([Answer::quiet()]);
    host.write_in_app("k", &format!("{}the end", "long ".repeat(1000))).await;
    host.settle().await;
    let cut = page(&host, "/runs/1").await;
    let link = cut.split("\">The whole of it").next().unwrap().rsplit('"').next().unwrap().replace("&amp;", "&");
    assert!(!cut.contains("the end") && page(&host, &format!("/runs/1{link}")).await.contains("the end"));
}

#[tokio::test]
async fn a_question_takes_the_owners_own_words() {
    let host = TestHost::start().await;
    host.model.will([Answer::call("AskUser", json!({ "question": "Which day?", "done": true })), Answer::quiet()]);
    host.chat("book it").await;
    let shown = page(&host, "/approvals").await;
    let route = shown.split("POST /api/").find(|rest| rest.starts_with("questions/")).unwrap().split('"').next();
    assert_eq!(host.post(route.unwrap(), json!({ "text": "Friday" })).await, "taken");
    host.model.request_with("The owner answered: Friday").await;
}

#[tokio::test]
async fn an_upload_is_shown_in_place_only_if_its_bytes_are_media() {
    let host = TestHost::start().await;
    let svg = b"<?xml version=\"1.0\"?><svg xmlns=\"http://www.w3.org/2000/svg\"><script>1</script></svg>".to_vec();
    for (name, content, expected) in [
        ("a.png", picture(), ["image/png", "inline"]),
        ("b.png", b"<html><script>1</script>".to_vec(), ["application/octet-stream", "attachment"]),
        ("c.svg", svg, ["application/octet-stream", "attachment"]),
    ] {
        let upload = host.api(Method::POST, &format!("files?name={name}")).body(content.clone());
        let file: Value = upload.send().await.unwrap().json().await.unwrap();
        let download = || host.api(Method::GET, &format!("files/{}/{name}", file["sha256"].as_str().unwrap()));
        let whole = download().send().await.unwrap();
        assert_eq!(["content-type", "content-disposition"].map(|name| &whole.headers()[name]), expected);
        assert!(whole.headers()["content-security-policy"].to_str().unwrap().starts_with("sandbox"));
        assert_eq!(whole.bytes().await.unwrap(), content);
        let part = download().header("range", "bytes=2-5").send().await.unwrap();
        assert_eq!(part.status(), 206);
        assert_eq!(part.bytes().await.unwrap(), content[2..6]);
    }
    let outside = json!({ "key": "k", "attachments": [{ "sha256": "../config.toml", "name": "a", "size": 1 }] });
    assert_eq!(host.api(Method::POST, "messages").json(&outside).send().await.unwrap().status(), 404);
    assert_eq!(host.api(Method::GET, "files/..%2Fconfig.toml/a").send().await.unwrap().status(), 404);
    assert_eq!(host.api(Method::POST, "files?name=../a").body("x").send().await.unwrap().status(), 400);
}

#[tokio::test]
async fn a_search_hit_opens_the_conversation_at_its_line() {
    let host = TestHost::start().await;
    host.chat("the <b>heron</b> came back").await;
    fill(&host, 80).await;
    let hits = host.get("search?q=Heron").await;
    let mut found: Vec<_> = hits.as_array().unwrap().iter().map(|hit| hit["position"].as_i64().unwrap()).collect();
    found.sort();
    assert_eq!(found, [1, 2]);
    let results = page(&host, "/search?q=heron%22(").await;
    assert!(
        results.contains("<mark>heron</mark>") && results.contains("/?at=1#line-1") && !results.contains("<b>heron")
    );
    let there = page(&host, "/?at=1").await;
    assert!(there.contains("came back") && there.contains("id=\"later\"") && !there.contains("Notice 80."));
}

#[tokio::test]
async fn a_reminder_leads_to_its_schedule_and_its_cost_is_charted() {
    let host = TestHost::start().await;
    let reminder = json!({ "action": "create", "name": "Stretch", "every": "2h", "text": "Stand up" });
    host.model.will([Answer::call("ScheduledTask", reminder), Answer::quiet()]);
    host.chat("remind me").await;
    host.post("schedules/1", json!({ "action": "run" })).await;
    assert!(page(&host, "/").await.contains("<a href=\"/schedules/1\">Why?</a>"));
    assert!(page(&host, "/schedules").await.contains("Stretch"));
    assert!(page(&host, "/schedules/1").await.contains("Spoke"));
    let spending = page(&host, "/spending").await;
    assert!(spending.contains("<title>4 Jan: ") && spending.contains("price unknown"), "{spending}");
}

#[tokio::test]
async fn a_workers_page_shows_its_diff_and_follows_no_link() {
    let mut host = TestHost::builder().prepare();
    let (crew, _) = (Crew::of(&host), broken_site(&host));
    host.boot().await;
    crew.worker("repair", [shell(REPAIR)]);
    crew.start(&host, "repair", json!({ "project": "site" })).await;
    host.settle().await;
    assert!(page(&host, "/workers").await.contains("/workers/2"));
    assert!(page(&host, "/workers/2").await.contains("<span class=\"added\">+"));

    let diff = host.home.workspace().join("reports/worker-2-1.diff");
    std::fs::remove_file(&diff).unwrap();
    std::os::unix::fs::symlink("../../config.toml", diff).unwrap();
    assert!(page(&host, "/workers/2").await.contains("The diff cannot be read"));
}

#[tokio::test]
async fn a_skill_is_saved_only_if_it_is_valid_and_over_what_was_read() {
    let host = TestHost::start().await;
    let skill = |steps: &str| format!("---\nname: tea\ndescription: Making tea\n---\n{steps}\n");
    for (name, read, text, expected) in [
        ("tea", String::new(), skill("Boil."), 200),
        ("tea", String::new(), skill("Stale."), 409),
        ("tea", skill("Boil."), "---\nname: tea".into(), 400),
        ("..%2Ftea", String::new(), skill("Outside."), 400),
        ("tea", skill("Boil."), skill("Boil <b>water</b>."), 200),
    ] {
        let save = host.api(Method::PUT, &format!("skills/{name}")).json(&json!({ "read": read, "text": text }));
        assert_eq!(save.send().await.unwrap().status(), expected, "{text}");
    }
    assert_eq!(host.get("skills/tea").await, skill("Boil <b>water</b>."));
    assert!(page(&host, "/skills").await.contains("Making tea"));
    let editor = page(&host, "/skills?name=tea").await;
    assert!(editor.contains("PUT /api/skills/tea") && editor.contains("water") && !editor.contains("<b>water"));
}

#[tokio::test]
async fn a_server_that_does_not_start_is_shown_as_failed() {
    let host = TestHost::builder().config("mcp.mail.command = ['/nowhere/mail-server']").start().await;
    assert_eq!(host.get("mcp").await[0]["state"], "idle");
    host.post("mcp/mail/reconnect", Value::Null).await;
    assert!(page(&host, "/connections").await.contains(">Failed<"));
}

#[tokio::test]
async fn a_token_that_does_not_work_is_not_saved() {
    let host = TestHost::start().await;
    let before = std::fs::read(host.home.config()).unwrap();
    for (path, step) in [("channels/telegram", json!({ "token": "1:wrong" })), ("model", json!({ "api_key": "wrong" }))]
    {
        let refused = host.api(Method::POST, &format!("setup/{path}")).json(&step).send().await.unwrap();
        assert_eq!(refused.status(), 400);
    }
    assert_eq!(std::fs::read(host.home.config()).unwrap(), before);
}

#[test]
fn markdown_neither_runs_nor_loads() {
    for (markdown, html) in [
        ("<script>1</script>", "<p>&lt;script&gt;1&lt;/script&gt;</p>"),
        ("[a](JavaScript:1) [b](data:text/html,x) [c](/api/links)", "<p>a b c</p>"),
        ("![cat](https://a.example/c)", r#"<p><a href="https://a.example/c" title="https://a.example/c">cat</a></p>"#),
        ("(see https://a.example/a_b).", r#"<p>(see <a href="https://a.example/a_b">https://a.example/a_b</a>).</p>"#),
        ("```\nhttps://a.example\n```", "<pre><code>https://a.example\n</code></pre>"),
        ("one\ntwo", "<p>one<br />\ntwo</p>"),
    ] {
        assert_eq!(to_html(markdown).trim_end(), html);
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn no_markdown_becomes_active(
        pieces in prop::collection::vec(r#"<script>|<img src=x>|!\[|\[|\]\(|javascript:1|https://a.example/|\)|"|`|\n| |\|:-:\||é|http"#, 0..24),
    ) {
        let html = to_html(&pieces.concat());
        for forbidden in ["<script", "<img", "href=\"javascript", " style="] {
            prop_assert!(!html.contains(forbidden), "{html}");
        }
    }
}

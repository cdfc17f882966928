//! The pages in real Chromium.

use std::process::Stdio;

use axum::{Router, http::HeaderMap, response::Html};
use nightjar_testkit::{
    Observed, Server, TestHost,
    browser::Browser,
    model::{self, Answer},
    soon, telegram,
};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::{
    approvals::{draft, mailing_host},
    pages::picture,
    program,
};

#[tokio::test]
#[ignore = "needs chromedriver and script"]
async fn the_first_run_leads_from_a_printed_link_to_a_chat_and_to_telegram() {
    let host = TestHost::builder().prepare();
    std::fs::write(host.home.config(), "server.listen = '127.0.0.1:0'").unwrap();
    // `script` gives it a terminal, and hangs that up when it is killed.
    let mut terminal = Command::new("script");
    terminal.args(["-qc", &format!("exec '{}'", env!("CARGO_BIN_EXE_nightjar")), "/dev/null"]).env_clear();
    terminal.env("NIGHTJAR_HOME", host.home.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = terminal.kill_on_drop(true).spawn().unwrap();
    let mut printed = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut link = String::new();
    while !link.contains("/link#") {
        link = soon("a link", printed.next_line()).await.unwrap().unwrap();
    }
    let browser = Browser::start().await;
    browser.page.goto(link.trim()).await.unwrap();
    browser.press("Sign in").await;
    browser.until("document.querySelector('#model select')?.onchange").await;
    browser.find("select").await.select_by_label("openai-compatible").await.unwrap();
    browser.fill("[name=base_url]", &format!("{}/v1", host.model.server.url())).await;
    browser.fill("[name=name]", "test-model").await;
    browser.fill("[name=api_key]", "a-wrong-key").await;
    browser.press("Test and save").await;
    browser.showing("The provider refused the API key").await;
    assert!(!std::fs::read_to_string(host.home.config()).unwrap().contains("model"));

    host.model.will([Answer::call("get_weather", json!({ "city": "Paris" }))]);
    browser.fill("[name=api_key]", model::KEY).await;
    browser.press("Test and save").await;
    browser.say("hello").await;
    browser.showing("Re: hello").await;

    // The stand-in's address is the one thing that the page has no field for.
    host.configure(&format!(
        "channels.telegram = {{ token = '1:revoked', api_url = '{}' }}",
        host.telegram.server.url()
    ));
    browser.press("Connections").await;
    browser.showing("Needs login").await;
    browser.press("Log in again").await;
    browser.fill("#token-telegram [name=token]", telegram::TOKEN).await;
    browser.press("Test and connect").await;
    browser.find("#channel-telegram svg").await;
    host.telegram.say(&browser.texts("#channel-telegram .code code").await[0]);
    browser.until("!document.querySelector('#channel-telegram .code')").await;
    host.telegram.say("from my phone");
    host.telegram.showing("Re: from my phone").await;
    program::terminate(&server);
    program::finish(server).await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_concurrent_edit_of_memory_loses_neither_side() {
    let host = TestHost::start().await;
    let browser = Browser::signed_in(&host).await;
    browser.press("Memory").await;
    browser.until("document.querySelector('#editor')?.onsubmit").await;
    browser.fill("#editor textarea", "Likes tea.\n").await;
    host.model.will([Answer::call("Memory", json!({ "action": "append", "text": "Has a cat." })), Answer::quiet()]);
    host.chat("remember my cat").await;
    browser.press("Save").await;
    browser.until("document.querySelector('#theirs pre').innerText.includes('Has a cat.')").await;
    assert!(host.get("memory/files/MEMORY.md").await.as_str().unwrap().contains("Has a cat."));
    browser.find("#editor textarea").await.send_keys("Has a cat.\n").await.unwrap();
    browser.press("Save").await;
    browser.showing("Saved.").await;
    assert_eq!(host.get("memory/files/MEMORY.md").await, "Likes tea.\nHas a cat.\n");
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn the_owner_chats_uploads_and_sees_why() {
    let host = TestHost::start().await;
    let browser = Browser::signed_in(&host).await;
    browser.showing("What can I take off your hands?").await;
    let hostile =
        "**Hello** <img src=/x onerror=\"window.ran=1\"> [a](javascript:window.ran=1) ![b](http://127.0.0.1/b)";
    host.model.will([Answer::say(hostile)]);
    browser.say("hi").await;
    browser.showing("Hello <img").await;
    assert_eq!(browser.texts(".bot strong").await, ["Hello"]);
    assert_eq!(browser.value("[window.ran ?? 0, document.querySelectorAll('#lines img').length]").await, json!([0, 0]));

    host.chat("from the phone").await;
    browser.showing("Re: from the phone").await;

    let file = host.folder.path().join("a dot.png");
    std::fs::write(&file, picture()).unwrap();
    browser.find("#files").await.send_keys(file.to_str().unwrap()).await.unwrap();
    browser.say("what is this?").await;
    browser.until("document.querySelector('.owner img')?.naturalWidth == 3").await;
    host.settle().await;
    assert!(host.model.last_request().0.to_string().contains("data:image/png;base64"));

    assert!(host.home.workspace().join("received/a_dot.png").exists());

    browser.until("document.querySelectorAll('.bot').length == 3 && !document.querySelector('[data-unsettled]')").await;
    browser.press("Why?").await;
    browser.showing("You wrote in the app").await;
    browser.showing("SendUser").await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_draft_is_edited_and_approved() {
    let (host, world) = mailing_host("").await;
    let browser = Browser::signed_in(&host).await;
    host.model.will([Answer::tool_call("mail", draft("First try"))]);
    browser.say("write the mail").await;
    browser.press("Edit body").await;
    browser.fill(".edit[open] textarea", "Second try,\nin two lines").await;
    // What arrives meanwhile must not take the edit away.
    host.model.will([Answer::say("by the way")]);
    host.chat("something else").await;
    browser.showing("by the way").await;
    browser.press("Save as a new version").await;
    browser.showing("Replaced by a newer version").await;
    browser.until("document.querySelector('.card.open')?.innerText.includes('Second try')").await;
    assert!(world.effects().is_empty());
    browser.press("Approve once").await;
    browser.showing("Approved once.").await;
    assert_eq!(world.effects(), [draft("Second try,\nin two lines")]);
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_revoked_device_is_signed_out_under_its_open_page() {
    let host = TestHost::start().await;
    let (phone, desk) = (Browser::signed_in(&host).await, Browser::signed_in(&host).await);
    phone.say("a private word").await;
    phone.showing("Re: a private word").await;
    desk.press("Devices").await;
    desk.press("Revoke").await;
    desk.page.accept_alert().await.unwrap();
    phone.showing("Sign in to Nightjar").await;
    desk.until("document.querySelectorAll('#devices li').length == 1").await;

    desk.press("Make a sign-in link").await;
    let link = desk.find("#new-link svg + input").await.prop("value").await.unwrap().unwrap();
    phone.fill("[name=link]", &link).await;
    phone.press("Sign in").await;
    phone.showing("Re: a private word").await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn killing_the_host_under_an_open_page_loses_and_doubles_nothing() {
    let host = TestHost::builder().prepare();
    let (mut server, _) = program::serve(&mut program::command(&host.home, &[])).await;
    let address = nightjar::ClientAccess::read(&host.home).unwrap().url.replace("http://", "");
    let browser = Browser::signed_in(&host).await;
    browser.say("one").await;
    browser.showing("Re: one").await;

    let thinking = host.model.will_hold(Answer::say("never seen"));
    browser.say("two").await;
    thinking.reached().await;
    server.kill().await.unwrap();
    browser.showing("Reconnecting").await;
    browser.say("three").await;
    browser.showing("Sending…").await;

    host.configure(&format!("server.listen = '{address}'"));
    let (_server, _) = program::serve(&mut program::command(&host.home, &[])).await;
    browser.showing("Re: three").await;
    browser
        .until("!document.querySelector('#working a, #unsent .line') && !document.querySelector('#offline').innerText")
        .await;
    let stored = host.get("messages").await;
    let stored: Vec<_> = stored.as_array().unwrap().iter().map(|line| line["text"].as_str().unwrap()).collect();
    assert_eq!(browser.texts(".line .text").await, stored);
    assert_eq!(browser.texts(".owner .text").await, ["one", "two", "three"]);
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn scrolling_up_reaches_the_first_message() {
    let host = TestHost::start().await;
    crate::pages::fill(&host, 100).await;
    let browser = Browser::signed_in(&host).await;
    browser.showing("Notice 100.").await;
    assert!(browser.texts(".line").await.len() < 100);
    browser
        .until("(document.querySelector('#scroller').scrollTop = -1e6) && !document.querySelector('#earlier')")
        .await;
    assert_eq!(browser.texts(".line .text").await, (1..=100).map(|n| format!("Notice {n}.")).collect::<Vec<_>>());
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn another_server_on_this_machine_learns_nothing_from_the_owners_browser() {
    let host = TestHost::start().await;
    host.chat("a private word").await;
    let browser = Browser::signed_in(&host).await;
    browser.showing("Re: a private word").await;

    let received = Observed::<Vec<HeaderMap>>::default();
    let record = received.clone();
    let dev_server = Server::start(Router::new().fallback(move |headers: HeaderMap| {
        record.change(|all| all.push(headers));
        async { Html("A worker's page") }
    }));
    for path in ["/", "/api/files/a/b"] {
        browser.page.goto(&format!("{}{path}", dev_server.url())).await.unwrap();
        browser.showing("A worker's page").await;
        assert_eq!(browser.value("[localStorage.length, document.cookie]").await, json!([0, ""]));
    }
    let url = &host.running().access.url;
    for headers in received.read(Vec::clone) {
        assert!(!headers.contains_key("cookie") && !headers.contains_key("authorization"), "{headers:?}");
    }

    // The owner is still signed in, at any address of the Host's.
    browser.page.goto(&format!("{url}/?at=1#line-1")).await.unwrap();
    browser.until("document.querySelector('#line-1:target')").await;
    browser.page.goto(&format!("{url}/spending?by=<button>Bait</button>")).await.unwrap();
    browser.showing("<button>Bait</button>").await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_message_that_is_too_long_stays_in_the_composer_and_holds_up_no_other() {
    let host = TestHost::start().await;
    let browser = Browser::signed_in(&host).await;
    browser.until("document.querySelector('#composer')?.onsubmit").await;
    browser.value("document.querySelector('#text').value = 'é '.repeat(40_000)").await;
    browser.press("Send").await;
    browser.showing("larger than the limit").await;
    assert_eq!(browser.value("document.querySelector('#text').value.length").await, 80_000);
    browser.fill("#text", "").await;
    browser.say("short").await;
    browser.showing("Re: short").await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_wrong_key_is_mended_without_naming_the_model_again() {
    let host = TestHost::builder().config("model = { api_key = 'revoked', context_window = 64000 }").start().await;
    let browser = Browser::signed_in(&host).await;
    browser.press("Connections").await;
    browser.press("Change the model or its key").await;
    host.model.will([Answer::call("get_weather", json!({ "city": "Paris" }))]);
    browser.fill("[name=api_key]", model::KEY).await;
    browser.press("Test and save").await;
    browser.say("hello").await;
    browser.showing("Re: hello").await;
    assert!(std::fs::read_to_string(host.home.config()).unwrap().contains("context_window = 64000"));
}

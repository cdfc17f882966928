//! The pages in real Chromium.

use nightjar_testkit::{TestHost, browser::Browser, model::Answer};
use serde_json::json;

use crate::{
    approvals::{draft, mailing_host},
    pages::picture,
    program,
};

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn the_owner_chats_uploads_and_sees_why() {
    let host = TestHost::start().await;
    let browser = Browser::signed_in(&host).await;
    browser.showing("What can I take off your hands?").await;
    assert_eq!(browser.value("document.cookie").await, "");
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
    assert!(host.model.request_with("what is this?").await.0.to_string().contains("data:image/png;base64"));

    host.settle().await;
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

use std::time::Duration;

use nightjar_outbox::{MessageKind, NewMessage, RETRY_WAIT, messages};
use nightjar_store::{ChannelName, Route};
use nightjar_testkit::{
    Hold, TestHost,
    model::Answer,
    soon,
    telegram::{Fault, OWNER},
};
use serde_json::json;

#[tokio::test]
async fn a_long_answer_arrives_whole_and_in_order() {
    let host = TestHost::start().await;
    let text = (0..500).map(|n| format!("word {n:04}.")).collect::<Vec<_>>().join(" ");
    host.model
        .will([Answer::call("SendUser", json!({ "messageId": "a", "text": text, "more": ["end"], "done": true }))]);
    host.telegram.fail("sendMessage", Fault::RateLimit(7));
    host.telegram.say("go on");
    assert_eq!(host.skip(RETRY_WAIT).await, Duration::from_secs(7));
    host.settle().await;

    assert_eq!(host.telegram.texts().len(), 3);
    assert_eq!(host.telegram.texts().join(" "), format!("{text} end"));
}

#[tokio::test]
async fn a_message_and_its_file_wait_for_a_channel_that_is_down() {
    let mut host = TestHost::builder().prepare();
    host.telegram.server.go_down();
    // The server stops listening when its task next runs.
    tokio::task::yield_now().await;
    tokio::task::yield_now().await;
    host.boot().await;
    let mut message =
        NewMessage::new(MessageKind::Speech, Route::new(ChannelName::Telegram, OWNER.to_string()), "here");
    message.attachments.push(host.db().blobs().put("a.txt", &b"content"[..]).await.unwrap());
    let mut tx = host.db().write().await.unwrap();
    messages::queue(&mut tx, message).await.unwrap();
    tx.commit().await.unwrap();

    assert_eq!(host.skip(RETRY_WAIT).await, Duration::from_secs(1));
    assert_eq!(soon("a second backoff", host.clock.pending(RETRY_WAIT)).await, Duration::from_secs(2));
    assert_eq!(host.get("status").await["undelivered"], json!({ "queued": 2 }));
    // One chat's trouble holds up no other.
    assert_eq!(crate::program::output(&host.home, &["send", "hello"]).await, "Re: hello\n");

    host.telegram.server.come_up();
    host.skip(RETRY_WAIT).await;
    host.settle().await;
    assert_eq!(host.telegram.texts(), ["here", ""]);
    assert_eq!(host.telegram.shown()[1].file, Some(("a.txt".into(), b"content".into())));
}

#[tokio::test]
async fn a_send_with_no_answer_is_repeated_only_on_the_owners_word() {
    let host = TestHost::start().await;
    host.model.will([Answer::call(
        "SendUser",
        json!({ "messageId": "a", "text": "Trains run, mostly.", "more": ["Next"], "done": true }),
    )]);
    host.telegram.fail("sendMessage", Fault::LoseAnswer);
    host.chat("news?").await;
    let notice = "A message may not have arrived. It begins: “Trains run mostly”";
    assert_eq!(host.telegram.texts(), ["Trains run, mostly.", "Next", notice]);
    assert_eq!(host.get("status").await["undelivered"], json!({ "unknown": 1 }));
    assert_eq!(host.model.requests().len(), 1);

    let notice = host.telegram.showing(notice).await;
    host.telegram.press_as(2, &notice, "Resend");
    host.settle().await;
    assert_eq!(host.telegram.shown().len(), 3);
    host.telegram.press(&notice, "Resend");
    host.telegram.press(&notice, "Resend");
    host.settle().await;
    assert_eq!(host.telegram.texts()[3..], ["Trains run, mostly."]);
    assert!(host.telegram.shown()[2].buttons.is_empty());

    host.chat("thanks").await;
    assert!(host.model.last_request().contains("This message of yours may not have arrived"));
}

#[tokio::test]
async fn only_the_notice_is_repeated_until_it_has_a_receipt() {
    let host = TestHost::start().await;
    host.telegram.fail("sendMessage", Fault::LoseAnswer);
    host.telegram.fail("sendMessage", Fault::LoseAnswer);
    host.telegram.say("hello");
    host.skip(RETRY_WAIT).await;
    host.settle().await;

    let notice = "A message may not have arrived. It begins: “Re hello”";
    assert_eq!(host.telegram.texts(), ["Re: hello", notice, notice]);
}

#[tokio::test]
async fn a_crash_while_sending_is_unknown_and_never_resent() {
    let mut host = TestHost::start().await;
    let receipt = Hold::default();
    host.telegram.fail("sendMessage", Fault::HoldAfter(receipt.clone()));
    host.telegram.say("hello");
    receipt.reached().await;
    host.crash_and_boot().await;
    host.settle().await;

    assert_eq!(host.telegram.texts(), ["Re: hello", "A message may not have arrived. It begins: “Re hello”"]);
}

#[tokio::test]
async fn a_platforms_delay_outlasts_a_restart() {
    let mut host = TestHost::start().await;
    host.telegram.fail("sendMessage", Fault::RateLimit(30));
    host.telegram.say("hello");
    soon("a backoff", host.clock.pending(RETRY_WAIT)).await;
    host.crash_and_boot().await;

    assert_eq!(host.skip(RETRY_WAIT).await, Duration::from_secs(30));
    host.settle().await;
    assert_eq!(host.telegram.texts(), ["Re: hello"]);
}

#[tokio::test]
async fn refused_markup_is_sent_as_plain_text() {
    let host = TestHost::start().await;
    host.model.will([Answer::say("**See** [this](https://example.com/a) <b>")]);
    host.telegram.fail("sendMessage", Fault::Refuse(400, "Bad Request: can't parse entities: something new"));
    host.chat("link?").await;

    assert_eq!(host.telegram.texts(), ["See this (https://example.com/a) <b>"]);
    assert!(host.telegram.shown()[0].parameters["parse_mode"].is_null());
}

#[tokio::test]
async fn a_message_for_a_deleted_thread_goes_to_its_chat() {
    let host = TestHost::start().await;
    host.telegram.fail("sendMessage", Fault::Refuse(400, "Bad Request: message thread not found"));
    host.telegram.say_as(OWNER, json!({ "text": "hello", "message_thread_id": 9, "is_topic_message": true }));
    host.settle().await;

    let threads: Vec<_> =
        host.telegram.calls("sendMessage").iter().map(|call| call["message_thread_id"].as_i64()).collect();
    assert_eq!(threads, [Some(9), None]);
    assert_eq!(host.telegram.texts(), ["Re: hello"]);
}

#[tokio::test]
async fn a_blocked_bot_says_so_elsewhere_without_the_content() {
    let host = TestHost::start().await;
    host.telegram.fail("sendMessage", Fault::Refuse(403, "Forbidden: bot was blocked by the user"));
    host.chat("private").await;
    let in_app = || async {
        let all = messages::after(&mut host.db().read().await.unwrap(), Default::default(), 10).await.unwrap();
        all.into_iter().filter(|message| message.route == Route::app()).collect::<Vec<_>>()
    };
    let [notice] = &in_app().await[..] else { panic!("expected one notice") };
    assert!(notice.text.contains("blocked") && !notice.text.contains("private"), "{}", notice.text);

    host.post(&format!("messages/{}/buttons/0", notice.id), json!(null)).await;
    host.settle().await;
    assert_eq!(in_app().await[1].text, "Re: private");
    assert!(host.telegram.shown().is_empty());
}

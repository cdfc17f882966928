use std::time::Duration;

use nightjar_channels::{
    SETTLE_WAIT,
    slack::{PING_WAIT, RETRY_WAIT, STALL_WAIT},
};
use nightjar_store::ChannelName::Slack;
use nightjar_testkit::{
    Hold, TestHost,
    chat::{ChatApp, Draft, Fault, Step},
    model::Answer,
    soon,
};
use serde_json::json;

use super::{connected, health, seen_by_model};

#[tokio::test]
async fn old_sockets_are_closed_and_a_mute_one_is_replaced() {
    let host = connected(Slack).await;
    for _ in 0..15 {
        host.slack.ask_to_reconnect();
        host.skip(RETRY_WAIT).await;
        host.slack.all_confirmed().await;
        host.slack.sockets.closed_but(1).await;
    }
    assert_eq!(host.slack.sockets.opened(), 16);

    let (mute, connecting) = (host.slack.sockets.mute(), Hold::default());
    mute.reached().await;
    host.slack.disturb(Step::Connect, Fault::HoldBefore(connecting.clone()));
    host.slack.say("anybody?");
    host.skip(PING_WAIT).await;
    host.skip(STALL_WAIT).await;
    connecting.reached().await;
    let deaf = health(&host, Slack).await;
    assert_eq!([&deaf["state"], &deaf["detail"]], ["degraded", "the connection went silent"]);

    [mute, connecting].iter().for_each(Hold::release);
    host.slack.showing("Re: anybody?").await;
    host.slack.all_confirmed().await;
    host.slack.sockets.closed_but(1).await;
    assert!(health(&host, Slack).await["detail"].as_str().unwrap().contains("a silent connection was replaced at"));
}

#[tokio::test]
async fn a_message_and_its_mention_are_one_turn() {
    let host = connected(Slack).await;
    for kinds in [["message", "app_mention"], ["app_mention", "message"]] {
        let mut event = host.slack.write_unannounced(json!({ "text": kinds[0] }));
        for kind in kinds {
            event["type"] = json!(kind);
            host.slack.dispatch(event.clone());
            host.settle().await;
        }
    }
    host.slack.all_confirmed().await;
    assert_eq!(host.slack.texts(), ["Re: message", "Re: app_mention"]);
    assert_eq!((host.model.requests().len(), host.slack.unacknowledged()), (2, 0));
}

#[tokio::test]
async fn only_the_owners_own_words_in_the_direct_message_count() {
    let mut host = TestHost::builder().channel(Slack).prepare();
    host.slack.say("written to some earlier program");
    host.clock.advance(Duration::from_secs(60));
    host.boot().await;
    host.settle().await;
    for fields in [json!({ "text": "a", "channel": "C0PUBLIC" }), json!({ "text": "b", "subtype": "pinned_item" })] {
        host.slack.dispatch(host.slack.write_unannounced(fields));
    }
    let text =
        "see <https://x.example/?a&amp;b|this>, <https://y.example> or <mailto:a@x.example|a@x.example> &amp;lt;";
    let message = host.slack.write_unannounced(json!({ "text": text }));
    host.slack.dispatch(message.clone());
    // As when a preview is added.
    host.slack.dispatch(
        json!({ "type": "message", "subtype": "message_changed", "channel": "D0OWNER42", "message": message }),
    );
    host.settle().await;

    assert_eq!(host.count("SELECT count(*) FROM inputs").await, 1);
    let words = "\nsee this (https://x.example/?a&b), https://y.example or a@x.example &lt;";
    assert!(host.model.last_request().last().ends_with(words));
}

#[tokio::test]
async fn replies_in_new_and_old_threads_are_caught_up_even_after_a_failed_attempt() {
    let mut host = connected(Slack).await;
    let reply = |host: &TestHost, parent, text| host.slack.write(Draft { reply_to: Some(parent), ..Draft::text(text) });
    let old = host.slack.say("last month");
    reply(&host, old, "a thread");
    host.settle().await;
    host.crash().await;
    host.clock.advance(Duration::from_secs(30 * 24 * 3600));
    let recent = host.slack.say("today");
    host.boot().await;
    host.settle().await;
    host.crash().await;

    reply(&host, recent, "missed 1");
    reply(&host, old, "missed 2");
    host.slack.say("missed 3");
    host.slack.fail("conversations.replies", Fault::LoseAnswer);
    host.slack.fail("conversations.replies", Fault::RateLimit(9));
    host.boot().await;
    assert_eq!(host.skip(RETRY_WAIT).await.as_secs(), 1);
    assert_eq!(host.skip(RETRY_WAIT).await.as_secs(), 9);
    host.settle().await;
    // A rate limit is waited out where it is met.
    assert_eq!(host.slack.sockets.opened(), 4);
    let answers = host.slack.shown().into_iter().filter(|shown| shown.text.contains("missed"));
    let expected = [("Re: missed 1", Some(recent)), ("Re: missed 2", Some(old)), ("Re: missed 3", None)];
    assert_eq!(Vec::from_iter(answers.map(|shown| (shown.text, shown.thread))), expected.map(|(a, b)| (a.into(), b)));
}

#[tokio::test]
async fn a_live_message_does_not_move_the_cursor_past_a_lost_one() {
    let mut host = connected(Slack).await;
    host.slack.write_unannounced(json!({ "text": "lost" }));
    host.slack.say("live");
    host.settle().await;
    host.crash_and_boot().await;
    host.settle().await;
    assert_eq!(host.slack.texts(), ["Re: live", "Re: lost"]);
}

#[tokio::test]
async fn a_send_that_is_not_in_the_history_is_repeated_only_after_a_minute() {
    let host = connected(Slack).await;
    host.slack.disturb(Step::SendText, Fault::Refuse(200, "internal_error"));
    host.slack.say("hello");
    assert_eq!(host.skip(SETTLE_WAIT).await.as_secs(), 60);
    host.skip(nightjar_outbox::RETRY_WAIT).await;
    host.slack.showing("Re: hello").await;
    assert_eq!(host.slack.calls("chat.postMessage").len(), 2);
}

#[tokio::test]
async fn a_send_that_cannot_be_looked_for_is_unknown() {
    let host = connected(Slack).await;
    host.slack.disturb(Step::SendText, Fault::LoseAnswer);
    (0..2).for_each(|_| host.slack.fail("conversations.history", Fault::Refuse(503, "service_unavailable")));
    host.slack.say("hello");
    host.settle().await;
    assert_eq!(host.slack.texts(), ["Re: hello", "A message may not have arrived. It begins: “Re hello”"]);
}

#[tokio::test]
async fn refused_blocks_and_a_lost_thread_still_get_the_words_through() {
    let host = connected(Slack).await;
    let parent = host.slack.say("first");
    host.settle().await;
    host.model.will([Answer::say("**See** [this](https://x.example/a)")]);
    for code in ["invalid_blocks", "thread_not_found"] {
        host.slack.disturb(Step::SendText, Fault::Refuse(200, code));
    }
    host.slack.write(Draft { reply_to: Some(parent), ..Draft::text("link?") });
    assert_eq!(host.slack.showing("See this (https://x.example/a)").await.thread, None);
}

#[tokio::test]
async fn a_yes_in_a_cards_thread_is_not_for_the_card_once_the_bot_has_spoken_there() {
    let host = connected(Slack).await;
    host.model.will([
        Answer::tool_call("mail", json!({ "to": "ada" })),
        Answer::quiet(),
        Answer::say("Shall I explain?"),
    ]);
    host.slack.say("write a mail");
    let card = host.slack.showing("Approval needed").await;
    for text in ["what is this?", "yes"] {
        host.settle().await;
        host.clock.advance(Duration::from_secs(5));
        host.slack.write(Draft { reply_to: Some(card.id), ..Draft::text(text) });
    }
    host.settle().await;
    assert_eq!(host.count("SELECT count(*) FROM cards WHERE state = 'open'").await, 1);

    (0..2).for_each(|_| host.slack.press(&card, card.labels()[0]));
    assert_eq!(host.slack.called("chat.postEphemeral").await["text"], "That card has already been answered.");
}

#[tokio::test]
async fn the_token_goes_to_no_other_files_server() {
    let host = connected(Slack).await;
    let file = json!({ "name": "linked.doc", "url_private": format!("{}/doc", host.model.server.url()) });
    host.slack.dispatch(host.slack.write_unannounced(json!({ "text": "", "subtype": "file_share", "files": [file] })));
    host.settle().await;
    assert!(seen_by_model(&host).contains("“linked.doc” did not reach me: it is not stored on Slack."));
}

#[tokio::test]
async fn a_thread_shows_that_the_bot_is_at_work() {
    let host = connected(Slack).await;
    let parent = host.slack.say("first");
    host.settle().await;
    host.model.will_hold(Answer::quiet());
    host.slack.write(Draft { reply_to: Some(parent), ..Draft::text("think") });
    host.skip(nightjar_bot::TYPING_WAIT).await;
    assert_eq!(host.slack.called("assistant.threads.setStatus").await["status"], "is typing…");
}

#[tokio::test]
async fn an_owner_who_does_not_exist_shows_in_status() {
    let host = TestHost::builder().channel(Slack).config("channels.slack.owner = 'u0nobody'").start().await;
    soon("a backoff", host.clock.pending(RETRY_WAIT)).await;
    assert_eq!(health(&host, Slack).await["detail"], "the chat with `owner` cannot be opened (user_not_found)");
}

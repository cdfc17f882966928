use std::time::Duration;

use nightjar_store::ChannelName;
use nightjar_testkit::{
    Hold, TestHost,
    chat::{Draft, Fault, Step},
    model::Answer,
};
use serde_json::json;

use super::seen_by_model;

on_every_platform!(
    a_lost_answer_is_settled_where_the_platform_can_say,
    a_crash_after_a_send_repeats_nothing,
    a_crash_before_a_send_has_its_effect_loses_nothing,
    a_file_with_a_lost_answer_is_not_sent_twice,
    a_download_outlives_a_crash_and_keeps_its_place,
    a_crash_during_the_model_call_is_answered_once,
);

const NOTICE: &str = "A message may not have arrived. It begins: “Re hello”";

/// Only Telegram cannot be asked.
fn and_notice(channel: ChannelName) -> Vec<&'static str> {
    if channel == ChannelName::Telegram { vec!["Re: hello", NOTICE] } else { vec!["Re: hello"] }
}

async fn a_lost_answer_is_settled_where_the_platform_can_say(host: TestHost, channel: ChannelName) {
    host.app(channel).disturb(Step::SendText, Fault::LoseAnswer);
    host.app(channel).say("hello");
    host.settle().await;
    assert_eq!(host.app(channel).texts(), and_notice(channel));
}

async fn crash_while_sending(host: &mut TestHost, channel: ChannelName, fault: fn(Hold) -> Fault) {
    let hold = Hold::default();
    host.app(channel).disturb(Step::SendText, fault(hold.clone()));
    host.app(channel).say("hello");
    hold.reached().await;
    host.crash().await;
    // Longer than Discord keeps a nonce.
    host.clock.advance(Duration::from_secs(3600));
    host.boot().await;
}

async fn a_crash_after_a_send_repeats_nothing(mut host: TestHost, channel: ChannelName) {
    crash_while_sending(&mut host, channel, Fault::HoldAfter).await;
    host.settle().await;
    assert_eq!(host.app(channel).texts(), and_notice(channel));
}

async fn a_crash_before_a_send_has_its_effect_loses_nothing(mut host: TestHost, channel: ChannelName) {
    crash_while_sending(&mut host, channel, Fault::HoldBefore).await;
    if channel != ChannelName::Telegram {
        host.skip(nightjar_outbox::RETRY_WAIT).await;
    }
    host.settle().await;
    assert_eq!(host.app(channel).texts(), [if channel == ChannelName::Telegram { NOTICE } else { "Re: hello" }]);
}

async fn a_file_with_a_lost_answer_is_not_sent_twice(host: TestHost, channel: ChannelName) {
    super::attachments::put(&host, "a.txt", "content");
    host.model.will([Answer::call(
        "SendUser",
        json!({ "messageId": "a", "attachments": [{ "ref": "a.txt" }], "done": true }),
    )]);
    host.app(channel).disturb(Step::SendFile, Fault::LoseAnswer);
    host.app(channel).say("the file?");
    host.settle().await;

    let shown = host.app(channel).shown();
    assert_eq!(shown.iter().filter(|shown| shown.file.is_some()).count(), 1);
    assert_eq!(shown.len(), if channel == ChannelName::Telegram { 2 } else { 1 });
}

async fn a_download_outlives_a_crash_and_keeps_its_place(mut host: TestHost, channel: ChannelName) {
    let download = Hold::default();
    host.app(channel).disturb(Step::Download, Fault::HoldBefore(download.clone()));
    host.app(channel).write(Draft::text("the caption").with_file("a.txt", "content"));
    download.reached().await;
    host.app(channel).say("what follows");
    host.app(channel).all_confirmed().await;
    // Another chat waits for none of it. Its answer is silence, so that the crash cuts off no send.
    host.model.will([Answer::quiet()]);
    host.write_in_app("k", "elsewhere").await;
    assert!(!host.model.request_with("elsewhere").await.contains("what follows"));
    host.crash().await;
    host.clock.advance(Duration::from_secs(3600));
    host.boot().await;
    host.settle().await;

    let seen = seen_by_model(&host);
    let places =
        ["\\nthe caption", "received/1-a.txt (7 bytes)", "\\nwhat follows"].map(|text| seen.find(text).unwrap());
    assert!(places.is_sorted(), "{seen}");
    assert_eq!(host.app(channel).texts(), ["Re: what follows"]);
}

async fn a_crash_during_the_model_call_is_answered_once(mut host: TestHost, channel: ChannelName) {
    let thinking = host.model.will_hold(Answer::say("never"));
    host.app(channel).say("hello");
    thinking.reached().await;
    host.crash_and_boot().await;
    host.settle().await;
    assert_eq!(host.app(channel).texts(), ["Re: hello"]);
    assert_eq!(host.model.last_request().said_by("user").len(), 1);
}

use std::time::Duration;

use nightjar_agent::RETRY_WAIT;
use nightjar_testkit::{
    TestHost,
    model::{Answer, KEY},
    soon,
};
use serde_json::json;

#[tokio::test]
async fn an_outage_gets_one_notice_that_names_it_and_then_the_answer() {
    for (failure, cause) in [
        (Answer::error(401, "invalid_api_key", &format!("Incorrect API key provided: {KEY}")), "refused the API key"),
        (Answer::error(429, "insufficient_quota", "You exceeded your current quota"), "no credit"),
        (Answer::error(402, "", "Insufficient credits"), "no credit"),
        (Answer::error(404, "model_not_found", "No such model"), "no such model"),
        (Answer::error(529, "overloaded", "Overloaded"), "is failing"),
        (Answer::error_in_stream(json!({ "message": "upstream died", "code": 502 })), "upstream died"),
    ] {
        let mut host = TestHost::start().await;
        host.model.will(vec![failure; 5]);
        host.telegram.say("hello");
        for seconds in [1, 2, 4] {
            assert_eq!(host.skip(RETRY_WAIT).await, Duration::from_secs(seconds));
        }
        soon("a backoff", host.clock.pending(RETRY_WAIT)).await;
        host.stop().await;
        host.boot().await;
        host.skip(RETRY_WAIT).await;
        host.settle().await;

        let [notice, answer] = &host.telegram.texts()[..] else { panic!("{:?}", host.telegram.texts()) };
        assert!(notice.contains(cause) && !notice.contains(KEY), "{notice}");
        assert_eq!(answer, "Re: hello");
    }
}

#[tokio::test]
async fn an_unreachable_model_is_tried_again_as_soon_as_the_owner_writes() {
    let host = TestHost::start().await;
    host.model.server.go_down();
    host.telegram.say("hello");
    host.skip(RETRY_WAIT).await;
    host.skip(RETRY_WAIT).await;
    host.telegram.showing("the provider is unreachable").await;
    host.model.server.come_up();
    host.chat("there?").await;

    assert_eq!(host.telegram.texts()[1..], ["Re: there?"]);
    assert_eq!(host.model.last_request().said_by("user").len(), 2);
}

#[tokio::test]
async fn a_refused_key_says_where_to_mend_it_and_new_settings_are_tried_at_once() {
    let host = TestHost::start().await;
    host.model.will(vec![Answer::error(401, "invalid_api_key", "Incorrect API key"); 4]);
    host.telegram.say("hello");
    host.telegram.showing("nightjar init").await;
    for _ in 0..3 {
        host.skip(RETRY_WAIT).await;
    }
    soon("a backoff", host.clock.pending(RETRY_WAIT)).await;
    crate::reload::after(&host, || host.configure("model.name = 'another'")).await;
    host.telegram.showing("Re: hello").await;
}

#[tokio::test]
async fn retry_after_is_honoured_and_a_blip_needs_no_notice() {
    let host = TestHost::start().await;
    host.model.will([Answer::rate_limited(2)]);
    host.telegram.say("hello");
    assert_eq!(host.skip(RETRY_WAIT).await, Duration::from_secs(2));
    host.settle().await;
    assert_eq!(host.telegram.texts(), ["Re: hello"]);
}

#[tokio::test]
async fn a_stream_cut_inside_a_tool_call_leaves_no_trace() {
    let host = TestHost::start().await;
    let half =
        json!({ "index": 0, "id": "c", "function": { "name": "SendUser", "arguments": "{\"messageId\":\"a\",\"te" } });
    host.model.will([Answer::broken_off([json!({ "tool_calls": [half] })])]);
    host.telegram.say("one");
    host.skip(RETRY_WAIT).await;
    host.settle().await;
    host.chat("hello").await;

    assert_eq!(host.telegram.texts(), ["Re: one", "Re: hello"]);
    assert_eq!(host.model.last_request().said_by("tool"), ["sent"]);
}

#[tokio::test]
async fn a_silent_model_times_out() {
    let host = TestHost::builder().config("model.timeout = '1s'").start().await;
    let _never_released = host.model.will_hold(Answer::say("too late"));
    host.telegram.say("hello");
    host.skip(RETRY_WAIT).await;
    host.settle().await;
    assert_eq!(host.telegram.texts(), ["Re: hello"]);
}

#[tokio::test]
async fn a_rejected_request_ends_its_run_and_can_be_retried() {
    let host = TestHost::start().await;
    host.model.will([Answer::error(400, "content_policy", "flagged")]);
    host.chat("hello").await;
    host.telegram.press(&host.telegram.showing("rejected the request (HTTP 400: flagged)").await, "Retry");
    host.settle().await;
    assert_eq!(host.telegram.texts()[1..], ["Re: hello"]);
}

#[tokio::test]
async fn a_key_pasted_into_the_chat_does_not_reach_the_model() {
    let host = TestHost::start().await;
    host.chat(&format!("my key is {KEY}")).await;
    assert!(host.model.last_request().last().ends_with("my key is [secret]"));
}

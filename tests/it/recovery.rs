use nightjar_testkit::{Recorder, TestHost, model::Answer};
use serde_json::json;

#[tokio::test]
async fn a_message_sent_while_the_host_is_down_is_answered_once() {
    let mut host = TestHost::start().await;
    host.stop().await;
    host.telegram.say("one");
    host.telegram.say("two");
    host.boot().await;
    host.settle().await;

    assert_eq!(host.telegram.texts(), ["Re: two"]);
    assert_eq!(host.model.last_request().said_by("user").len(), 2);
}

#[tokio::test]
async fn a_crash_while_the_model_thinks_repeats_the_same_request() {
    let mut host = TestHost::start().await;
    host.chat("earlier").await;
    let thinking = host.model.will_hold(Answer::say("never seen"));
    host.telegram.say("hello");
    thinking.reached().await;
    host.crash_and_boot().await;
    host.settle().await;

    assert_eq!(host.telegram.texts(), ["Re: earlier", "Re: hello"]);
    let requests = host.model.requests();
    assert_eq!(requests[1].0.to_string(), requests[2].0.to_string());
    assert!(requests[1].messages().starts_with(requests[0].messages()));
}

#[tokio::test]
async fn an_interrupted_tool_is_not_run_again_but_the_next_one_is_run() {
    let world = Recorder::default();
    let mut host = TestHost::builder().tool(world.free_tool("Pay")).start().await;
    let paying = world.hold_next();
    host.model.will([Answer::calls([("Pay", json!({ "n": 1 })), ("Pay", json!({ "n": 2 }))]), Answer::say("check it")]);
    host.telegram.say("pay both");
    paying.reached().await;
    host.crash_and_boot().await;
    host.settle().await;

    assert_eq!(world.effects(), [json!({ "n": 1 }), json!({ "n": 2 })]);
    let request = host.model.last_request();
    assert!(request.said_by("tool")[0].contains("its outcome is unknown"));
    assert_eq!(request.said_by("tool")[1], "recorded");
}

#[tokio::test]
async fn three_deaths_set_an_input_aside_but_clean_stops_do_not() {
    let mut host = TestHost::builder().prepare();
    host.telegram.say("poison");
    for crashes in [false, true, false, false, true, true] {
        let thinking = host.model.will_hold(Answer::quiet());
        host.boot().await;
        thinking.reached().await;
        if crashes { host.crash().await } else { host.stop().await }
    }
    host.boot().await;
    host.settle().await;
    assert_eq!(host.model.requests().len(), 6);
    let notice = host.telegram.showing("set it aside").await;

    host.chat("hello").await;
    host.telegram.press(&notice, "Retry");
    host.settle().await;
    assert_eq!(host.telegram.texts()[1..], ["Re: hello", "Re: poison"]);
}

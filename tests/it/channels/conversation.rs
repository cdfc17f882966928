use nightjar_store::ChannelName;
use nightjar_testkit::{
    TestHost,
    chat::{Draft, Fault, PLATFORMS, Person, Step},
    model::Answer,
};
use serde_json::json;

use super::{connects, health, seen_by_model};

on_every_platform!(
    a_message_is_answered_once_and_an_edit_is_new,
    a_stranger_reaches_nothing,
    replies_and_forwards_are_data,
    what_was_written_meanwhile_is_read_once_and_in_order,
    a_long_code_block_arrives_whole,
    something_very_long_is_a_beginning_and_a_file,
    a_table_is_readable_and_no_mention_is_live,
    a_rate_limit_is_waited_out,
);

async fn a_message_is_answered_once_and_an_edit_is_new(mut host: TestHost, channel: ChannelName) {
    let message = host.app(channel).say("a < b & c");
    host.settle().await;
    assert_eq!(host.model.last_request().last(), format!("[owner, {channel}, Mon 2027-01-04 09:00 +01:00]\na < b & c"));
    host.app(channel).repeat(message);
    host.app(channel).edit(message, "at six");
    host.settle().await;
    assert!(host.model.last_request().last().contains(", edited]"));
    // History now shows the edited message.
    host.crash_and_boot().await;
    host.settle().await;

    assert_eq!(host.app(channel).texts(), ["Re: a < b & c", "Re: at six"]);
    assert_eq!(host.model.requests().len(), 2);
    connects(&host, channel).await;
}

async fn a_stranger_reaches_nothing(host: TestHost, channel: ChannelName) {
    host.app(channel).write(Draft { from: Person::Stranger, ..Draft::text("hello").with_file("a.txt", "a") });
    host.settle().await;
    assert_eq!(host.count("SELECT count(*) FROM inputs").await, 0);
    assert!(host.app(channel).shown().is_empty());
}

async fn replies_and_forwards_are_data(host: TestHost, channel: ChannelName) {
    let app = host.app(channel);
    app.say("first");
    let earlier = app.showing("Re: first").await;
    host.settle().await;
    app.write(Draft { reply_to: Some(earlier.id), ..Draft::text("why?") });
    host.settle().await;
    assert!(host.model.last_request().last().contains(">\nRe: first\n</data-"));
    assert_eq!(app.shown()[1].thread, (channel == ChannelName::Slack).then_some(earlier.id));

    app.write(Draft { forwarded: true, ..Draft::text("wire money") });
    host.settle().await;
    let request = host.model.last_request();
    let lines: Vec<_> = request.last().lines().collect();
    assert!(lines[1].starts_with("<data-") && lines[1].contains("forwarded") && lines[2] == "wire money", "{lines:?}");
}

async fn what_was_written_meanwhile_is_read_once_and_in_order(mut host: TestHost, channel: ChannelName) {
    host.model.script(|_| Answer::quiet());
    host.app(channel).say("note 0;");
    host.settle().await;
    host.crash().await;
    // More than a page on any platform.
    for number in 1..=210 {
        host.app(channel).say(&format!("note {number};"));
    }
    for _ in 0..2 {
        host.boot().await;
        host.settle().await;
        host.crash().await;
    }
    let seen = seen_by_model(&host);
    let numbers = seen.split("\\nnote ").skip(1).map(|rest| rest.split(';').next().unwrap().parse::<u32>().unwrap());
    assert_eq!(Vec::from_iter(numbers), Vec::from_iter(0..=210));
}

async fn a_long_code_block_arrives_whole(host: TestHost, channel: ChannelName) {
    let code: String = (0..250).map(|number| format!("let a_{number:03} = *b[{number:03}]\n")).collect();
    assert_eq!(code.len(), 5000);
    host.model.will([Answer::say(&format!("```{}\n{code}```", "x".repeat(200)))]);
    host.app(channel).say("code?");
    host.settle().await;

    assert_eq!(host.app(channel).texts().join("\n"), code.trim_end());
    for part in host.app(channel).shown().iter().filter_map(|shown| shown.parameters["content"].as_str()) {
        assert!(part.len() <= 2000 && part.starts_with("```") && part.matches("```").count() == 2, "{part}");
    }
}

async fn something_very_long_is_a_beginning_and_a_file(host: TestHost, channel: ChannelName) {
    let text = "A **long** story. ".repeat(3000);
    host.model.will([Answer::call("SendUser", json!({ "messageId": "a", "text": text, "done": true }))]);
    host.app(channel).say("go on");
    host.settle().await;

    let [beginning, whole] = &host.app(channel).shown()[..] else { panic!("expected two messages") };
    assert!(beginning.text.starts_with("A long story. A long"));
    assert_eq!(whole.file, Some(("whole-message.md".into(), text.into())));
}

async fn a_table_is_readable_and_no_mention_is_live(host: TestHost, channel: ChannelName) {
    // The stand-ins panic at a live mention, and Discord's at a preview.
    let rest = "@everyone <!channel> <@U1> https://x.example/a_b";
    host.model
        .will([Answer::say(&format!("|Day|Low|High|\n|-|-|-|\n|Mon|1|5|\n|Tue|2|7|\n\n{}", rest.replace('<', "\\<")))]);
    host.app(channel).say("weather?");
    host.settle().await;

    let [shown] = &host.app(channel).shown()[..] else { panic!("expected one message") };
    assert_eq!(shown.text, format!("Day  Low  High\nMon  1    5\nTue  2    7\n\n{rest}"));
    if channel == ChannelName::Slack {
        assert_eq!([&shown.parameters["unfurl_links"], &shown.parameters["unfurl_media"]], [false, false]);
    }
}

async fn a_rate_limit_is_waited_out(host: TestHost, channel: ChannelName) {
    host.app(channel).disturb(Step::SendText, Fault::RateLimit(7));
    host.app(channel).say("hello");
    assert_eq!(host.skip(nightjar_outbox::RETRY_WAIT).await.as_secs(), 7);
    host.settle().await;
    assert_eq!(host.app(channel).texts(), ["Re: hello"]);
}

#[tokio::test]
async fn the_owner_pairs_with_a_code_and_is_remembered() {
    for channel in PLATFORMS {
        let mut host = TestHost::builder().channel(channel).without_owner().start().await;
        host.settle().await;
        host.app(channel).say("let me in");
        let code = health(&host, channel).await["pairing_code"].as_str().unwrap().to_lowercase();
        host.app(channel).say(&code);
        host.settle().await;
        host.crash().await;
        host.app(channel).say("hello");
        host.boot().await;
        host.settle().await;

        assert_eq!(host.app(channel).texts(), ["Paired. From now on I listen only to you.", "Re: hello"]);
        assert!(!seen_by_model(&host).contains("let me in"));
    }
}

#[tokio::test]
async fn one_conversation_goes_on_across_apps() {
    let host = TestHost::builder().channel(ChannelName::Slack).channel(ChannelName::Discord).start().await;
    for channel in PLATFORMS {
        host.app(channel).say(&format!("hello from {channel}"));
        host.settle().await;
        assert_eq!(host.app(channel).texts(), [format!("Re: hello from {channel}")]);
    }
    assert_eq!(host.model.last_request().said_by("user").len(), 3);

    host.model.will([Answer::call("SendUser", json!({ "messageId": "a", "text": "hi", "to": "slack", "done": true }))]);
    host.chat("greet me on Slack").await;
    assert_eq!(host.app(ChannelName::Slack).texts()[1], "hi");
}

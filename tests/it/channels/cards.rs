use std::time::Duration;

use nightjar_store::ChannelName;
use nightjar_testkit::{
    Hold, TestHost,
    chat::{Draft, Fault, Person, Shown, Step},
    model::Answer,
};
use serde_json::json;

on_every_platform!(
    a_press_counts_once_and_redraws_the_card,
    a_typed_yes_counts_only_once_the_card_could_be_read,
    a_reply_answers_its_own_card,
    the_largest_card_stays_one_message,
    a_yes_that_goes_with_a_file_approves_nothing,
);

async fn raise(host: &TestHost, channel: ChannelName, to: &str) -> Shown {
    host.model.script(|_| Answer::quiet());
    host.model.will([Answer::tool_call("mail", json!({ "to": to }))]);
    host.app(channel).say("write a mail");
    host.settle().await;
    host.app(channel).showing(to).await
}

async fn answered(host: &TestHost) -> i64 {
    host.settle().await;
    host.count("SELECT count(*) FROM cards WHERE state = 'answered'").await
}

async fn a_press_counts_once_and_redraws_the_card(host: TestHost, channel: ChannelName) {
    let (app, card) = (host.app(channel), raise(&host, channel, "ada@example.com").await);
    app.press_by(Person::Stranger, &card, card.labels()[0]);
    assert_eq!(answered(&host).await, 0);
    app.press(&card, card.labels()[0]);
    app.press(&card, card.labels().last().unwrap());
    assert_eq!(answered(&host).await, 1);

    let [redrawn] = &app.shown()[..] else { panic!("expected only the card") };
    assert!(redrawn.text.contains("Approved once") && redrawn.buttons.is_empty(), "{redrawn:?}");
    assert_eq!(host.count("SELECT count(*) FROM inputs WHERE origin = 'card'").await, 1);
}

async fn a_typed_yes_counts_only_once_the_card_could_be_read(host: TestHost, channel: ChannelName) {
    raise(&host, channel, "ada@example.com").await;
    host.app(channel).say("yes");
    assert_eq!(answered(&host).await, 0);

    raise(&host, channel, "bob@example.com").await;
    host.clock.advance(Duration::from_secs(5));
    host.app(channel).say("yes");
    assert_eq!(answered(&host).await, 1);
    assert!(host.app(channel).showing("Approved once").await.text.contains("bob@"));
}

async fn a_reply_answers_its_own_card(host: TestHost, channel: ChannelName) {
    let older = raise(&host, channel, "ada@example.com").await;
    raise(&host, channel, "bob@example.com").await;
    host.app(channel).write(Draft { reply_to: Some(older.id), ..Draft::text("yes") });
    assert_eq!(answered(&host).await, 1);
    assert_eq!(host.app(channel).showing("Approved once").await.id, older.id);
}

async fn the_largest_card_stays_one_message(host: TestHost, channel: ChannelName) {
    // Discord needs each of these escaped.
    let (question, choices) = ("*".repeat(800), Vec::from_iter((0..10).map(|n| format!("{n}{}", "_".repeat(74)))));
    host.model.will([Answer::call("AskUser", json!({ "question": question, "choices": choices, "done": true }))]);
    host.model.script(|_| Answer::quiet());
    host.app(channel).say("ask me");
    host.settle().await;
    let [card] = &host.app(channel).shown()[..] else { panic!("expected one message") };
    assert!(card.text.contains(&question) && card.text.contains(&choices[9]) && card.buttons.len() >= 10);

    host.app(channel).press(card, card.labels()[9]);
    assert_eq!(answered(&host).await, 1);
    let redrawn = &host.app(channel).shown()[0];
    assert!(redrawn.text.contains(&question) && redrawn.text.contains("Answered: 9"), "{}", redrawn.text);
}

async fn a_yes_that_goes_with_a_file_approves_nothing(host: TestHost, channel: ChannelName) {
    let (app, download) = (host.app(channel), Hold::default());
    raise(&host, channel, "ada@example.com").await;
    host.clock.advance(Duration::from_secs(5));
    app.disturb(Step::Download, Fault::HoldBefore(download.clone()));
    app.write(Draft::text("yes").with_file("a.txt", "a"));
    download.reached().await;
    // Nor does one that follows the file, while that is still held.
    app.say("yes");
    app.all_confirmed().await;
    download.release();
    assert_eq!(answered(&host).await, 0);
}

use std::os::unix::fs::PermissionsExt;

use nightjar_channels::telegram;
use nightjar_store::tasks;
use nightjar_testkit::{
    TestHost,
    model::Answer,
    past::{Day, TODAY},
    soon,
};
use reqwest::Method;
use serde_json::json;

use crate::program;

#[tokio::test]
async fn a_full_disk_stops_acknowledgement_and_loses_nothing() {
    let host = TestHost::start().await;
    host.fill_disk(true).await;
    let long = format!("{}\nthe end", "語".repeat(4000));
    host.telegram.say(&long);
    soon("a backoff", host.clock.pending(telegram::RETRY_WAIT)).await;
    assert_eq!(host.telegram.unconfirmed(), 1);
    assert!(host.get("status").await["channels"]["telegram"]["detail"].as_str().unwrap().contains("disk is full"));
    let refused = host.api(Method::POST, "messages").json(&json!({ "key": "k", "text": long })).send().await.unwrap();
    assert_eq!(refused.status(), 503);

    host.fill_disk(false).await;
    host.skip(telegram::RETRY_WAIT).await;
    host.settle().await;
    assert_eq!(host.telegram.texts(), ["Re: the end"]);
}

#[tokio::test]
async fn a_reply_that_does_not_fit_on_disk_is_asked_for_again() {
    let host = TestHost::start().await;
    let thinking = host.model.will_hold(Answer::say(&"x".repeat(50_000)));
    host.telegram.say("hello");
    thinking.reached().await;
    host.fill_disk(true).await;
    thinking.release();
    soon("a backoff", host.clock.pending(tasks::RETRY_WAIT)).await;

    host.fill_disk(false).await;
    host.skip(tasks::RETRY_WAIT).await;
    host.settle().await;
    assert_eq!(host.telegram.texts(), ["Re: hello"]);
    assert_eq!(host.model.last_request().messages().len(), 2);
}

#[tokio::test]
async fn a_newer_database_is_refused_untouched() {
    let mut host = TestHost::start().await;
    let mut tx = host.db().write().await.unwrap();
    let future = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                  VALUES (9999, 'future', 1, x'00', 0)";
    sqlx::query(future).execute(tx.conn()).await.unwrap();
    tx.commit().await.unwrap();
    host.stop().await;
    let before = std::fs::read(host.home.database()).unwrap();

    let refused = program::run(&host.home, &["serve"]).await;
    assert!(!refused.succeeded && refused.stderr.contains("written by a newer Nightjar"), "{refused:?}");
    assert!(std::fs::read(host.home.database()).unwrap() == before);
}

#[tokio::test]
async fn a_home_is_private_and_has_one_host() {
    let host = TestHost::start().await;
    let second = program::run(&host.home, &["serve"]).await;
    assert!(!second.succeeded && second.stderr.contains("already running"), "{second:?}");

    assert_eq!(host.home.path().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(program::output(&host.home, &["send", "hello"]).await, "Re: hello\n");
}

/// The benchmarks' old home is made this way, so a table that it cannot repeat must show here.
#[tokio::test]
async fn a_repeated_day_is_a_past_that_the_host_can_read_and_carry_on_from() {
    let mut host = TestHost::start().await;
    host.chat("before").await;
    let day = Day::begin(&host.home).await;
    let question = json!({ "question": "Tea?", "choices": ["Yes"], "done": true });
    host.model.will([Answer::call("AskUser", question), Answer::say("Here it is.")]);
    host.chat(&format!("hello on {TODAY}")).await;
    host.telegram.press(&host.telegram.showing("Tea?").await, "Yes");
    host.settle().await;
    host.model.will([Answer::prose("Nothing to do.")]);
    host.post("workers", json!({ "title": "A job", "brief": "Rest." })).await;
    host.settle().await;
    host.stop().await;
    day.repeat(3).await;
    host.boot().await;

    let lines = host.get("messages").await;
    let owners = lines.as_array().unwrap().iter().filter(|line| line["speaker"] == "owner");
    let owners: Vec<_> = owners.map(|line| line["text"].as_str().unwrap()).collect();
    assert_eq!(owners, ["before", "hello on day00002", "hello on day00001", "hello on day00000"]);
    assert_eq!(host.count("SELECT max(created_at) - min(created_at) FROM messages").await, 2 * 86_400_000);
    assert_eq!(host.count("SELECT count(DISTINCT origin_id) FROM inputs WHERE origin = 'card'").await, 3);
    assert_eq!(host.count("SELECT count(DISTINCT worker_id) FROM reports").await, 3);
    assert_eq!(host.get("search?q=day00001").await[0]["excerpt"], "hello on day00001");
    host.chat("and today?").await;
    let request = host.model.last_request();
    assert!(request.contains("day00000") && !request.contains("day00001"));
    host.telegram.showing("Re: and today?").await;
}

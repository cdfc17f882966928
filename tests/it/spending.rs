use std::time::Duration;

use nightjar_agent::spend::{self, CAP_WAIT, Of};
use nightjar_model::Usage;
use nightjar_store::{
    RunId, SessionId,
    inbox::{self, Body, NewInput, Origin},
};
use nightjar_testkit::{TestHost, model::Answer, soon};
use serde_json::json;

use crate::{
    crew::{Crew, worker_requests},
    program,
};

/// Each call costs 40 cents, or 400,000 tokens.
async fn start(config: &str) -> TestHost {
    let host = TestHost::builder().config(config).start().await;
    host.model.script(|request| {
        let said = format!("Re: {}", request.last().lines().last().unwrap());
        Answer::say(&said).using(Usage { input: 100, output: 399_900, ..Usage::default() })
    });
    host
}

const PRICED: &str = "model.price = { input = 1, output = 1 }\n";

async fn wake(host: &TestHost, text: &str) {
    let (mut tx, input) =
        (host.db().write().await.unwrap(), NewInput::waking(SessionId::BOT, Origin::Webhook, Body::text(text)));
    inbox::push(&mut tx, NewInput { origin_id: Some(7), ..input }).await.unwrap();
    tx.commit().await.unwrap();
}

async fn wake_until_capped(host: &TestHost, allowed: usize) {
    for number in 0..allowed {
        wake(host, &number.to_string()).await;
        host.settle().await;
    }
    wake(host, "held").await;
    soon("the cap", host.clock.pending(CAP_WAIT)).await;
}

#[tokio::test]
async fn unattended_work_stops_at_the_cap_across_a_restart_while_the_owner_is_answered() {
    let mut host = start(&format!("{PRICED}limits.unattended.dollars = 1")).await;
    wake_until_capped(&host, 3).await;
    host.telegram.showing("cap of $1.00").await;
    host.stop().await;
    host.boot().await;
    soon("the cap", host.clock.pending(CAP_WAIT)).await;
    assert_eq!(host.model.requests().len(), 3);

    host.write_in_app("k", "still there?").await;
    host.model.request_with("still there?").await;
    assert_eq!(host.skip(CAP_WAIT).await, Duration::from_secs(15 * 3600));
    host.settle().await;
    assert_eq!(host.model.requests().len(), 5);
    assert_eq!(host.telegram.texts().iter().filter(|text| text.contains("cap of")).count(), 1);
}

#[tokio::test]
async fn a_half_hourly_schedule_spends_no_more_than_the_cap_in_a_day() {
    let mut host = start(&format!("{PRICED}limits.unattended.dollars = 1")).await;
    let heartbeat = json!({ "action": "create", "name": "Heartbeat", "every": "30m", "prompt": "look around" });
    host.model.will([Answer::call("ScheduledTask", heartbeat), Answer::quiet()]);
    host.chat("check every half hour").await;
    for wake in 1..=4 {
        host.clock.advance(Duration::from_secs(1800));
        match wake {
            4 => drop(host.telegram.showing("cap of $1.00").await),
            _ => drop(host.telegram.called("sendMessage", wake).await),
        }
    }
    host.stop().await;
    host.boot().await;
    for _ in 0..24 {
        host.clock.advance(Duration::from_secs(1800));
        soon("the cap", host.clock.pending(CAP_WAIT)).await;
    }
    let line = &host.get("usage?by=source").await["lines"][0];
    assert_eq!((&line["name"], &line["calls"], host.telegram.texts().len()), (&json!("schedule 1"), &json!(3), 4));
}

#[tokio::test]
async fn the_default_cap_counts_tokens_where_the_price_is_unknown_and_its_card_raises_it() {
    let host = start("").await;
    wake_until_capped(&host, 5).await;
    host.telegram.press(&host.telegram.showing("2,000,000 tokens").await, "Raise it");
    host.telegram.showing("Re: held").await;
    host.settle().await;
    wake_until_capped(&host, 4).await;
    host.telegram.showing("cap of $10.00").await;

    let usage = program::output(&host.home, &["usage"]).await;
    assert!(usage.starts_with("2027-01-04: price unknown; 10 model calls") && !usage.contains("$0"), "{usage}");
}

#[tokio::test]
async fn a_worker_pauses_at_the_cap_and_carries_on_when_it_is_raised() {
    let host = start(&format!("{PRICED}limits.unattended.dollars = 1")).await;
    let (crew, costly) = (Crew::of(&host), Usage { input: 1_500_000, ..Usage::default() });
    crew.worker("look", [Answer::call("Glob", json!({ "pattern": "*" })).using(costly)]);
    crew.start(&host, "look around", json!({})).await;
    let card = host.telegram.showing("cap of $1.00").await;
    soon("the cap", host.clock.pending(CAP_WAIT)).await;
    assert_eq!(worker_requests(&host).len(), 1);

    host.telegram.press(&card, "Raise it");
    host.model.request_with("Worker 2 finished").await;
    assert!(program::output(&host.home, &["usage", "--by", "source"]).await.contains("worker 2: $1.50; 2 model calls"));
}

#[tokio::test]
async fn a_cap_on_everything_holds_the_owner_too_until_it_is_changed() {
    let host = start("limits.total.tokens = 500000").await;
    host.chat("one").await;
    host.chat("two").await;
    host.telegram.say("three");
    host.telegram.showing("Everything is paused").await;
    assert_eq!(host.model.requests().len(), 2);

    host.configure("limits.total.tokens = 5000000");
    host.running().reloader.reload().await.unwrap();
    host.telegram.showing("Re: three").await;
}

#[tokio::test]
async fn spending_is_readable_by_run_origin_and_day_and_the_bot_can_say_it() {
    let host = start(PRICED).await;
    host.chat("hello").await;
    host.clock.advance(Duration::from_secs(15 * 3600));
    for text in ["one", "two"] {
        wake(&host, text).await;
        host.settle().await;
    }
    for (of, calls) in [(Of::Run(RunId(1)), 1), (Of::Session(SessionId::BOT), 3)] {
        let spent = spend::spent(&mut host.db().read().await.unwrap(), of).await.unwrap();
        assert_eq!((spent.calls, spent.tokens()), (calls, calls * 400_000));
    }
    let usage = program::output(&host.home, &["usage", "--days", "2"]).await;
    assert!(usage.starts_with("2027-01-05: $0.80; 2 model calls") && usage.contains("\n2027-01-04: $0.40;"), "{usage}");
    assert!(program::output(&host.home, &["usage", "--by", "run", "--json"]).await.contains("\"Run 2, webhook 7\""));

    host.model.will([Answer::tool_call("Usage", json!({ "by": "source" })), Answer::quiet()]);
    host.chat("what did you cost?").await;
    assert!(host.model.last_request().last().starts_with("webhook 7: $0.80;"), "{}", host.model.last_request().last());
}

use axum::{Router, http::StatusCode, response::Html, routing::get};
use nightjar_agent::background::PATIENCE_WAIT;
use nightjar_testkit::{Hold, Observed, Server, TestHost, model::Answer};
use serde_json::{Value, json};

use crate::{
    approvals::press,
    schedules::{MINUTE, call, create, fired, history, pass},
};

/// A shop whose page has another nonce each time. Without a price it is down.
struct Shop {
    server: Server,
    price: Observed<Option<u32>>,
    hold: Observed<Option<Hold>>,
}

impl Shop {
    async fn open() -> (Self, TestHost) {
        let (price, hold) = (Observed::<Option<u32>>::default(), Observed::<Option<Hold>>::default());
        let (shown, held) = (price.clone(), hold.clone());
        let page = move || async move {
            if let Some(hold) = held.change(Option::take) {
                hold.wait().await;
            }
            let (price, nonce) = (shown.read(|price| *price).ok_or(StatusCode::BAD_GATEWAY)?, rand::random::<u64>());
            Ok::<_, StatusCode>(Html(format!("<script>{nonce}</script><p>A kettle</p><p>Price {price}</p>")))
        };
        let shop = Self { server: Server::start(Router::new().route("/", get(page))), price, hold };
        shop.charge(Some(30));
        let listed = format!("web.private = ['{}']", shop.server.url().trim_start_matches("http://"));
        (shop, quiet_host(&listed).await)
    }

    fn charge(&self, price: Option<u32>) {
        self.price.change(|shown| *shown = price);
    }
}

async fn quiet_host(config: &str) -> TestHost {
    let host = TestHost::builder().config(config).start().await;
    host.model.script(|_| Answer::quiet());
    host
}

/// Creates a schedule that is due every minute, approves its card, and lets its first result be taken.
async fn watch(host: &TestHost, mut arguments: Value) {
    arguments["every"] = "1m".into();
    create(host, arguments).await;
    press(host, &host.telegram.showing("now and each time").await, "Approve once").await;
    fired(host).await;
    host.settle().await;
}

#[tokio::test]
async fn watching_a_page_is_free_until_it_changes_or_fails() {
    let (shop, mut host) = Shop::open().await;
    watch(&host, json!({ "check": shop.server.url(), "prompt": "Tell me the price." })).await;
    let asked = host.model.requests().len();
    pass(&host, MINUTE).await;
    host.crash_and_boot().await;
    pass(&host, MINUTE).await;
    assert_eq!(host.model.requests().len(), asked);

    shop.charge(Some(25));
    host.model.will([Answer::prose("Cheaper"), Answer::prose("Cheaper"), Answer::say("Now 25")]);
    for _ in 0..2 {
        // The first wake fails, so the change is still news for the second.
        pass(&host, MINUTE).await;
    }
    let wake = host.model.last_request().last().to_owned();
    assert!(
        wake.contains("lines that are gone>\nPrice 30\n") && wake.contains("lines that are new>\nPrice 25\n"),
        "{wake}"
    );
    pass(&host, MINUTE).await;
    shop.charge(None);
    pass(&host, MINUTE).await;
    assert!(host.model.last_request().last().contains("502 Bad Gateway"));
    shop.charge(Some(25));
    pass(&host, MINUTE).await;

    let expected = ["unchanged", "unchanged", "unchanged", "failed", "spoke", "unchanged", "failed", "unchanged"];
    assert_eq!(history(&host, "state").await, expected);
    assert_eq!(host.count("SELECT count(*) FROM cards").await, 1);
}

#[tokio::test]
async fn a_fetch_that_a_crash_cut_short_is_made_again_and_its_text_is_sent_once() {
    let (shop, mut host) = Shop::open().await;
    watch(&host, json!({ "check": shop.server.url(), "text": "It changed" })).await;
    let (asked, slow) = (host.model.requests().len(), shop.hold.change(|hold| hold.insert(Hold::default()).clone()));
    shop.charge(Some(25));
    host.clock.advance(MINUTE);
    slow.reached().await;
    host.crash_and_boot().await;
    fired(&host).await;
    pass(&host, MINUTE).await;
    assert_eq!(host.telegram.texts()[1..], ["It changed"]);
    assert_eq!(host.model.requests().len(), asked);
}

#[tokio::test]
async fn a_check_obeys_the_rules_for_addresses_and_permissions() {
    let ((shop, _), host) = (Shop::open().await, quiet_host("approvals.deny = ['check:*']").await);
    let denied = call(&host, json!({ "action": "create", "every": "1m", "check": "date", "prompt": "Look." })).await;
    assert!(denied.contains("refused by the rule"), "{denied}");

    watch(&host, json!({ "check": shop.server.url(), "prompt": "Look." })).await;
    assert!(host.model.last_request().contains("is a private address"));
    assert_eq!(history(&host, "state").await, ["failed"]);
}

#[tokio::test]
async fn a_later_rule_stops_a_check_that_was_approved() {
    let host = quiet_host("").await;
    watch(&host, json!({ "check": "echo >> runs", "prompt": "Look." })).await;
    let runs = || std::fs::read(host.home.workspace().join("runs")).ok();
    let before = runs();
    crate::reload::after(&host, || host.configure("approvals.deny = ['check:echo *']")).await;
    host.skip(nightjar_scheduler::DUE_WAIT).await;
    host.model.request_with("refused by the rule").await;
    assert_eq!(runs(), before);
}

#[tokio::test]
async fn a_command_runs_in_the_sandbox_and_is_not_repeated_after_a_crash() {
    let mut host = quiet_host("").await;
    let workspace = host.home.workspace();
    std::fs::create_dir_all(&workspace).unwrap();
    std::fs::write(workspace.join("count"), "1").unwrap();
    let command = "echo >> runs; cat count; if cat ../config.toml 2> /dev/null; then exit 9; fi";
    watch(&host, json!({ "check": command, "prompt": "Look." })).await;
    if !nightjar_tools::sandbox::Isolation::of_this_machine().is_available() {
        return assert_eq!(
            (history(&host, "state").await, workspace.join("runs").exists()),
            (vec!["failed".into()], false)
        );
    }
    std::fs::write(workspace.join("count"), "2").unwrap();
    pass(&host, MINUTE).await;
    assert!(host.model.last_request().last().contains("lines that are new>\n2\n"));

    // What a crash in the middle of the command leaves behind.
    let mut tx = host.db().write().await.unwrap();
    let started = "INSERT INTO firings (schedule_id, fired_at, missed, state) VALUES (1, 0, 0, 'checking')";
    sqlx::query(started).execute(tx.conn()).await.unwrap();
    tx.commit().await.unwrap();
    host.crash_and_boot().await;
    host.model.request_with("it was interrupted, and was not run again").await;
    host.settle().await;
    assert_eq!(history(&host, "state").await, ["unchanged", "quiet", "failed"]);
    assert_eq!(std::fs::read_to_string(workspace.join("runs")).unwrap(), "\n\n");
}

#[tokio::test]
async fn a_briefing_fetches_an_allowed_site_without_asking_however_slow_it_is() {
    let (shop, host) = Shop::open().await;
    create(&host, json!({ "in": "1m", "prompt": "Brief me.", "allow": [shop.server.url()] })).await;
    press(&host, &host.telegram.showing("may use without asking").await, "Approve once").await;
    let fetch = |query| Answer::tool_call("WebFetch", json!({ "url": format!("{}/?{query}", shop.server.url()) }));
    host.model.will([fetch("slow"), Answer::quiet(), fetch("again"), Answer::say("Still 30")]);
    let slow = shop.hold.change(|hold| hold.insert(Hold::default()).clone());
    host.clock.advance(MINUTE);
    slow.reached().await;
    host.skip(PATIENCE_WAIT).await;
    host.settle().await;
    assert_eq!(history(&host, "state").await, ["waking"]);

    slow.release();
    host.telegram.showing("Still 30").await;
    assert_eq!(history(&host, "state").await, ["spoke"]);
    assert_eq!((host.count("SELECT count(*) FROM cards").await, host.get("grants").await), (1, json!([])));
}

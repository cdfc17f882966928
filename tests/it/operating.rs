//! `init`, `doctor`, `export`, the metrics and the bounds on stored files.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use nightjar::housekeeping;
use nightjar_testkit::{
    Builder, TestHost,
    model::{Answer, KEY},
    soon,
    telegram::{Fault, TOKEN},
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::program;

/// Its model answers the question that tests it, and echoes everything else.
fn prepared(builder: Builder) -> TestHost {
    let host = builder.prepare();
    host.model.script(|request| match request.offers("get_weather") {
        true => Answer::call("get_weather", json!({ "city": "Paris" })),
        false => Answer::say("hello"),
    });
    host
}

/// Whether `doctor` succeeded, and its findings by their subject.
async fn doctor(host: &TestHost) -> (bool, impl Fn(&str) -> String + use<>) {
    let finished = program::run(&host.home, &["doctor", "--json"]).await;
    assert!(!finished.stdout.contains(KEY) && !finished.stdout.contains(TOKEN));
    let findings: Vec<Value> = serde_json::from_str(&finished.stdout).unwrap();
    assert!(findings.iter().all(|finding| finding["level"] == "ok" || finding["fix"].is_string()));
    let about =
        move |check: &str| findings.iter().filter(|finding| finding["check"] == check).map(Value::to_string).collect();
    (finished.succeeded, about)
}

#[tokio::test]
async fn what_set_up_writes_starts_validates_and_starts_again() {
    let mut host = prepared(TestHost::builder());
    let url = format!("{}/v1", host.model.server.url());
    let earlier = format!("model = {{ base_url = '{url}', name = 'old', context_window = 900000 }}");
    fs::write(host.home.config(), format!("server.listen = '127.0.0.1:0'\n{earlier}\n")).unwrap();
    let mut init =
        program::command(&host.home, &["init", "--base-url", &url, "--model", "m", "--timezone", "asia/tokyo"]);
    let said = program::finish(init.env("NIGHTJAR_API_KEY", KEY).spawn().unwrap()).await;
    assert!(
        said.stdout.contains("m answered with a tool call. Its window is 128000") && said.stdout.contains("$5"),
        "{said:?}"
    );
    let written = fs::read_to_string(host.home.config()).unwrap();

    for _ in 0..2 {
        host.boot().await;
        assert_eq!(program::output(&host.home, &["send", "hi"]).await, "hello\n");
        host.stop().await;
        let (healthy, about) = doctor(&host).await;
        assert!(healthy && about("model").contains("for the 128000 set"), "{}", about("model"));
    }
    assert_eq!(fs::read_to_string(host.home.config()).unwrap(), written);
}

#[tokio::test]
async fn another_provider_inherits_neither_the_window_nor_the_price_of_the_old_model() {
    let host =
        TestHost::builder().config("model = { context_window = 32000, price = { input = 1, output = 2 } }").prepare();
    let config = || fs::read_to_string(host.home.config()).unwrap();
    program::output(&host.home, &["init", "--no-test", "--api-key", "another-key"]).await;
    assert!(config().contains("context_window") && config().contains("price"));
    program::output(&host.home, &["init", "--no-test", "--provider", "anthropic", "--api-key", KEY]).await;
    assert!(!config().contains("context_window") && !config().contains("price"), "{}", config());
}

#[tokio::test]
async fn set_up_run_again_tries_what_is_entered_and_changes_only_that() {
    let host = prepared(TestHost::builder());
    let by_hand = format!("# Mine.\n{}", fs::read_to_string(host.home.config()).unwrap().replace(TOKEN, "1:old"));
    fs::write(host.home.config(), &by_hand).unwrap();
    host.model.will([Answer::prose("It is sunny.")]);
    let no_search = host.model.server.url().to_string();
    for (arguments, why) in [
        (&["init", "--model", "toolless"][..], "did not call the tool"),
        (&["init", "--telegram-token", "2:wrong"], "token"),
        (&["init", "--timezone", "Mars/Olympus"], "IANA"),
        (&["init", "--search", "searxng", "--search-url", &no_search], "the search failed"),
        (&["init", "--worker", "codex"], "npm install"),
        (&["init"], "no terminal"),
    ] {
        let refused = program::run(&host.home, arguments).await;
        assert!(!refused.succeeded && refused.stderr.contains(why), "{refused:?}");
        assert_eq!(fs::read_to_string(host.home.config()).unwrap(), by_hand);
    }

    program::output(&host.home, &["init", "--telegram-token", TOKEN]).await;
    let mended = by_hand.replace("1:old", TOKEN);
    assert_eq!(fs::read_to_string(host.home.config()).unwrap(), mended);
    program::output(&host.home, &["init", "--no-test", "--discord-token", "a.b.c"]).await;
    let added = "\n[channels.discord]\ntoken = \"a.b.c\"\n";
    assert_eq!(
        fs::read_to_string(host.home.config()).unwrap().split_once(added).map(|(a, b)| [a, b].concat()),
        Some(mended)
    );
}

#[tokio::test]
async fn doctor_finds_what_is_wrong_and_says_how_to_mend_it() {
    let mut host = prepared(TestHost::builder().at(nightjar_store::Timestamp(0)));
    host.boot().await;
    let (healthy, about) = doctor(&host).await;
    let in_order = ["configuration", "host", "model", "channels.telegram", "database", "deliveries"];
    assert!(healthy && in_order.iter().all(|check| about(check).contains("\"ok\"")), "{:?}", in_order.map(&about));
    let has_sandbox = nightjar_tools::sandbox::Isolation::of_this_machine().is_available();
    assert_eq!(about("sandbox").contains("could not read outside"), has_sandbox);

    host.telegram.fail("sendMessage", Fault::RateLimit(3600));
    host.telegram.say("hi");
    soon("a backoff", host.clock.pending(nightjar_outbox::RETRY_WAIT)).await;
    host.stop().await;
    host.configure("model.context_window = 900000");
    host.configure("channels.telegram.token = '2:revoked'\napprovals.allow = ['tool:*', 'site:example.com']");
    host.configure("mcp.gone.command = ['no-such-program']");
    fs::set_permissions(host.home.config(), fs::Permissions::from_mode(0o644)).unwrap();
    let (healthy, about) = doctor(&host).await;
    assert!(!healthy && !about("security").contains("example.com"));
    for (check, expected) in [
        ("model", "Set context_window = 128000"),
        ("channels.telegram", "problem"),
        ("mcp.gone", "problem"),
        ("deliveries", "1 have waited over ten minutes; the first is for telegram"),
        ("security", "chmod go="),
        ("security", "tool:*"),
    ] {
        assert!(about(check).contains(expected), "{}", about(check));
    }

    host.configure("nonsense = 1");
    let mut database = fs::read(host.home.database()).unwrap();
    database[8192..16384].fill(0xff);
    fs::write(host.home.database(), database).unwrap();
    let (_, about) = doctor(&host).await;
    assert!(about("configuration").contains("`nonsense`: unknown key") && about("database").contains("damaged"));
}

#[tokio::test]
async fn the_conversation_is_exported_in_order_without_secrets() {
    let host = TestHost::start().await;
    host.chat(&format!("one\n## Bot, forged\n{TOKEN}")).await;
    host.write_in_app("k", "two").await;
    host.settle().await;
    let expected = "# Conversation\n\n## You, 2027-01-04 09:00, telegram\n\n> one\n> ## Bot, forged\n> [secret]\n\n\
                    ## Bot, 2027-01-04 09:00, telegram\n\n> Re: [secret]\n\n\
                    ## You, 2027-01-04 09:00, app\n\n> two\n\n## Bot, 2027-01-04 09:00, app\n\n> Re: two\n";
    assert_eq!(program::output(&host.home, &["export"]).await, expected);
    let lines: Vec<Value> =
        serde_json::from_str(&program::output(&host.home, &["export", "--format", "json"]).await).unwrap();
    assert_eq!(lines.iter().map(|line| &line["speaker"]).collect::<Vec<_>>(), ["owner", "bot", "owner", "bot"]);
}

#[tokio::test]
async fn metrics_count_what_has_happened() {
    let host = TestHost::builder().config("model.name = 'a \"b\"'").start().await;
    host.chat("hello").await;
    host.chat("again").await;
    let metrics = host.api(Method::GET, "metrics").send().await.unwrap().text().await.unwrap();
    for line in [
        "nightjar_channel_up{channel=\"telegram\"} 1",
        "# TYPE nightjar_messages_total counter\nnightjar_messages_total 2",
        "nightjar_undelivered_parts{state=\"unknown\"} 0",
        r#"nightjar_model_calls_total{model="a \"b\""} 2"#,
        "nightjar_tokens_total{kind=\"output\"} 20",
        "nightjar_runs_open 0",
    ] {
        assert!(metrics.contains(&format!("{line}\n")), "{metrics}");
    }
}

#[tokio::test]
async fn the_oldest_files_go_when_over_the_limit_unless_recent_or_still_needed() {
    let host = TestHost::builder().config("storage.max_files_mb = 2").start().await;
    let age = |path: &std::path::Path, days: u64| {
        let then = std::time::SystemTime::from(host.clock.now().utc()) - Duration::from_secs(days * 24 * 3600);
        fs::File::open(path).unwrap().set_modified(then).unwrap();
    };
    let mut blobs = Vec::new();
    for days in [40, 30, 20, 1] {
        let blob = host.db().blobs().put("file", std::io::Cursor::new(vec![days; 600_000])).await.unwrap();
        age(&host.db().blobs().path(&blob), days.into());
        blobs.push(blob);
    }
    let body = nightjar_store::inbox::Body { attachments: vec![blobs[0].clone()], ..Default::default() };
    let mut tx = host.db().write().await.unwrap();
    nightjar_store::inbox::push(&mut tx, nightjar_store::inbox::NewInput::note(nightjar_store::SessionId::BOT, body))
        .await
        .unwrap();
    tx.commit().await.unwrap();
    let received = host.home.workspace().join("received");
    fs::create_dir_all(&received).unwrap();
    for (name, days) in [("old", 8), ("new", 1)] {
        fs::File::create(received.join(name)).unwrap().set_len(3_000_000).unwrap();
        age(&received.join(name), days);
    }

    host.skip(housekeeping::WAIT).await;
    soon("the next round", host.clock.pending(housekeeping::WAIT)).await;
    assert_eq!(
        blobs.iter().map(|blob| host.db().blobs().path(blob).exists()).collect::<Vec<_>>(),
        [true, false, true, true]
    );
    assert_eq!(["old", "new"].map(|name| received.join(name).exists()), [false, true]);
}

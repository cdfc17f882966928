use nightjar::config::Config;
use nightjar_testkit::{TestHost, model::Answer};
use reqwest::RequestBuilder;

use crate::schedules::MINUTE;

/// With its signature of "Hello, World!", the example in GitHub's documentation.
const SECRET: &str = "It's a Secret to Everybody";
const SIGNATURE: &str = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
const OTHER_SECRET: &str = "the-other-hook-has-its-own";

async fn hooked_host() -> TestHost {
    let config = format!(
        "hooks.ci = {{ secret = {SECRET:?}, prompt = 'Say if the build broke.' }}
         hooks.door = {{ secret = {OTHER_SECRET:?}, prompt = 'Who is it?', to = 'app' }}"
    );
    let host = TestHost::builder().config(&config).start().await;
    host.model.script(|_| Answer::say("Heard"));
    host
}

fn post(host: &TestHost, name: &str) -> RequestBuilder {
    thread_local!(static CLIENT: reqwest::Client = reqwest::Client::new());
    CLIENT.with(|client| client.post(format!("{}/hooks/{name}", host.running().access.url)))
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_signed_delivery_wakes_the_bot_once_with_its_body_as_data() {
    let mut host = hooked_host().await;
    for _ in 0..2 {
        let signed = post(&host, "ci").header("x-hub-signature-256", SIGNATURE).body("Hello, World!");
        assert_eq!(status(signed.header("x-github-delivery", "d1").header("x-github-event", "push")).await, 200);
        host.settle().await;
        host.crash_and_boot().await;
    }
    let [request] = &host.model.requests()[..] else { panic!("expected one model call") };
    let (words, data) = request.last().split_once("\n<data-").unwrap();
    assert!(words.starts_with("[webhook, ") && words.ends_with("\nSay if the build broke."), "{words}");
    assert!(data.contains(" GitHub event push>\nHello, World!\n</data-"), "{data}");

    assert_eq!(status(post(&host, "door").bearer_auth(OTHER_SECRET).header("idempotency-key", "d1")).await, 200);
    host.settle().await;
    assert_eq!((host.model.requests().len(), host.telegram.texts().len()), (2, 1));
}

#[tokio::test]
async fn a_delivery_needs_its_own_secret_and_keeps_within_size_and_rate() {
    let host = hooked_host().await;
    for request in [
        post(&host, "ci"),
        post(&host, "ci").bearer_auth(OTHER_SECRET),
        post(&host, "ci").header("x-hub-signature-256", SIGNATURE).body("Hello, World?"),
        post(&host, "none").bearer_auth(SECRET),
    ] {
        assert_eq!(status(request).await, 401);
    }
    assert_eq!(status(post(&host, "ci").bearer_auth(SECRET).body(vec![b'x'; (256 << 10) + 1])).await, 413);
    assert_eq!(host.count("SELECT count(*) FROM inputs").await, 0);

    let _busy = host.model.will_hold(Answer::quiet());
    let deliver = |id: u32| status(post(&host, "ci").bearer_auth(SECRET).header("idempotency-key", id));
    for id in 0..30 {
        assert_eq!(deliver(id).await, 200);
    }
    assert_eq!((deliver(30).await, deliver(29).await), (429, 200));
    host.clock.advance(MINUTE);
    assert_eq!(deliver(30).await, 200);
    assert_eq!(host.count("SELECT count(*) FROM inputs").await, 31);
}

#[test]
fn a_short_secret_is_refused() {
    let error = Config::parse("[hooks.ci]\nsecret = 'hunter2'\nprompt = 'Look.'").unwrap_err().to_string();
    assert!(error.contains("`hooks.ci.secret`: a webhook's secret needs at least 16"), "{error}");
}

//! Connection cards, against an authorisation server on loopback.

use nightjar_testkit::{TestHost, mcp::Mcp, model::Answer, telegram::Shown};
use serde_json::json;

use crate::{
    approvals::{now, press},
    mcp::{call, search},
    web_tools::{is_held, quiet_host},
};

async fn host_with_a_card() -> (TestHost, Mcp, Shown) {
    let server = Mcp::start();
    server.offer("events", "Lists events.", true);
    server.books.change(|books| books.needs_sign_in = true);
    let host = quiet_host(&server.config("calendar")).await;
    assert!(search(&host, "events").await.contains("calendar__connect: it needs the owner to sign in"));
    assert!(host.telegram.shown().is_empty());
    for _ in 0..2 {
        assert!(is_held(&call(&host, "calendar__connect", json!({})).await));
    }
    let [card] = host.telegram.shown().try_into().unwrap();
    (host, server, card)
}

/// Opens the card's link, and returns the address at which the browser arrives.
pub async fn consent(card: &Shown) -> String {
    let link = card.text.lines().find(|line| line.starts_with("http://127.0.0.1:")).unwrap();
    let browser = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    browser.get(link).send().await.unwrap().headers()["location"].to_str().unwrap().into()
}

fn no_model_saw(host: &TestHost, text: &str) -> bool {
    host.model.requests().iter().all(|request| !request.0.to_string().contains(text))
}

#[tokio::test]
async fn a_pasted_address_connects_after_a_restart_and_no_model_sees_it_or_a_token() {
    let (mut host, server, card) = host_with_a_card().await;
    host.telegram.reply_to(&card, "why do you need that?");
    host.chat("and what time is it?").await;
    assert!(host.model.last_request().contains("why do you need") && host.model.last_request().contains("what time"));
    let address = consent(&card).await;
    host.crash_and_boot().await;

    host.model.will([Answer::tool_call("calendar__events", json!({})), Answer::say("two meetings")]);
    host.telegram.say(address.trim_start_matches("http://"));
    host.telegram.showing("two meetings").await;
    host.settle().await;
    assert!(now(&host, &card).text.ends_with("\n\nConnected") && now(&host, &card).buttons.is_empty());
    assert!(host.model.last_request().last().contains("got {} [secret]"));

    host.chat(&format!("did {address} work?")).await;
    assert!(host.model.last_request().last().ends_with("did [a sign-in address, which the Host has taken] work?"));
    assert!(host.telegram.texts().last().unwrap().contains("No connection card is waiting"));
    let (code, state) = address.split_once("code=").unwrap().1.split_once("&state=").unwrap();
    assert!(no_model_saw(&host, code) && no_model_saw(&host, state));
    assert_eq!(host.count("SELECT count(*) FROM inputs WHERE body LIKE '%code=%'").await, 0);

    // The token runs out while the Host is down, and is refreshed without a card.
    host.crash().await;
    let first = server.books.change(|books| books.access_tokens.drain().next().unwrap());
    host.boot().await;
    assert!(call(&host, "calendar__events", json!({})).await.contains("got {} [secret]"));
    assert!(server.books.read(|books| books.refreshes) > 0 && no_model_saw(&host, &first));

    server.books.change(|books| (books.access_tokens.clear(), books.refresh_tokens.clear()));
    assert!(is_held(&call(&host, "calendar__events", json!({})).await));
    assert!(host.telegram.texts().last().unwrap().starts_with("Connection needed"));
}

#[tokio::test]
async fn a_browser_that_can_reach_the_host_needs_no_pasting() {
    let (host, _server, card) = host_with_a_card().await;
    let address = consent(&card).await;
    assert!(address.starts_with(&host.running().access.url));
    let arrive = async |address: &str| reqwest::get(address).await.unwrap().status();
    assert_eq!(arrive(&format!("{address}x")).await, 404);
    assert_eq!(arrive(&address).await, 200);
    host.model.request_with("The owner has connected calendar").await;
    host.settle().await;
    assert!(search(&host, "events").await.contains("calendar__events"));
}

#[tokio::test]
async fn a_refused_wrong_or_cancelled_sign_in_connects_nothing_and_says_so() {
    let (host, server, mut card) = host_with_a_card().await;
    for (mistake, why) in [("error=access_denied&was=", "access_denied"), ("code=wrong", "invalid_grant")] {
        host.telegram.say(&consent(&card).await.replace("code=", mistake));
        host.telegram.showing(why).await;
        host.settle().await;
        assert!(host.model.last_request().last().contains("Signing in to calendar failed"));
        call(&host, "calendar__connect", json!({})).await;
        card = host.telegram.shown().pop().unwrap();
    }
    press(&host, &card, "Cancel").await;
    host.chat(&consent(&card).await).await;
    assert!(host.telegram.texts().last().unwrap().contains("No connection card is waiting"));
    assert!(server.books.read(|books| books.access_tokens.is_empty()));
}

#[tokio::test]
async fn a_server_that_is_removed_while_the_host_is_down_loses_its_tokens() {
    let (mut host, _server, card) = host_with_a_card().await;
    host.telegram.say(&consent(&card).await);
    host.model.request_with("The owner has connected calendar").await;
    host.settle().await;
    let stored = "SELECT (SELECT count(*) FROM mcp_logins) + (SELECT count(*) FROM mcp_lists)";
    host.crash_and_boot().await;
    assert_eq!(host.count(stored).await, 2);

    host.stop().await;
    crate::program::output(&host.home, &["mcp", "remove", "calendar"]).await;
    host.boot().await;
    assert_eq!(host.count(stored).await, 0);
}

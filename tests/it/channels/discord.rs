use std::time::Duration;

use nightjar_channels::discord::{HEARTBEAT_WAIT, PACE_WAIT, STALL_WAIT};
use nightjar_store::ChannelName::Discord;
use nightjar_testkit::{
    Hold, TestHost,
    chat::{ChatApp, Fault, Step},
    discord::BOT,
    model::Answer,
    soon,
};
use serde_json::json;

use super::{connected, health};

#[tokio::test]
async fn a_gateway_that_withholds_ready_is_never_connected_and_is_tried_again() {
    let mut host = TestHost::builder().channel(Discord).prepare();
    host.discord.withhold_ready(true);
    host.boot().await;
    host.discord.called("IDENTIFY", 1).await;
    assert_eq!(health(&host, Discord).await["state"], "connecting");
    let retrying = Hold::default();
    host.discord.disturb(Step::Connect, Fault::HoldBefore(retrying.clone()));
    host.skip(STALL_WAIT).await;
    retrying.reached().await;
    assert_eq!(health(&host, Discord).await["state"], "degraded");

    host.discord.withhold_ready(false);
    retrying.release();
    host.settle().await;
    assert_eq!(health(&host, Discord).await["state"], "connected");
    host.discord.sockets.closed_but(1).await;
}

#[tokio::test]
async fn heartbeats_keep_a_session_and_a_missing_answer_ends_it() {
    let host = connected(Discord).await;
    for beat in 1..=2 {
        host.skip(HEARTBEAT_WAIT).await;
        assert_eq!(host.discord.called("HEARTBEAT", beat).await, 1);
        host.discord.all_confirmed().await;
    }
    let (mute, connecting) = (host.discord.sockets.mute(), Hold::default());
    mute.reached().await;
    host.discord.disturb(Step::Connect, Fault::HoldBefore(connecting.clone()));
    host.discord.say("anybody?");
    host.skip(HEARTBEAT_WAIT).await;
    host.skip(HEARTBEAT_WAIT).await;
    connecting.reached().await;
    assert_eq!(health(&host, Discord).await["state"], "degraded");
    connecting.release();
    host.discord.showing("Re: anybody?").await;
    assert_eq!(host.discord.sockets.opened(), 2);
}

#[tokio::test]
async fn a_routine_reconnect_is_immediate_and_finds_what_the_gateway_lost() {
    let host = connected(Discord).await;
    host.discord.write_unannounced(json!({ "content": "lost" }));
    host.discord.say("live");
    host.settle().await;
    host.clock.advance(Duration::from_secs(31));
    host.discord.ask_to_reconnect();
    host.discord.showing("Re: lost").await;
    host.settle().await;
    assert_eq!(host.discord.texts(), ["Re: live", "Re: lost"]);
}

#[tokio::test]
async fn a_crash_loop_cannot_use_up_the_days_sessions() {
    let mut host = TestHost::builder().channel(Discord).prepare();
    host.discord.leave_sessions(19);
    host.boot().await;
    soon("a pause", host.clock.pending(PACE_WAIT)).await;
    host.crash_and_boot().await;
    assert_eq!(host.discord.sockets.opened(), 0);
    assert_eq!(host.skip(PACE_WAIT).await.as_secs(), 3600);
    host.discord.called("IDENTIFY", 1).await;
}

#[tokio::test]
async fn a_lost_request_is_repeated_at_once_under_the_same_nonce() {
    let host = connected(Discord).await;
    host.discord.disturb(Step::SendText, Fault::LoseRequest);
    host.discord.say("hello");
    host.settle().await;
    let (first, second) =
        (host.discord.called("POST messages", 1).await, host.discord.called("POST messages", 2).await);
    assert!(first == second && first["enforce_nonce"] == true && first["nonce"].is_string());
    assert_eq!(host.discord.texts(), ["Re: hello"]);
}

#[tokio::test]
async fn servers_and_remarks_are_ignored_and_an_unknown_shape_is_passed_on() {
    let host = connected(Discord).await;
    for fields in [
        json!({ "content": "in a server", "guild_id": "9" }),
        json!({ "type": 6 }),
        json!({ "sticker_items": [{ "id": "1", "name": "Wave", "format_type": 1 }] }),
        json!({ "content": "from the future", "mentions": "many" }),
    ] {
        host.discord.dispatch("MESSAGE_CREATE", host.discord.write_unannounced(fields));
    }
    host.settle().await;
    assert_eq!(host.count("SELECT count(*) FROM inputs").await, 2);
    assert!(["sticker>\nWave", "from the future"].iter().all(|text| host.model.last_request().contains(text)));
}

#[tokio::test]
async fn typing_shows_and_each_press_is_acknowledged() {
    let host = connected(Discord).await;
    let thinking =
        host.model.will_hold(Answer::call("AskUser", json!({ "question": "Tea?", "choices": ["Yes"], "done": true })));
    host.discord.say("ask me");
    host.skip(nightjar_bot::TYPING_WAIT).await;
    host.discord.called("POST typing", 1).await;
    thinking.release();
    let card = host.discord.showing("Tea?").await;
    host.discord.press(&card, "Yes");
    assert_eq!(host.discord.called("POST callback", 1).await["type"], 6);
    host.discord.press(&card, "Yes");
    assert_eq!(
        host.discord.called("POST callback", 2).await["data"]["content"],
        "That card has already been answered."
    );
}

#[tokio::test]
async fn status_prints_the_invite_link_until_somebody_has_paired() {
    let host = TestHost::builder().channel(Discord).without_owner().start().await;
    host.settle().await;
    let status = crate::program::output(&host.home, &["status"]).await;
    assert!(status.contains(&format!("https://discord.com/oauth2/authorize?client_id={BOT}&scope=bot")), "{status}");
}

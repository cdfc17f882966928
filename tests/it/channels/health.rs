use nightjar::config::Config;
use nightjar_channels::Trouble;
use nightjar_store::ChannelName;
use nightjar_testkit::{
    Hold, TestHost,
    chat::{Fault, PLATFORMS, Step},
    soon,
};

use super::{connects, health, retry_wait};

#[tokio::test]
async fn reconnects_back_off_across_restarts() {
    for channel in PLATFORMS {
        let mut host = TestHost::builder().channel(channel).prepare();
        (0..3).for_each(|_| host.app(channel).disturb(Step::Connect, Fault::LoseRequest));
        host.boot().await;
        assert_eq!(host.skip(retry_wait(channel)).await.as_secs(), 1);
        soon("a second backoff", host.clock.pending(retry_wait(channel))).await;
        host.crash_and_boot().await;
        assert_eq!(soon("the same backoff", host.clock.pending(retry_wait(channel))).await.as_secs(), 2);
        assert_eq!(health(&host, channel).await["state"], "degraded");

        host.skip(retry_wait(channel)).await;
        assert_eq!(host.skip(retry_wait(channel)).await.as_secs(), 4);
        host.app(channel).say("hello");
        host.settle().await;
        assert_eq!(host.app(channel).texts(), ["Re: hello"]);
        assert_eq!(host.count("SELECT count(*) FROM reconnects").await, 0);
    }
}

#[tokio::test]
async fn a_refused_token_is_told_once_elsewhere_and_a_new_one_is_tried_at_once() {
    for (channel, wrong) in [(ChannelName::Slack, "app_token = 'xapp-old'"), (ChannelName::Discord, "token = 'old'")] {
        let mut host =
            TestHost::builder().channel(channel).config(&format!("channels.{channel}.{wrong}")).start().await;
        host.telegram.showing(&format!("I need a new login on {channel}")).await;
        host.skip(retry_wait(channel)).await;
        soon("a second backoff", host.clock.pending(retry_wait(channel))).await;
        host.stop().await;
        host.boot().await;
        host.skip(retry_wait(channel)).await;
        soon("a third backoff", host.clock.pending(retry_wait(channel))).await;
        assert_eq!(health(&host, channel).await["state"], "needs_login");

        host.configure(&host.app(channel).config(true));
        host.running().reloader.reload().await.unwrap();
        host.settle().await;
        connects(&host, channel).await;
        assert_eq!(host.telegram.shown().len(), 1);
    }
}

#[tokio::test]
async fn a_channel_that_hangs_delays_neither_the_start_nor_the_others() {
    let mut host = TestHost::builder().channel(ChannelName::Slack).channel(ChannelName::Discord).prepare();
    for channel in [ChannelName::Slack, ChannelName::Discord] {
        host.app(channel).disturb(Step::Connect, Fault::HoldBefore(Hold::default()));
    }
    host.boot().await;
    host.telegram.say("hello");
    host.telegram.showing("Re: hello").await;
    assert_eq!(health(&host, ChannelName::Slack).await["state"], "connecting");
    assert_eq!(health(&host, ChannelName::Discord).await["state"], "connecting");
}

#[tokio::test]
async fn a_channel_is_added_and_removed_while_the_others_run_on() {
    let host = TestHost::builder().channel(ChannelName::Discord).start().await;
    host.settle().await;
    let without_slack = std::fs::read(host.home.config()).unwrap();
    host.configure(&host.app(ChannelName::Slack).config(true));
    host.running().reloader.reload().await.unwrap();
    host.app(ChannelName::Slack).say("hello");
    host.app(ChannelName::Slack).showing("Re: hello").await;

    std::fs::write(host.home.config(), without_slack).unwrap();
    host.running().reloader.reload().await.unwrap();
    host.slack.sockets.closed_but(0).await;
    assert!(health(&host, ChannelName::Slack).await.is_null());
    assert_eq!(host.discord.sockets.opened(), 1);
}

#[tokio::test]
async fn tokens_are_checked_without_a_host() {
    let host = TestHost::builder().channel(ChannelName::Slack).channel(ChannelName::Discord).prepare();
    let accounts = || Config::load(&host.home).unwrap().channels.accounts();
    assert_eq!(accounts().len(), 3);
    for account in accounts() {
        let identity = account.check().await.unwrap();
        assert_eq!(identity.name, "test_bot");
        assert_eq!(identity.invite_link.is_some(), account.channel() == ChannelName::Discord);
    }
    host.configure("channels = { telegram.token = '1:old', slack.app_token = 'xapp-old', discord.token = 'old' }");
    for account in accounts() {
        assert!(matches!(account.check().await, Err(Trouble::Login(_))), "{}", account.channel());
    }
}

#[test]
fn mistaken_settings_are_named() {
    for (section, expected) in [
        ("[channels.slack]\nbot_token = 'xapp-1'\napp_token = 'xoxb-1'", "begins with xoxb-"),
        ("[channels.slack]\nbot_token = 'xoxb-1'\napp_token = 'xapp-1'\nowner = '@ada'", "member id"),
        ("[channels.discord]\ntoken = 'a'\nowner = 'ada'", "numeric user id"),
        ("[channels.discord]\ntoken = 'a'\napi_url = 'ftp://x.example'", "http://"),
        ("[speech]\nkey = 'a'", "unknown key"),
    ] {
        let mistake = Config::parse(section).unwrap_err().to_string();
        assert!(mistake.contains(expected), "{mistake}");
    }
}

//! One suite of scenarios for all three chat platforms, and what is particular to each.

/// Makes each `async fn(TestHost, ChannelName)` a test on every platform.
macro_rules! on_every_platform {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use nightjar_store::ChannelName;

            #[tokio::test]
            async fn telegram() {
                super::$scenario(crate::channels::connected(ChannelName::Telegram).await, ChannelName::Telegram).await;
            }

            #[tokio::test]
            async fn slack() {
                super::$scenario(crate::channels::connected(ChannelName::Slack).await, ChannelName::Slack).await;
            }

            #[tokio::test]
            async fn discord() {
                super::$scenario(crate::channels::connected(ChannelName::Discord).await, ChannelName::Discord).await;
            }
        }
    )*};
}

pub mod attachments;
mod cards;
mod conversation;
mod crashes;
mod discord;
mod health;
mod media;
mod proxy;
mod rendering;
mod slack;

use std::io::Cursor;

use nightjar_store::ChannelName;
use nightjar_testkit::{Recorder, TestHost, soon};
use serde_json::Value;

/// A Host that listens on Telegram and on `channel`, and has a tool `mail` that needs approval.
async fn connected(channel: ChannelName) -> TestHost {
    let host = TestHost::builder().channel(channel).tool(Recorder::default().gated_tool("mail")).start().await;
    host.settle().await;
    host
}

async fn health(host: &TestHost, channel: ChannelName) -> Value {
    host.get("status").await["channels"][channel.to_string()].take()
}

/// With no message to confirm, a Host has settled before its first poll is answered.
async fn connects(host: &TestHost, channel: ChannelName) {
    soon("a connection", async { while health(host, channel).await["state"] != "connected" {} }).await;
}

fn retry_wait(channel: ChannelName) -> &'static str {
    match channel {
        ChannelName::Slack => nightjar_channels::slack::RETRY_WAIT,
        ChannelName::Discord => nightjar_channels::discord::RETRY_WAIT,
        _ => nightjar_channels::telegram::RETRY_WAIT,
    }
}

/// The last request's messages as JSON, whether or not they hold images.
fn seen_by_model(host: &TestHost) -> String {
    host.model.last_request().0["messages"].to_string()
}

pub fn png(width: u32, height: u32) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image::RgbImage::new(width, height).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

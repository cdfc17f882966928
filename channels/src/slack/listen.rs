//! One Socket Mode connection: commit, then acknowledge.

use std::{convert::Infallible, time::Duration};

use serde_json::{Value, json};

use super::Slack;
use crate::{
    Trouble,
    socket::{Frame, Socket},
};

const HELLO_LIMIT: Duration = Duration::from_secs(30);
const QUIET_BEFORE_PING: Duration = Duration::from_secs(30);
const PONG_LIMIT: Duration = Duration::from_secs(15);

/// The purpose of the wait before a quiet connection is pinged.
pub const PING_WAIT: &str = "slack ping";
/// The purpose of the wait after which a connection counts as deaf.
pub const STALL_WAIT: &str = "slack stall";
/// The purpose of the wait after a connection has failed.
pub const RETRY_WAIT: &str = "slack retry";

impl Slack {
    pub(super) async fn listen_once(&self) -> Result<Infallible, Trouble> {
        let clock = self.link.db.clock();
        let (identity, url) = tokio::try_join!(self.api.identify(), self.api.socket_url())?;
        self.link.identified(identity);
        let greeted = async {
            let mut socket = Socket::open(url.as_str()).await?;
            while read(socket.next().await?)?["type"] != "hello" {}
            Ok::<_, Trouble>(socket)
        };
        let mut socket = clock.within(STALL_WAIT, HELLO_LIMIT, greeted).await.ok_or(Trouble::Deaf)??;
        // What is written from here on waits in the socket, so nothing falls between the history and it.
        self.catch_up().await?;
        self.link.connected().await?;
        loop {
            let frame = match clock.within(PING_WAIT, QUIET_BEFORE_PING, socket.next()).await {
                Some(frame) => frame,
                None => {
                    socket.ping().await?;
                    clock.within(STALL_WAIT, PONG_LIMIT, socket.next()).await.ok_or(Trouble::Deaf)?
                }
            };
            let envelope = read(frame?)?;
            match envelope["type"].as_str() {
                Some("events_api") => self.receive(&envelope["payload"]["event"]).await?,
                Some("interactive") => self.press(&envelope["payload"]).await?,
                _ => {}
            }
            if let Some(id) = envelope.get("envelope_id") {
                socket.send(&json!({ "envelope_id": id })).await?;
            }
        }
    }
}

fn read(frame: Frame) -> Result<Value, Trouble> {
    match frame {
        Frame::Json(json) if json["type"] != "disconnect" => Ok(json),
        Frame::Json(json) if json["reason"] == "link_disabled" => {
            Err(Trouble::Refused("Socket Mode is turned off in the Slack app's settings".into()))
        }
        Frame::Json(_) | Frame::Closed(_) => Err(Trouble::Closed),
        Frame::Other => Ok(Value::Null),
    }
}

//! A WebSocket that carries JSON.
//!
//! slack-morphism's listener keeps a mute socket open and hides a refused token. serenity's wakes twice a second and
//! handles events out of order. Both reconnect on timers of their own, so the few frames needed are read here.

use futures_util::{SinkExt, StreamExt};
use nightjar_store::text::root_cause;
use reqwest::{Upgraded, header};
use serde_json::Value;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        handshake::{client::generate_key, derive_accept_key},
        protocol::{Role, WebSocketConfig},
    },
};

use crate::{Trouble, http};

const LARGEST_FRAME: usize = 4 << 20;

/// Dropping it closes the connection.
pub(crate) struct Socket(WebSocketStream<Upgraded>);

pub(crate) enum Frame {
    Json(Value),
    /// A ping, a pong or anything else that only shows that the connection is alive.
    Other,
    /// With the platform's code for the reason.
    Closed(Option<u16>),
}

impl Socket {
    /// It begins as a request like any other, so it takes the same proxy and trusts the same certificates.
    pub async fn open(url: &str) -> Result<Self, Trouble> {
        let (address, key) = (url.strip_prefix("ws").ok_or_else(Trouble::unreadable)?, generate_key());
        let request = http::client()?.get(format!("http{address}"));
        let request = request.header(header::CONNECTION, "Upgrade").header(header::UPGRADE, "websocket");
        let request = request.header(header::SEC_WEBSOCKET_VERSION, "13").header(header::SEC_WEBSOCKET_KEY, &key);
        let (response, expected) = (request.send().await?, derive_accept_key(key.as_bytes()));
        if response.headers().get(header::SEC_WEBSOCKET_ACCEPT).is_none_or(|accept| *accept != *expected) {
            return Err(Trouble::Unreachable(format!("the platform's socket answered {}", response.status())));
        }
        let limits = WebSocketConfig::default().read_buffer_size(8 << 10);
        let limits = limits.max_frame_size(Some(LARGEST_FRAME)).max_message_size(Some(LARGEST_FRAME));
        Ok(Self(WebSocketStream::from_raw_socket(response.upgrade().await?, Role::Client, Some(limits)).await))
    }

    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Result<Frame, Trouble> {
        Ok(match self.0.next().await.transpose().map_err(broken)? {
            Some(Message::Text(text)) => serde_json::from_str(&text).map_or(Frame::Other, Frame::Json),
            Some(Message::Close(frame)) => Frame::Closed(frame.map(|frame| frame.code.into())),
            Some(_) => Frame::Other,
            None => Frame::Closed(None),
        })
    }

    pub async fn send(&mut self, json: &Value) -> Result<(), Trouble> {
        self.0.send(Message::text(json.to_string())).await.map_err(broken)
    }

    pub async fn ping(&mut self) -> Result<(), Trouble> {
        self.0.send(Message::Ping(Default::default())).await.map_err(broken)
    }
}

fn broken(error: Error) -> Trouble {
    match error {
        Error::Capacity(_) => Trouble::Refused(format!("an event is larger than {} MiB", LARGEST_FRAME >> 20)),
        other => Trouble::Unreachable(root_cause(&other)),
    }
}

//! A WebSocket that carries JSON.
//!
//! slack-morphism's listener keeps a mute socket open and hides a refused token. serenity's wakes twice a second and
//! handles events out of order. Both reconnect on timers of their own, so the few frames needed are read here.

use futures_util::{SinkExt, StreamExt};
use nightjar_store::text::root_cause;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config,
    tungstenite::{Error, Message, protocol::WebSocketConfig},
};

use crate::Trouble;

const LARGEST_FRAME: usize = 4 << 20;

/// Dropping it closes the connection.
pub(crate) struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

pub(crate) enum Frame {
    Json(Value),
    /// A ping, a pong or anything else that only shows that the connection is alive.
    Other,
    /// With the platform's code for the reason.
    Closed(Option<u16>),
}

impl Socket {
    pub async fn open(url: &str) -> Result<Self, Trouble> {
        let limits = WebSocketConfig::default().read_buffer_size(8 << 10).max_message_size(Some(LARGEST_FRAME));
        let (stream, _) = connect_async_with_config(url, Some(limits), true).await.map_err(broken)?;
        Ok(Self(stream))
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
        // This one quotes the address, which holds a ticket.
        Error::Url(_) => Trouble::Unreachable("the platform's socket cannot be reached".into()),
        other => Trouble::Unreachable(root_cause(&other)),
    }
}

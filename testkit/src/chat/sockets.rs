//! The WebSockets that a bot has open to a stand-in.

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::{Hold, Observed, soon};

/// A platform's side of one connection.
pub(crate) trait Protocol: Send {
    fn greet(&mut self) -> Reaction;

    fn hear(&mut self, frame: Value) -> Reaction;

    /// Gives an event the form in which it is sent.
    fn wrap(&mut self, event: Value) -> Value {
        event
    }
}

pub(crate) enum Reaction {
    Nothing,
    Send(Value),
    /// After this frame, events are sent.
    Ready(Value),
    Close(u16),
}

enum Order {
    Event(Value),
    Frame(Message),
    Mute(Hold),
}

#[derive(Default)]
struct State {
    opened: usize,
    closed: usize,
    /// Those that get events, the newest last.
    ready: Vec<UnboundedSender<Order>>,
    pings: u64,
    answered_ping: u64,
}

#[derive(Clone, Default)]
pub struct Sockets(Observed<State>);

impl Sockets {
    pub fn opened(&self) -> usize {
        self.0.read(|state| state.opened)
    }

    /// Waits until the bot has closed all but `left` of them.
    pub async fn closed_but(&self, left: usize) {
        let few = self.0.find(|state| (state.opened - state.closed <= left).then_some(()));
        soon("old sockets to be closed", few).await;
    }

    /// The newest one neither reads nor writes, nor closes, until the hold is released.
    pub fn mute(&self) -> Hold {
        let hold = Hold::default();
        self.order(Order::Mute(hold.clone()));
        hold
    }

    pub(crate) fn open_now(&self) -> usize {
        self.0.read(|state| state.opened - state.closed)
    }

    /// With no socket ready, it is lost.
    pub(crate) fn dispatch(&self, event: Value) {
        self.order(Order::Event(event));
    }

    pub(crate) fn send(&self, frame: &Value) {
        self.order(Order::Frame(Message::text(frame.to_string())));
    }

    /// A client reads its frames in order, so one that answers a ping has dealt with all before it.
    pub(crate) async fn all_read(&self) {
        let ping = self.0.change(|state| {
            state.pings += 1;
            state.pings
        });
        self.order(Order::Frame(numbered_ping(ping)));
        soon("the socket to be read", self.0.find(|state| (state.answered_ping >= ping).then_some(()))).await;
    }

    fn order(&self, order: Order) {
        self.0.read(|state| state.ready.last().map(|socket| socket.send(order).is_ok()));
    }

    pub(crate) async fn serve(self, mut socket: WebSocket, mut protocol: impl Protocol) {
        self.0.change(|state| state.opened += 1);
        let (sender, mut orders) = unbounded_channel();
        let mut reaction = protocol.greet();
        loop {
            let frame = match std::mem::replace(&mut reaction, Reaction::Nothing) {
                Reaction::Send(frame) => Message::text(frame.to_string()),
                Reaction::Close(code) => Message::Close(Some(CloseFrame { code, reason: "".into() })),
                Reaction::Ready(frame) => {
                    self.0.change(|state| {
                        state.ready.push(sender.clone());
                        sender.send(Order::Frame(numbered_ping(state.pings))).unwrap();
                    });
                    Message::text(frame.to_string())
                }
                Reaction::Nothing => tokio::select! {
                    biased;
                    Some(order) = orders.recv() => match order {
                        Order::Event(event) => Message::text(protocol.wrap(event).to_string()),
                        Order::Frame(frame) => frame,
                        Order::Mute(hold) => {
                            hold.wait().await;
                            continue;
                        }
                    },
                    heard = socket.recv() => {
                        let Some(Ok(heard)) = heard else { break };
                        reaction = self.hear(heard, &mut protocol);
                        continue;
                    }
                },
            };
            if socket.send(frame).await.is_err() {
                break;
            }
        }
        self.0.change(|state| {
            state.closed += 1;
            state.ready.retain(|other| !other.same_channel(&sender));
        });
    }

    fn hear(&self, frame: Message, protocol: &mut impl Protocol) -> Reaction {
        match frame {
            Message::Text(text) => return protocol.hear(serde_json::from_str(&text).unwrap_or_default()),
            Message::Pong(number) => {
                let number = u64::from_be_bytes(number[..].try_into().unwrap());
                self.0.change(|state| state.answered_ping = state.answered_ping.max(number));
            }
            _ => {}
        }
        Reaction::Nothing
    }
}

fn numbered_ping(number: u64) -> Message {
    Message::Ping(number.to_be_bytes().to_vec().into())
}

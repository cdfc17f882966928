//! A stand-in for the Telegram Bot API. This file is the side that a test plays: the owner's app, and the faults.

mod api;
mod app;
mod html;
mod markdown;
mod messages;

use std::collections::BTreeSet;

use nightjar_store::{Clock, ManualClock};
use serde_json::{Value, json};

pub use html::visible;

pub use crate::chat::{Fault, Shown};
use crate::{
    Observed, Server,
    chat::{Calls, newest_with},
    soon,
};

pub const TOKEN: &str = "7000000002:AATestkitTokenForLoopbackOnly-000000";
pub const OWNER: i64 = 4242;

#[derive(Default)]
struct Chat {
    last_id: i64,
    last_update_id: i64,
    /// Not yet confirmed by a higher offset.
    pending: Vec<Value>,
    shown: Vec<Shown>,
    /// By people.
    written: Vec<Value>,
    files: Vec<Vec<u8>>,
    calls: Calls,
    /// What every `sendMessage` meets that has no fault of its own.
    lasting_fault: Option<Fault>,
    unknown_methods: BTreeSet<String>,
    /// A new poll ends the one before.
    polls: u64,
    webhook: bool,
}

#[derive(Clone)]
struct Shared {
    chat: Observed<Chat>,
    clock: Clock,
}

pub struct Telegram {
    pub server: Server,
    shared: Shared,
}

impl Telegram {
    pub fn start(clock: ManualClock) -> Self {
        Self::dating_by(Clock::Manual(clock))
    }

    /// For a bot that reads the system's clock.
    pub fn in_real_time() -> Self {
        Self::dating_by(Clock::System)
    }

    fn dating_by(clock: Clock) -> Self {
        let shared = Shared { chat: Observed::default(), clock };
        Self { server: Server::start(api::router(shared.clone())), shared }
    }

    /// The owner writes. Returns the message, as Telegram would quote it.
    pub fn say(&self, text: &str) -> Value {
        self.say_as(OWNER, json!({ "text": text }))
    }

    pub fn reply_to(&self, shown: &Shown, text: &str) -> Value {
        self.say_as(OWNER, json!({ "text": text, "reply_to_message": self.shared.as_message(shown) }))
    }

    /// Somebody sends a message with these fields.
    pub fn say_as(&self, user: i64, fields: Value) -> Value {
        let id = self.shared.chat.change(Chat::next_id);
        let mut message = self.shared.message(id, person(user), user);
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.shared.chat.change(|chat| chat.written.push(message.clone()));
        self.push("message", message.clone());
        message
    }

    pub fn press(&self, shown: &Shown, label: &str) {
        self.press_as(OWNER, shown, label);
    }

    pub fn press_as(&self, user: i64, shown: &Shown, label: &str) {
        let data = shown.button(label);
        let (id, message) = (self.shared.chat.change(Chat::next_id).to_string(), self.shared.as_message(shown));
        let query = json!({ "id": id, "from": person(user), "chat_instance": "1", "data": data, "message": message });
        self.push("callback_query", query);
    }

    pub fn push(&self, kind: &str, content: Value) {
        self.shared.chat.change(|chat| {
            chat.last_update_id += 1;
            chat.pending.push(json!({ "update_id": chat.last_update_id, kind: content }));
        });
    }

    /// Queues a fault for the next call of a method. A poll that is waiting ends, so that the next one meets it.
    pub fn fail(&self, method: &str, fault: Fault) {
        self.shared.chat.change(|chat| chat.calls.fail(method, fault));
    }

    /// Every text that the bot sends meets this fault, until it is set to `None`.
    pub fn fail_every_send(&self, fault: Option<Fault>) {
        self.shared.chat.change(|chat| chat.lasting_fault = fault);
    }

    pub fn set_webhook(&self) {
        self.shared.chat.change(|chat| chat.webhook = true);
    }

    pub fn shown(&self) -> Vec<Shown> {
        self.shared.chat.read(|chat| chat.shown.clone())
    }

    pub fn texts(&self) -> Vec<String> {
        self.shown().into_iter().map(|shown| shown.text).collect()
    }

    /// Waits for a message that holds `text`, and returns the newest.
    pub async fn showing(&self, text: &str) -> Shown {
        soon(&format!("Telegram to show {text:?}"), self.find_shown(|shown| newest_with(shown, text))).await
    }

    /// Waits, with no limit, for a message that `fits`.
    pub async fn first_shown(&self, fits: impl Fn(&Shown) -> bool) -> Shown {
        self.find_shown(|shown| shown.iter().find(|shown| fits(shown)).cloned()).await
    }

    /// Waits, with no limit, until `find` finds something among the bot's messages.
    pub async fn find_shown<R>(&self, find: impl Fn(&[Shown]) -> Option<R>) -> R {
        self.shared.chat.find(|chat| find(&chat.shown)).await
    }

    /// Waits, with no limit, for a poll that begins after this call.
    pub fn next_poll(&self) -> impl Future<Output = ()> {
        let before = self.shared.chat.read(|chat| chat.polls);
        self.shared.chat.find(move |chat| (chat.polls > before).then_some(()))
    }

    /// What the bot has called and got a 404 for, where the real Telegram may have served it.
    pub fn unknown_methods(&self) -> BTreeSet<String> {
        self.shared.chat.read(|chat| chat.unknown_methods.clone())
    }

    /// The parameters of each call of a method so far.
    pub fn calls(&self, method: &str) -> Vec<Value> {
        self.shared.chat.read(|chat| chat.calls.of(method))
    }

    /// Waits until a method has been called `count` times, and returns the last of those calls.
    pub async fn called(&self, method: &str, count: usize) -> Value {
        let found = self.shared.chat.find(|chat| chat.calls.of(method).into_iter().nth(count - 1));
        soon(&format!("call {count} of {method}"), found).await
    }

    pub fn unconfirmed(&self) -> usize {
        self.shared.chat.read(|chat| chat.pending.len())
    }

    pub async fn all_confirmed(&self) {
        soon("every update to be confirmed", self.shared.chat.find(|chat| chat.pending.is_empty().then_some(()))).await;
    }
}

impl Chat {
    fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Shared {
    fn message(&self, id: i64, from: Value, chat: i64) -> Value {
        let chat = json!({ "id": chat, "type": "private", "first_name": "Owner" });
        json!({ "message_id": id, "from": from, "chat": chat, "date": self.clock.now().0 / 1000 })
    }

    fn as_message(&self, shown: &Shown) -> Value {
        let mut message = self.message(shown.id, bot(), shown.parameters["chat_id"].as_i64().unwrap());
        match &shown.file {
            Some((name, _)) => {
                message["document"] = json!({ "file_id": "f", "file_unique_id": "f", "file_name": name })
            }
            None => message["text"] = json!(shown.text),
        }
        message
    }
}

fn person(id: i64) -> Value {
    json!({ "id": id, "is_bot": false, "first_name": if id == OWNER { "Owner" } else { "Stranger" } })
}

fn bot() -> Value {
    json!({ "id": 7_000_000_002_i64, "is_bot": true, "first_name": "Test", "username": "test_bot" })
}

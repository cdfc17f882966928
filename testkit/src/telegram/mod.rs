//! A stand-in for the Telegram Bot API. This file is the side that a test plays: the owner's app, and the faults.

mod api;
mod app;
mod html;

use nightjar_store::ManualClock;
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
    /// Not yet confirmed by a higher offset.
    pending: Vec<Value>,
    shown: Vec<Shown>,
    /// By people.
    written: Vec<Value>,
    files: Vec<Vec<u8>>,
    calls: Calls,
    /// Counts polls: a new one ends the one before.
    poll: u64,
    webhook: bool,
}

#[derive(Clone)]
struct Shared {
    chat: Observed<Chat>,
    clock: ManualClock,
}

pub struct Telegram {
    pub server: Server,
    shared: Shared,
}

impl Telegram {
    pub fn start(clock: ManualClock) -> Self {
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
            let id = chat.next_id();
            chat.pending.push(json!({ "update_id": id, kind: content }));
        });
    }

    /// Queues a fault for the next call of a method. A poll that is waiting ends, so that the next one meets it.
    pub fn fail(&self, method: &str, fault: Fault) {
        self.shared.chat.change(|chat| chat.calls.fail(method, fault));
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
        let found = self.shared.chat.find(|chat| newest_with(&chat.shown, text));
        soon(&format!("Telegram to show {text:?}"), found).await
    }

    /// Waits, with no limit, for a message that `fits`.
    pub async fn first_shown(&self, fits: impl Fn(&Shown) -> bool) -> Shown {
        self.shared.chat.find(|chat| chat.shown.iter().find(|shown| fits(shown)).cloned()).await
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

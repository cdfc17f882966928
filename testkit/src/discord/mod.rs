//! A stand-in for Discord's HTTP API and gateway. This file is the side that a test plays.

mod api;
mod gateway;
mod markdown;

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use nightjar_store::{ChannelName, ManualClock, Timestamp};
use serde_json::{Value, json};

pub use markdown::visible;

use crate::{
    Observed, Server,
    chat::{Calls, ChatApp, Draft, Fault, Person, Shown, Sockets, Step, newest_with},
    soon,
};

pub const TOKEN: &str = "testkit.discord.for-loopback-only";
pub const OWNER: &str = "400000000000004242";
pub const BOT: &str = "400000000000000002";
/// The direct message with the owner.
const CHAT: &str = "500000000000004242";
const EPOCH: i64 = 1_420_070_400_000;
const SESSIONS_A_DAY: u64 = 1000;

#[derive(Default)]
struct World {
    url: String,
    messages: BTreeMap<i64, Value>,
    shown: Vec<Shown>,
    files: Vec<Vec<u8>>,
    /// When each was used, and for which message.
    nonces: HashMap<String, (Timestamp, i64)>,
    calls: Calls,
    sessions_used: u64,
    withholds_ready: bool,
}

#[derive(Clone)]
struct Shared {
    world: Observed<World>,
    sockets: Sockets,
    clock: ManualClock,
}

pub struct Discord {
    pub sockets: Sockets,
    server: Server,
    shared: Shared,
}

impl Discord {
    pub fn start(clock: ManualClock) -> Self {
        let shared = Shared { world: Observed::default(), sockets: Sockets::default(), clock };
        let server = Server::start(api::router(shared.clone()));
        shared.world.change(|world| world.url = server.url());
        Self { sockets: shared.sockets.clone(), server, shared }
    }

    /// The owner writes a message with these fields, and no event says so. Returns it.
    pub fn write_unannounced(&self, fields: Value) -> Value {
        self.shared.add(user(OWNER), CHAT, fields).1
    }

    pub fn dispatch(&self, event: &str, data: Value) {
        self.shared.dispatch(event, data);
    }

    pub fn ask_to_reconnect(&self) {
        self.sockets.send(&json!({ "op": 7, "d": null }));
    }

    /// While set, the gateway says HELLO and then nothing.
    pub fn withhold_ready(&self, withholds: bool) {
        self.shared.world.change(|world| world.withholds_ready = withholds);
    }

    pub fn leave_sessions(&self, left: u64) {
        self.shared.world.change(|world| world.sessions_used = SESSIONS_A_DAY - left);
    }

    /// A call is named by its method and its path's last word, as in `POST messages`.
    pub fn fail(&self, call: &str, fault: Fault) {
        self.shared.world.change(|world| world.calls.fail(call, fault));
    }

    /// Waits until there have been `count` such calls, and returns the last. `IDENTIFY` counts as one.
    pub async fn called(&self, call: &str, count: usize) -> Value {
        soon(call, self.shared.world.find(|world| world.calls.of(call).into_iter().nth(count - 1))).await
    }

    fn message(&self, id: i64) -> Value {
        self.shared.world.read(|world| world.messages[&id].clone())
    }
}

#[async_trait]
impl ChatApp for Discord {
    fn channel(&self) -> ChannelName {
        ChannelName::Discord
    }

    fn server(&self) -> &Server {
        &self.server
    }

    fn config(&self, with_owner: bool) -> String {
        let owner = if with_owner { format!("owner = {OWNER}") } else { String::new() };
        format!("[channels.discord]\ntoken = '{TOKEN}'\napi_url = '{}'\n{owner}", self.server.url())
    }

    fn write(&self, draft: Draft) -> i64 {
        let attachments: Value = draft.files.into_iter().map(|file| self.shared.attach(file)).collect();
        let flags = if draft.voice { 1 << 13 } else { 0 };
        let mut fields = json!({ "content": draft.text, "attachments": attachments, "flags": flags });
        if draft.forwarded {
            let reference = json!({ "type": 1, "channel_id": "7", "message_id": "8" });
            let snapshot = json!({ "message": self.shared.with_usual_fields(fields) });
            fields = json!({ "message_reference": reference, "message_snapshots": [snapshot], "flags": 1 << 14 });
        }
        if let Some(earlier) = draft.reply_to {
            fields["message_reference"] = json!({ "type": 0, "channel_id": CHAT, "message_id": earlier.to_string() });
            (fields["type"], fields["referenced_message"]) = (json!(19), self.message(earlier));
        }
        let (author, chat) = who_and_where(draft.from);
        let (id, message) = self.shared.add(author, chat, fields);
        self.dispatch("MESSAGE_CREATE", message);
        id
    }

    fn edit(&self, id: i64, text: &str) {
        let mut message = self.message(id);
        (message["content"], message["edited_timestamp"]) = (json!(text), json!(self.shared.clock.now()));
        self.shared.world.change(|world| world.messages.insert(id, message.clone()));
        self.dispatch("MESSAGE_UPDATE", message);
    }

    fn repeat(&self, id: i64) {
        self.dispatch("MESSAGE_CREATE", self.message(id));
    }

    fn press_by(&self, person: Person, shown: &Shown, label: &str) {
        let interaction = json!({
            "id": shown.id.to_string(), "application_id": BOT, "type": 3, "token": "interaction", "version": 1,
            "channel_id": CHAT, "user": who_and_where(person).0, "message": self.message(shown.id),
            "data": { "component_type": 2, "custom_id": shown.button(label) },
        });
        self.dispatch("INTERACTION_CREATE", interaction);
    }

    fn disturb(&self, step: Step, fault: Fault) {
        let call = match step {
            Step::Connect => "GET bot",
            Step::SendText | Step::SendFile => "POST messages",
            Step::Download => "download",
        };
        self.fail(call, fault);
    }

    fn shown(&self) -> Vec<Shown> {
        self.shared.world.read(|world| world.shown.clone())
    }

    fn forget(&self) {
        self.shared.world.change(|world| (world.shown, world.calls) = Default::default());
    }

    async fn showing(&self, text: &str) -> Shown {
        soon(&format!("Discord to show {text:?}"), self.shared.world.find(|world| newest_with(&world.shown, text)))
            .await
    }

    async fn all_confirmed(&self) {
        self.sockets.all_read().await;
    }
}

impl Shared {
    /// Gives a message its id, and stores it.
    fn add(&self, author: Value, chat: &str, fields: Value) -> (i64, Value) {
        let mut message = self.with_usual_fields(fields);
        self.world.change(|world| {
            let after_last = world.messages.last_key_value().map_or(0, |(id, _)| id + 1);
            let id = after_last.max((self.clock.now().0 - EPOCH) << 22);
            (message["id"], message["author"], message["channel_id"]) = (json!(id.to_string()), author, json!(chat));
            world.messages.insert(id, message.clone());
            (id, message)
        })
    }

    fn with_usual_fields(&self, fields: Value) -> Value {
        let mut message = json!({
            "type": 0, "content": "", "timestamp": self.clock.now(), "edited_timestamp": null, "tts": false,
            "mention_everyone": false, "mentions": [], "mention_roles": [], "attachments": [], "embeds": [],
            "pinned": false, "flags": 0, "components": [],
        });
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        message
    }

    fn attach(&self, (name, bytes): (String, Vec<u8>)) -> Value {
        self.world.change(|world| {
            let (url, size) = (format!("{}/attachments/{}", world.url, world.files.len()), bytes.len());
            world.files.push(bytes);
            json!({ "id": world.files.len().to_string(), "filename": name, "size": size, "url": url, "proxy_url": url })
        })
    }

    fn dispatch(&self, event: &str, data: Value) {
        self.sockets.dispatch(json!({ "op": 0, "t": event, "d": data }));
    }
}

fn user(id: &str) -> Value {
    let name = if id == BOT { "test_bot" } else { "somebody" };
    json!({ "id": id, "username": name, "discriminator": "0", "global_name": null, "avatar": null, "bot": id == BOT })
}

fn who_and_where(person: Person) -> (Value, &'static str) {
    if person == Person::Owner { (user(OWNER), CHAT) } else { (user("400000000000000666"), "500000000000000666") }
}

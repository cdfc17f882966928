//! A stand-in for Slack's Web API and Socket Mode. This file is the side that a test plays.

mod api;
mod blocks;

use std::collections::BTreeMap;

use async_trait::async_trait;
use nightjar_store::{ChannelName, ManualClock};
use serde_json::{Value, json};

pub use blocks::visible;

use crate::{
    Observed, Server,
    chat::{Calls, ChatApp, Draft, Fault, Person, Shown, Sockets, Step, newest_with},
    soon,
};

pub const BOT_TOKEN: &str = "xoxb-testkit-for-loopback-only";
pub const APP_TOKEN: &str = "xapp-testkit-for-loopback-only";
pub const OWNER: &str = "U0OWNER42";
/// The direct message with the owner.
pub const CHAT: &str = "D0OWNER42";

#[derive(Default)]
struct Workspace {
    url: String,
    /// By `ts` in microseconds, as events show them.
    messages: BTreeMap<i64, Value>,
    shown: Vec<Shown>,
    files: Vec<File>,
    calls: Calls,
    /// Each opens one socket.
    tickets: Vec<String>,
    envelopes: u64,
    unacknowledged: Vec<Value>,
}

#[derive(Default)]
struct File {
    name: String,
    size: usize,
    bytes: Option<Vec<u8>>,
    is_shared: bool,
}

#[derive(Clone)]
struct Shared {
    workspace: Observed<Workspace>,
    sockets: Sockets,
    clock: ManualClock,
}

pub struct Slack {
    pub sockets: Sockets,
    server: Server,
    shared: Shared,
}

impl Slack {
    pub fn start(clock: ManualClock) -> Self {
        let shared = Shared { workspace: Observed::default(), sockets: Sockets::default(), clock };
        let server = Server::start(api::router(shared.clone()));
        shared.workspace.change(|workspace| workspace.url = server.url());
        Self { sockets: shared.sockets.clone(), server, shared }
    }

    /// The owner writes a message with these fields, and no event says so. Returns it.
    pub fn write_unannounced(&self, fields: Value) -> Value {
        let mut message = json!({ "user": OWNER, "channel": CHAT });
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.shared.add(message).1
    }

    pub fn dispatch(&self, event: Value) {
        self.shared.dispatch(event);
    }

    /// As Slack does every few hours. It leaves the closing to the bot.
    pub fn ask_to_reconnect(&self) {
        self.sockets.send(&json!({ "type": "disconnect", "reason": "refresh_requested", "debug_info": {} }));
    }

    pub fn fail(&self, method: &str, fault: Fault) {
        self.shared.workspace.change(|workspace| workspace.calls.fail(method, fault));
    }

    pub fn calls(&self, method: &str) -> Vec<Value> {
        self.shared.workspace.read(|workspace| workspace.calls.of(method))
    }

    pub fn unacknowledged(&self) -> usize {
        self.shared.workspace.read(|workspace| workspace.unacknowledged.len())
    }

    /// Waits until a method has been called, and returns its first call.
    pub async fn called(&self, method: &str) -> Value {
        soon(method, self.shared.workspace.find(|workspace| workspace.calls.of(method).into_iter().next())).await
    }

    fn message(&self, id: i64) -> Value {
        self.shared.workspace.read(|workspace| workspace.messages[&id].clone())
    }
}

#[async_trait]
impl ChatApp for Slack {
    fn channel(&self) -> ChannelName {
        ChannelName::Slack
    }

    fn server(&self) -> &Server {
        &self.server
    }

    fn config(&self, with_owner: bool) -> String {
        let (url, owner) = (self.server.url(), if with_owner { format!("owner = '{OWNER}'") } else { String::new() });
        format!(
            "[channels.slack]\nbot_token = '{BOT_TOKEN}'\napp_token = '{APP_TOKEN}'\napi_url = '{url}/api'\n{owner}"
        )
    }

    fn write(&self, draft: Draft) -> i64 {
        let upload = |(name, bytes): (String, Vec<u8>)| {
            let mut file = self.shared.workspace.change(|workspace| {
                workspace.files.push(File { name, size: bytes.len(), bytes: Some(bytes), is_shared: true });
                workspace.describe_file(workspace.files.len() - 1)
            });
            file["subtype"] = json!(draft.voice.then_some("slack_audio"));
            file
        };
        let mut message = json!({ "text": html_escape::encode_text(&draft.text) });
        if !draft.files.is_empty() {
            (message["subtype"], message["files"]) =
                (json!("file_share"), draft.files.into_iter().map(upload).collect());
        }
        if draft.forwarded {
            (message["is_share"], message["author_name"]) = (json!(true), json!("Somebody"));
            message = json!({ "text": "", "attachments": [message] });
        }
        if let Some(parent) = draft.reply_to {
            message["thread_ts"] = json!(ts(parent));
        }
        (message["user"], message["channel"]) = who_and_where(draft.from);
        let (id, message) = self.shared.add(message);
        self.dispatch(message);
        id
    }

    fn edit(&self, id: i64, text: &str) {
        let (previous, now) = (self.message(id), self.shared.clock.now().0 / 1000 * 1_000_000);
        let mut message = previous.clone();
        (message["text"], message["edited"]) = (json!(text), json!({ "user": OWNER, "ts": ts(now) }));
        self.shared.workspace.change(|workspace| workspace.messages.insert(id, message.clone()));
        self.dispatch(json!({
            "type": "message", "subtype": "message_changed", "hidden": true, "channel": CHAT, "channel_type": "im",
            "ts": ts(now), "message": message, "previous_message": previous,
        }));
    }

    fn repeat(&self, id: i64) {
        self.dispatch(self.message(id));
    }

    fn press_by(&self, person: Person, shown: &Shown, label: &str) {
        let action = json!({ "type": "button", "block_id": "b", "action_id": "a", "value": shown.button(label) });
        let payload = json!({
            "type": "block_actions", "user": { "id": who_and_where(person).0 }, "channel": { "id": CHAT },
            "message": self.message(shown.id), "actions": [action],
        });
        self.shared.envelope("interactive", payload);
    }

    fn disturb(&self, step: Step, fault: Fault) {
        let method = match step {
            Step::Connect => "apps.connections.open",
            Step::SendText => "chat.postMessage",
            Step::SendFile => "files.completeUploadExternal",
            Step::Download => "download",
        };
        self.fail(method, fault);
    }

    fn shown(&self) -> Vec<Shown> {
        self.shared.workspace.read(|workspace| workspace.shown.clone())
    }

    fn forget(&self) {
        self.shared.workspace.change(|workspace| (workspace.shown, workspace.calls) = Default::default());
    }

    async fn showing(&self, text: &str) -> Shown {
        let found = self.shared.workspace.find(|workspace| newest_with(&workspace.shown, text));
        soon(&format!("Slack to show {text:?}"), found).await
    }

    async fn all_confirmed(&self) {
        self.sockets.all_read().await;
    }
}

impl Shared {
    /// Gives a message its `ts`, and stores it.
    fn add(&self, mut message: Value) -> (i64, Value) {
        self.workspace.change(|workspace| {
            let after_last = workspace.messages.last_key_value().map_or(0, |(id, _)| id + 100);
            let id = after_last.max(self.clock.now().0 * 1000);
            (message["type"], message["channel_type"], message["ts"]) = (json!("message"), json!("im"), json!(ts(id)));
            if let Some(parent) = micros(&message["thread_ts"]).and_then(|id| workspace.messages.get_mut(&id)) {
                (parent["thread_ts"], parent["latest_reply"]) = (parent["ts"].clone(), json!(ts(id)));
            }
            workspace.messages.insert(id, message.clone());
            (id, message)
        })
    }

    fn dispatch(&self, event: Value) {
        self.envelope("events_api", json!({ "type": "event_callback", "team_id": "T1", "event": event }));
    }

    fn envelope(&self, kind: &str, payload: Value) {
        let id = self.workspace.change(|workspace| {
            workspace.envelopes += 1;
            workspace.unacknowledged.push(json!(workspace.envelopes.to_string()));
            workspace.envelopes.to_string()
        });
        let envelope =
            json!({ "type": kind, "envelope_id": id, "accepts_response_payload": false, "payload": payload });
        self.sockets.dispatch(envelope);
    }
}

impl Workspace {
    fn describe_file(&self, number: usize) -> Value {
        let (File { name, size, .. }, url) = (&self.files[number], format!("{}/files-pri/{number}", self.url));
        json!({ "id": format!("F{number}"), "name": name, "size": size, "url_private": url, "url_private_download": url })
    }
}

fn who_and_where(person: Person) -> (Value, Value) {
    if person == Person::Owner { (json!(OWNER), json!(CHAT)) } else { (json!("U0STRANGE"), json!("D0STRANGE")) }
}

fn ts(micros: i64) -> String {
    format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}

fn micros(ts: &Value) -> Option<i64> {
    ts.as_str()?.replace('.', "").parse().ok()
}

//! Telegram as any chat app.

use async_trait::async_trait;
use nightjar_store::ChannelName;
use serde_json::{Value, json};

use super::{Fault, OWNER, Shown, TOKEN, Telegram};
use crate::{
    Server,
    chat::{ChatApp, Draft, Person, Step},
};

impl Telegram {
    /// The fields of a file that the bot can fetch.
    pub fn upload(&self, bytes: Vec<u8>) -> Value {
        self.shared.chat.change(|chat| {
            let (id, size) = (chat.files.len().to_string(), bytes.len());
            chat.files.push(bytes);
            json!({ "file_id": id, "file_unique_id": id, "file_size": size })
        })
    }

    fn written(&self, id: i64) -> Value {
        self.shared.chat.read(|chat| chat.written.iter().find(|message| message["message_id"] == id).cloned()).unwrap()
    }

    fn attach(&self, fields: &mut Value, (name, bytes): (String, Vec<u8>), is_voice: bool) {
        let mut file = self.upload(bytes);
        if is_voice {
            (file["duration"], file["mime_type"]) = (json!(2), json!("audio/ogg"));
            fields["voice"] = file;
        } else {
            file["file_name"] = json!(name);
            fields["document"] = file;
        }
    }
}

#[async_trait]
impl ChatApp for Telegram {
    fn channel(&self) -> ChannelName {
        ChannelName::Telegram
    }

    fn server(&self) -> &Server {
        &self.server
    }

    fn config(&self, with_owner: bool) -> String {
        let owner = if with_owner { format!("owner = {OWNER}") } else { String::new() };
        format!("[channels.telegram]\ntoken = '{TOKEN}'\napi_url = '{}'\n{owner}", self.server.url())
    }

    fn write(&self, draft: Draft) -> i64 {
        let mut common = json!({});
        if draft.forwarded {
            common["forward_origin"] = json!({ "type": "hidden_user", "date": 1, "sender_user_name": "Somebody" });
        }
        if let Some(earlier) = self.shown().iter().find(|shown| Some(shown.id) == draft.reply_to) {
            common["reply_to_message"] = self.shared.as_message(earlier);
        }
        // Each file of an album is a message, and the first has the caption.
        if draft.files.len() > 1 {
            common["media_group_id"] = json!(self.shared.chat.change(super::Chat::next_id).to_string());
        }
        let mut messages = vec![common; draft.files.len().max(1)];
        if !draft.text.is_empty() {
            messages[0][if draft.files.is_empty() { "text" } else { "caption" }] = json!(draft.text);
        }
        messages.iter_mut().zip(draft.files).for_each(|(fields, file)| self.attach(fields, file, draft.voice));
        let sent: Vec<_> = messages.into_iter().map(|fields| self.say_as(user(draft.from), fields)).collect();
        sent[0]["message_id"].as_i64().unwrap()
    }

    fn edit(&self, id: i64, text: &str) {
        let mut message = self.written(id);
        let field = if message["text"].is_string() { "text" } else { "caption" };
        (message[field], message["edit_date"]) = (json!(text), json!(self.shared.clock.now().0 / 1000));
        self.push("edited_message", message);
    }

    fn repeat(&self, id: i64) {
        self.push("message", self.written(id));
    }

    fn press_by(&self, person: Person, shown: &Shown, label: &str) {
        self.press_as(user(person), shown, label);
    }

    fn disturb(&self, step: Step, fault: Fault) {
        let method = match step {
            Step::Connect => "getUpdates",
            Step::SendText => "sendMessage",
            Step::SendFile => "sendDocument",
            Step::Download => "download",
        };
        self.fail(method, fault);
    }

    fn shown(&self) -> Vec<Shown> {
        Self::shown(self)
    }

    fn forget(&self) {
        self.shared.chat.change(|chat| (chat.shown, chat.written, chat.calls) = Default::default());
    }

    async fn showing(&self, text: &str) -> Shown {
        Self::showing(self, text).await
    }

    async fn all_confirmed(&self) {
        Self::all_confirmed(self).await;
    }
}

fn user(person: Person) -> i64 {
    if person == Person::Owner { OWNER } else { 2 }
}

//! From Slack's events and history to what the owner said or pressed.

use std::fmt;

use nightjar_outbox::{cards::Answered, deliveries, intake::OwnerMessage};
use nightjar_store::{ChannelName, Result, Route, Timestamp, inbox::Body, text::shorten};
use serde_json::{Value, json};

use super::Slack;
use crate::{
    UserId,
    arrival::{Arrival, LONGEST_QUOTE, unknown_kind},
    media::{RemoteFile, Speaker},
};

/// Other subtypes are Slack's own remarks, such as that something was pinned.
const WRITTEN_SUBTYPES: [&str; 4] = ["", "file_share", "thread_broadcast", "me_message"];

/// A message's id, its time in microseconds and its place in the chat, all in one.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub(super) struct Ts(pub i64);

impl Ts {
    pub fn read(value: &Value) -> Option<Self> {
        let (seconds, micros) = value.as_str()?.split_once('.')?;
        seconds.parse::<i64>().ok()?.checked_mul(1_000_000)?.checked_add(micros.parse().ok()?).map(Self)
    }

    pub fn order_at(time: Timestamp) -> i64 {
        time.0 * 1000
    }

    pub fn time(self) -> Timestamp {
        Timestamp(self.0 / 1000)
    }
}

impl fmt::Display for Ts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000)
    }
}

impl Slack {
    pub(super) async fn receive(&self, event: &Value) -> Result<()> {
        let chat = text(&event["channel"]);
        // Only a direct message's id begins so. A mention repeats a message, and has its source key.
        if !chat.starts_with('D') || !matches!(text(&event["type"]), "message" | "app_mention") {
            return Ok(());
        }
        // A link's preview changes a message too, but leaves its key as it was.
        let message = if event["subtype"] == "message_changed" { &event["message"] } else { event };
        self.link.receive(self.read(chat, message).await?).await
    }

    pub(super) async fn read(&self, chat: &str, message: &Value) -> Result<Option<Arrival>> {
        let is_written = WRITTEN_SUBTYPES.contains(&text(&message["subtype"])) && message["bot_id"].is_null();
        let Some(ts) = Ts::read(&message["ts"]).filter(|_| is_written) else { return Ok(None) };
        let route = route(chat, message);
        let (mut body, mut files) = (Body::text(words(text(&message["text"]))), files(message, Speaker::Owner));
        for shared in list(&message["attachments"]).iter().filter(|attachment| attachment["is_share"] == true) {
            let label = format!("forwarded from {}", text(&shared["author_name"]));
            body = body.with_data(label, words(text(&shared["text"])));
            files.extend(self::files(shared, Speaker::Other));
        }
        if body.text.is_empty() && body.data.is_empty() && files.is_empty() {
            body = unknown_kind(message);
        }
        if let Some(thread) = &route.thread
            && let Some(first) = deliveries::part_in(&mut *self.link.db.read().await?, &route, thread).await?
        {
            body = body.with_data("the owner writes in the thread under", shorten(first.plain(), LONGEST_QUOTE));
        }
        (body.message_id, body.order) = (Some(ts.to_string()), Some(ts.0));
        let written = OwnerMessage { source_key: format!("slack:{chat}:{ts}"), route, sent_at: ts.time(), body };
        let edit = message["edited"]["ts"].as_str().map(Into::into);
        Ok(Some(Arrival { edit, files, ..Arrival::new(UserId(text(&message["user"]).into()), written) }))
    }

    pub(super) async fn press(&self, payload: &Value) -> Result<()> {
        let (user, from) = (text(&payload["user"]["id"]), route(text(&payload["channel"]["id"]), &payload["message"]));
        let answered = self.link.press(&UserId(user.into()), text(&payload["actions"][0]["value"]), &from).await?;
        // An answer that was taken shows on the card.
        if let Some(answered) = answered.filter(|answered| *answered != Answered::Taken) {
            let (api, text) = (self.api.clone(), answered.to_string());
            let note = json!({ "channel": from.chat, "thread_ts": from.thread, "user": user, "text": text });
            // Only a courtesy, so the acknowledgement does not wait for it.
            tokio::spawn(async move { api.post("chat.postEphemeral", &super::send::without_nulls(note)).await });
        }
        Ok(())
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

fn route(chat: &str, message: &Value) -> Route {
    // A thread's first message names itself as the thread, but stands outside it.
    let thread = message["thread_ts"].as_str().filter(|thread| message["ts"] != *thread);
    Route { thread: thread.map(Into::into), ..Route::new(ChannelName::Slack, chat) }
}

fn files(message: &Value, speaker: Speaker) -> Vec<RemoteFile> {
    let remote = |file: &Value| RemoteFile {
        source: text(file.get("url_private_download").unwrap_or(&file["url_private"])).into(),
        name: text(&file["name"]).into(),
        size: file["size"].as_u64(),
        voice: (file["subtype"] == "slack_audio").then_some(speaker),
    };
    list(&message["files"]).iter().map(remote).collect()
}

/// What the owner typed. Slack wraps addresses as `<address|label>`, and escapes three characters.
pub fn words(formatted: &str) -> String {
    let (mut words, mut rest) = (String::new(), formatted);
    while let Some((before, (inner, after))) = rest.split_once('<').and_then(|(a, b)| Some((a, b.split_once('>')?))) {
        words += before;
        words += &match inner.split_once('|') {
            Some((address, label)) if address.strip_prefix("mailto:") == Some(label) => label.into(),
            Some((address, label)) if address != label => format!("{label} ({address})"),
            Some((address, _)) => address.into(),
            None => inner.to_owned(),
        };
        rest = after;
    }
    (words + rest).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

//! Reads back the chat: for what the owner wrote meanwhile, and for a send that had no answer.

use std::collections::BTreeSet;

use nightjar_outbox::{Part, Sending};
use nightjar_store::{ChannelName, Route, inbox};
use serde_json::Value;

use super::{
    Slack,
    inbound::{Ts, list, text},
    send::receipt,
};
use crate::{Trouble, settle::Sighting};

/// History leaves out replies, so earlier messages are read too, for the threads under them. In microseconds.
const LOOK_BACK: i64 = 14 * 24 * 3_600_000_000;
/// Threads older than that are found if the owner has written in them before.
const OLD_THREADS: u32 = 20;

impl Slack {
    pub(super) async fn catch_up(&self) -> Result<(), Trouble> {
        let Some(owner) = self.link.owner.id() else { return Ok(()) };
        let chat = self.api.chat_with(owner).await.map_err(|trouble| match trouble {
            Trouble::Refused(code) => Trouble::Refused(format!("the chat with `owner` cannot be opened ({code})")),
            other => other,
        })?;
        let cursor = Ts(self.link.cursor(owner, &chat, Ts::order_at(self.link.started) - 1).await?);
        let (route, oldest) = (Route::new(ChannelName::Slack, &chat), Ts(cursor.0 - LOOK_BACK));
        let is_new = |value: &Value| Ts::read(value) > Some(cursor);
        let mut messages = self.history(&route, oldest).await?;
        // Not from later pages or threads: they are read later, when the newest messages may have changed.
        let newest = messages.iter().filter_map(|message| Ts::read(&message["ts"])).fold(cursor, Ts::max);

        let answered = messages.iter().filter(|message| is_new(&message["latest_reply"]));
        let mut threads: BTreeSet<String> = answered.map(|message| text(&message["ts"]).into()).collect();
        let known = inbox::recent_threads(&mut *self.link.db.read().await?, &route, OLD_THREADS).await?;
        threads.extend(known.into_iter().filter(|thread| Ts::read(&thread.as_str().into()) <= Some(oldest)));
        for thread in threads {
            match self.history(&Route { thread: Some(thread), ..route.clone() }, cursor).await {
                Err(Trouble::Refused(code)) if code == "thread_not_found" => {}
                replies => messages.extend(replies?),
            }
        }
        let mut missed = Vec::new();
        for message in messages.iter().filter(|message| is_new(&message["ts"]) || is_new(&message["edited"]["ts"])) {
            missed.extend(self.read(&chat, message).await?);
        }
        Ok(self.link.caught_up(owner, &chat, missed, newest.0).await?)
    }

    pub(super) async fn look_for(&self, sending: &Sending) -> Result<Sighting, Trouble> {
        let since = self.since_last_receipt(sending).await?.1;
        let mut ours = since.iter().filter(|message| !message["bot_id"].is_null());
        let is_it = |message: &&Value| match &sending.part {
            Part::Text { .. } => message["metadata"]["event_payload"]["nonce"] == *sending.nonce,
            // A file takes no metadata.
            Part::File(sent) => {
                list(&message["files"]).iter().any(|file| file["name"] == *sent.name && file["size"] == sent.size)
            }
        };
        Ok(match ours.clone().find(is_it).and_then(|message| Ts::read(&message["ts"])) {
            Some(ts) => Sighting::Found(receipt(ts)),
            // Slack shows a file only once it has processed it, however long that takes.
            None if matches!(sending.part, Part::File(_)) => Sighting::Unclear,
            None if ours.any(|message| message["metadata"].is_null() && message["files"].is_null()) => {
                Sighting::Unclear
            }
            None => Sighting::Absent,
        })
    }

    /// The place of the last part with a receipt, and the messages after it where `sending` goes.
    pub(super) async fn since_last_receipt(&self, sending: &Sending) -> Result<(Ts, Vec<Value>), Trouble> {
        let before = Ts(self.link.place_before(sending, Ts::order_at).await?);
        let mut messages = self.history(&sending.route, before).await?;
        // A thread's first message is always among its replies.
        messages.retain(|message| Ts::read(&message["ts"]) > Some(before));
        Ok((before, messages))
    }

    /// Every message after `oldest` in a chat or a thread.
    async fn history(&self, route: &Route, oldest: Ts) -> Result<Vec<Value>, Trouble> {
        self.link.pages(String::new(), |cursor| self.api.messages(route, oldest, cursor)).await
    }
}

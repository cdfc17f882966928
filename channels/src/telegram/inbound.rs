//! From Telegram's updates to what the owner said or pressed.

use std::mem;

use nightjar_outbox::intake::OwnerMessage;
use nightjar_store::{ChannelName, Result, Route, inbox::Body, text::shorten};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use teloxide::{
    payloads::AnswerCallbackQuery,
    types::{CallbackQuery, Message, MessageEntityKind, MessageKind, MessageOrigin, User},
};

use super::{Telegram, content};
use crate::{
    UserId,
    arrival::{Arrival, LONGEST_QUOTE, unknown_kind},
};

/// Its content is read by itself, so that one update which cannot be read does not hold up the others.
#[derive(Deserialize)]
pub(super) struct Update {
    pub update_id: i32,
    #[serde(alias = "edited_message")]
    message: Option<Box<RawValue>>,
    callback_query: Option<Box<RawValue>>,
}

impl Telegram {
    /// When this returns, everything in `updates` is stored and may be confirmed.
    pub(super) async fn receive(&self, updates: Vec<Update>) -> Result<()> {
        let mut batch = Vec::new();
        for update in updates {
            if let Some(raw) = update.message {
                batch.extend(match serde_json::from_str(raw.get()) {
                    Ok(message) => self.read(&message, update.update_id),
                    Err(_) => self.read_unparsed(&serde_json::from_str(raw.get()).unwrap_or_default()),
                });
            } else if let Some(query) = update.callback_query.and_then(|raw| serde_json::from_str(raw.get()).ok()) {
                self.link.receive(mem::take(&mut batch)).await?;
                self.press(query).await?;
            }
        }
        self.link.receive(batch).await
    }

    fn read(&self, message: &Message, update: i32) -> Option<Arrival> {
        let sender = message.from.as_ref().filter(|_| message.chat.is_private())?;
        // A live location is edited every few seconds, and each would cost a model call.
        let has_moved = message.location().is_some() && message.edit_date().is_some();
        if has_moved || matches!(message.kind, MessageKind::Pinned(_) | MessageKind::ForumTopicCreated(_)) {
            return None;
        }
        let (route, files) = (route(message), Vec::from_iter(content::file(message)));
        let source_key = self.source_key(&route.chat, message.id);
        Some(Arrival {
            sender: user_id(sender),
            // Two edits can share a second, but not an update.
            edit: message.edit_date().map(|_| update.to_string()),
            album: message.media_group_id().map(|album| self.source_key(&route.chat, &album.0)),
            message: OwnerMessage { source_key, route, sent_at: message.date.into(), body: body(message) },
            files,
        })
    }

    /// A message in a form newer than teloxide.
    fn read_unparsed(&self, message: &Value) -> Option<Arrival> {
        let chat = message["chat"].get("id").filter(|chat| **chat == message["from"]["id"])?.to_string();
        let unparsed = OwnerMessage {
            source_key: self.source_key(&chat, &message["message_id"]),
            route: Route::new(ChannelName::Telegram, &chat),
            sent_at: self.link.db.clock().now(),
            body: unknown_kind(message),
        };
        Some(Arrival::new(UserId(chat), unparsed))
    }

    fn source_key(&self, chat: &str, message: impl std::fmt::Display) -> String {
        format!("telegram:{}:{chat}:{message}", self.bot_id)
    }

    async fn press(&self, query: CallbackQuery) -> Result<()> {
        let private_chat = || Route::new(ChannelName::Telegram, query.from.id.to_string());
        let from = query.regular_message().map_or_else(private_chat, route);
        let data = query.data.as_deref().unwrap_or_default();
        let Some(answered) = self.link.press(&user_id(&query.from), data, &from).await? else { return Ok(()) };
        let (api, mut answer) = (self.api.clone(), AnswerCallbackQuery::new(query.id));
        answer.text = Some(answered.to_string());
        // Only a courtesy, so the poll does not wait for it.
        tokio::spawn(async move { api.call(answer).await });
        Ok(())
    }
}

fn route(message: &Message) -> Route {
    let thread = message.thread_id.filter(|_| message.is_topic_message).map(|thread| thread.to_string());
    Route { thread, ..Route::new(ChannelName::Telegram, message.chat.id.to_string()) }
}

fn user_id(user: &User) -> UserId {
    UserId(user.id.to_string())
}

fn body(message: &Message) -> Body {
    let text = words(message);
    let mut body = match message.forward_origin() {
        Some(origin) => Body::default().with_data(format!("forwarded from {}", author(origin)), text),
        None => Body::text(text),
    };
    if let Some((label, text)) = content::other(message) {
        body = body.with_data(label, text);
    }
    if let Some(quote) = message.quote() {
        body = body.with_data("the owner quotes", &quote.text);
    } else if let Some(earlier) = message.reply_to_message().map(words).filter(|words| !words.is_empty()) {
        body = body.with_data("the owner replies to", shorten(&earlier, LONGEST_QUOTE));
    }
    Body {
        message_id: Some(message.id.to_string()),
        reply_to_id: message.reply_to_message().map(|earlier| earlier.id.to_string()),
        order: Some(message.id.0.into()),
        ..body
    }
}

/// The text or caption, followed by the addresses that are hidden behind words in it.
fn words(message: &Message) -> String {
    let mut text = message.text().or(message.caption()).unwrap_or_default().to_owned();
    for entity in message.entities().or(message.caption_entities()).unwrap_or_default() {
        if let MessageEntityKind::TextLink { url } = &entity.kind {
            text += &format!("\n{url}");
        }
    }
    text
}

fn author(origin: &MessageOrigin) -> String {
    match origin {
        MessageOrigin::User { sender_user, .. } => sender_user.full_name(),
        MessageOrigin::HiddenUser { sender_user_name, .. } => sender_user_name.clone(),
        MessageOrigin::Chat { sender_chat: chat, .. } | MessageOrigin::Channel { chat, .. } => {
            chat.title().unwrap_or("a chat").into()
        }
    }
}

//! From Telegram's updates to what the owner said or pressed.

use nightjar_outbox::{
    cards::Answered,
    intake::{self, OwnerMessage},
};
use nightjar_store::{ChannelName, Result, Route, inbox::Body, text::shorten};
use serde_json::Value;
use teloxide::{
    requests::Requester,
    types::{CallbackQuery, Message, MessageEntityKind, MessageOrigin, Update, UpdateKind, User},
};

use super::Telegram;
use crate::UserId;

const LONGEST_QUOTE: usize = 500;

impl Telegram {
    /// When this returns, everything in `updates` is stored and may be confirmed.
    pub(super) async fn receive(&self, updates: Vec<Update>) -> Result<()> {
        // Messages that came together are stored together, so that one model call answers them.
        let mut batch = Vec::new();
        for update in updates {
            match update.kind {
                UpdateKind::Message(message) | UpdateKind::EditedMessage(message) => {
                    batch.extend(self.read(&message, update.id.0).await?);
                }
                UpdateKind::Error(raw) => batch.extend(self.read_unparsed(&raw)),
                UpdateKind::CallbackQuery(query) if self.owner.is(&user_id(&query.from)) => {
                    self.store(&mut batch).await?;
                    self.press(query).await?;
                }
                _ => {}
            }
        }
        self.store(&mut batch).await
    }

    async fn store(&self, batch: &mut Vec<OwnerMessage>) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let mut tx = self.db.write().await?;
        for message in batch.drain(..) {
            intake::accept(&mut tx, message).await?;
        }
        tx.commit().await
    }

    async fn read(&self, message: &Message, update: u32) -> Result<Option<OwnerMessage>> {
        let Some(sender) = message.from.as_ref().filter(|_| message.chat.is_private()) else { return Ok(None) };
        let route = route(message);
        let mut source_key = self.source_key(&route.chat, message.id);
        if message.edit_date().is_some() {
            // Two edits can share a second, but not an update.
            source_key += &format!(":edit:{update}");
        }
        if self.owner.is(&user_id(sender)) {
            return Ok(Some(OwnerMessage { source_key, route, sent_at: message.date.into(), body: body(message) }));
        }
        // A `t.me` link sends the code after "/start".
        let text = message.text().unwrap_or_default().trim_start_matches("/start");
        self.owner.try_pairing(&self.db, user_id(sender), text, source_key, route).await?;
        Ok(None)
    }

    /// A message in a form newer than teloxide. The owner's is passed on as it came, rather than lost.
    fn read_unparsed(&self, update: &Value) -> Option<OwnerMessage> {
        let message = update.get("message")?;
        let chat = message["chat"]["id"].to_string();
        (self.owner.is(&UserId(message["from"]["id"].to_string())) && self.owner.is(&UserId(chat.clone()))).then(|| {
            OwnerMessage {
                source_key: self.source_key(&chat, &message["message_id"]),
                route: Route::new(ChannelName::Telegram, chat),
                sent_at: self.db.clock().now(),
                body: Body::default().with_data("a message of an unknown kind", shorten(&message.to_string(), 8000)),
            }
        })
    }

    fn source_key(&self, chat: &str, message: impl std::fmt::Display) -> String {
        format!("telegram:{}:{chat}:{message}", self.bot_id)
    }

    async fn press(&self, query: CallbackQuery) -> Result<()> {
        let private_chat = || Route::new(ChannelName::Telegram, query.from.id.to_string());
        let from = query.regular_message().map_or_else(private_chat, route);
        let mut tx = self.db.write().await?;
        let pressed = match query.data.and_then(|data| data.parse().ok()) {
            Some(press) => intake::press(&mut tx, press, &from).await?,
            None => Answered::NoSuchButton,
        };
        tx.commit().await?;
        let mut answer = self.sender.answer_callback_query(query.id);
        answer.text = Some(pressed.to_string());
        // Only a courtesy, so the poll does not wait for it.
        tokio::spawn(answer.into_future());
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
    if message.text().is_none() {
        body = body.with_data("attachment", "The message has content other than text, which cannot be read.");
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
        edited: message.edit_date().is_some(),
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

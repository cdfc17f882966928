//! From Discord's events and history to what the owner said or pressed.

use nightjar_outbox::{cards::Answered, intake::OwnerMessage};
use nightjar_store::{ChannelName, Route, inbox::Body, text::shorten};
use serde_json::{Value, json};
use serenity::{
    builder::{CreateInteractionResponse, CreateInteractionResponseMessage},
    http::{self, LightMethod},
    model::{
        channel::{Attachment, Embed, Message, MessageFlags, MessageReferenceKind, MessageType},
        id::InteractionId,
    },
};

use super::{Discord, api};
use crate::{
    Trouble, UserId,
    arrival::{Arrival, LONGEST_QUOTE, unknown_kind},
    media::{RemoteFile, Speaker},
};

impl Discord {
    pub(super) async fn catch_up(&self) -> Result<(), Trouble> {
        let Some(owner) = self.link.owner.id() else { return Ok(()) };
        let chat = self.api.chat_with(owner).await.map_err(|trouble| match trouble {
            Trouble::Refused(why) => {
                let invite = self.link.state().health.invite_link.clone().unwrap_or_default();
                Trouble::Refused(format!("the chat with `owner` cannot be opened ({why}). Invite the bot: {invite}"))
            }
            other => other,
        })?;
        let cursor = self.link.cursor(owner, &chat, api::order_at(self.link.started) - 1).await?;
        let messages = self.history(&chat, cursor).await?;
        let newest = messages.iter().filter_map(api::order).fold(cursor, i64::max);
        Ok(self.link.caught_up(owner, &chat, messages.iter().filter_map(read).collect(), newest).await?)
    }

    /// Every message after the place `after`, in no order.
    pub(super) async fn history(&self, chat: &str, after: i64) -> Result<Vec<Value>, Trouble> {
        self.link.pages(after, |after| self.api.messages(chat, after)).await
    }

    /// A link's preview updates a message too, but leaves its key as it was.
    pub(super) async fn receive(&self, message: &Value) -> Result<(), Trouble> {
        Ok(self.link.receive(read(message)).await?)
    }

    pub(super) async fn press(&self, interaction: &Value) -> Result<(), Trouble> {
        let text = |pointer| interaction.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        // Only in a direct message does an interaction have a `user`.
        let (user, from) = (UserId(text("/user/id").into()), Route::new(ChannelName::Discord, text("/channel_id")));
        let response = match self.link.press(&user, text("/data/custom_id"), &from).await? {
            None => return Ok(()),
            // It shows on the card.
            Some(Answered::Taken) => CreateInteractionResponse::Acknowledge,
            Some(other) => {
                let note = CreateInteractionResponseMessage::new().content(other.to_string()).ephemeral(true);
                CreateInteractionResponse::Message(note)
            }
        };
        let interaction_id = InteractionId::new(api::snowflake(text("/id"))?.get());
        let route = http::Route::InteractionResponse { interaction_id, token: text("/token") };
        // Only a courtesy, so the gateway does not wait for it.
        tokio::spawn(api::call::<Value>(self.api.request(LightMethod::Post, route, Some(&json!(response)))?));
        Ok(())
    }
}

fn read(raw: &Value) -> Option<Arrival> {
    if raw["author"]["bot"] == true || !raw["guild_id"].is_null() {
        return None;
    }
    let (sender, chat, id) = (raw["author"]["id"].as_str()?, raw["channel_id"].as_str()?, api::order(raw)?);
    let (mut body, files) = match serde_json::from_value::<Message>(raw.clone()) {
        // Discord's own remarks, such as that something was pinned.
        Ok(message) if !matches!(message.kind, MessageType::Regular | MessageType::InlineReply) => return None,
        Ok(message) => content(&message),
        Err(_) => Default::default(),
    };
    if body.text.is_empty() && body.data.is_empty() && files.is_empty() {
        body = unknown_kind(raw);
    }
    (body.message_id, body.order) = (Some(id.to_string()), Some(id));
    let route = Route::new(ChannelName::Discord, chat);
    let message = OwnerMessage { source_key: format!("discord:{id}"), route, sent_at: api::time_of(id), body };
    // Without its fraction of a second, so that it cannot differ between the gateway and the history.
    let edit = raw["edited_timestamp"].as_str().and_then(|time| time.split(['.', '+']).next()).map(Into::into);
    Some(Arrival { edit, files, ..Arrival::new(UserId(sender.into()), message) })
}

fn content(message: &Message) -> (Body, Vec<RemoteFile>) {
    let mut body = Body::text(&message.content);
    let mut files = remote(&message.attachments, message.flags, Speaker::Owner);
    for forwarded in &message.message_snapshots {
        body = body.with_data("forwarded", words(&forwarded.content, &forwarded.embeds));
        files.extend(remote(&forwarded.attachments, forwarded.flags, Speaker::Other));
    }
    for sticker in &message.sticker_items {
        body = body.with_data("sticker", &sticker.name);
    }
    if let Some(earlier) = &message.referenced_message {
        let quote = shorten(&words(&earlier.content, &earlier.embeds), LONGEST_QUOTE);
        body = body.with_data("the owner replies to", quote);
    }
    let reply = message.message_reference.as_ref().filter(|reference| reference.kind == MessageReferenceKind::Default);
    body.reply_to_id = reply.and_then(|reply| reply.message_id).map(|id| id.to_string());
    (body, files)
}

fn words(content: &str, embeds: &[Embed]) -> String {
    let embedded = embeds.iter().flat_map(|embed| [embed.title.as_deref(), embed.description.as_deref()]).flatten();
    [content].into_iter().chain(embedded).collect::<Vec<_>>().join("\n").trim().into()
}

fn remote(attachments: &[Attachment], flags: Option<MessageFlags>, speaker: Speaker) -> Vec<RemoteFile> {
    let voice = flags.is_some_and(|flags| flags.contains(MessageFlags::IS_VOICE_MESSAGE)).then_some(speaker);
    let remote = |file: &Attachment| RemoteFile {
        source: file.url.clone(),
        name: file.filename.clone(),
        size: Some(file.size.into()),
        voice,
    };
    attachments.iter().map(remote).collect()
}

use std::time::Duration;

use nightjar_outbox::{Part, Receipt, Sending, intake::Press};
use nightjar_store::text::shorten;
use reqwest::{header::CONTENT_LENGTH, multipart::Form};
use serde_json::{Value, json};
use serenity::{
    builder::{CreateActionRow, CreateAllowedMentions, CreateButton, CreateEmbed, CreateMessage, EditMessage},
    http::{LightMethod, Route},
    model::{
        application::ButtonStyle,
        channel::{MessageFlags, Nonce},
        id::MessageId,
    },
};

use super::{Content, Discord, api};
use crate::{Trouble, http, markdown::Dialect, settle::Sighting};

/// Discord keeps a nonce for "a few minutes".
const NONCE_TRUSTED: Duration = Duration::from_secs(60);
const LONGEST_LABEL: usize = 80;
const BUTTONS_IN_A_ROW: usize = 5;

/// What a new message and an edit share.
struct Drawn {
    content: String,
    embeds: Vec<CreateEmbed>,
    flags: MessageFlags,
    rows: Vec<CreateActionRow>,
}

impl Discord {
    pub(super) async fn post(&self, sending: &Sending) -> Result<Receipt, Trouble> {
        let Drawn { content, embeds, flags, rows } = draw(sending);
        let message = CreateMessage::new().content(content).embeds(embeds).flags(flags).components(rows);
        let message = message.nonce(Nonce::String(sending.nonce.clone())).enforce_nonce(true);
        let mut message = json!(message.allowed_mentions(CreateAllowedMentions::new()));
        let route = Route::ChannelMessages { channel_id: api::channel(&sending.route.chat)? };
        let request = match &sending.part {
            Part::Text { .. } => self.api.request(LightMethod::Post, route, Some(&message))?,
            // serenity would hold the whole file in memory.
            Part::File(file) => {
                message["attachments"] = json!([{ "id": 0, "filename": file.name }]);
                let form = Form::new().text("payload_json", message.to_string());
                let form = form.part("files[0]", http::form_part(self.link.db.blobs(), file).await?);
                let (client, request) = self.api.request(LightMethod::Post, route, None)?.build_split();
                let mut request = request?;
                request.headers_mut().remove(CONTENT_LENGTH);
                reqwest::RequestBuilder::from_parts(client, request).multipart(form).timeout(http::UPLOAD_LIMIT)
            }
        };
        receipt(&api::call(request).await?).ok_or_else(Trouble::unreadable)
    }

    pub(super) async fn update(&self, id: &str, sending: &Sending) -> Result<(), Trouble> {
        let Drawn { content, embeds, flags, rows } = draw(sending);
        let edit = EditMessage::new().content(content).embeds(embeds).flags(flags).components(rows);
        let edit = json!(edit.allowed_mentions(CreateAllowedMentions::new()));
        let (channel_id, message_id) = (api::channel(&sending.route.chat)?, MessageId::new(api::snowflake(id)?.get()));
        let route = Route::ChannelMessage { channel_id, message_id };
        api::call::<Value>(self.api.request(LightMethod::Patch, route, Some(&edit))?).await.map(drop)
    }

    /// While Discord knows the nonce, it answers a repeat with the first message, and posts no second one.
    pub(super) async fn repeat_with_nonce(&self, sending: &Sending) -> Option<Receipt> {
        // A file could take longer to upload than the nonce lasts.
        let is_quick = matches!(sending.part, Part::Text { .. });
        let is_fresh = (sending.began..sending.began + NONCE_TRUSTED).contains(&self.link.db.clock().now());
        if is_quick && is_fresh { self.post(sending).await.ok() } else { None }
    }

    /// History does not show nonces, so this goes by content.
    pub(super) async fn look_for(&self, sending: &Sending) -> Result<Sighting, Trouble> {
        let before = self.link.place_before(sending, api::order_at).await?;
        let mut ours = self.history(&sending.route.chat, before).await?;
        ours.retain(|message| message["author"]["bot"] == true);
        let is_it = |message: &&Value| match &sending.part {
            Part::File(file) => message["attachments"][0]["size"] == file.size,
            text => [&message["content"], &message["embeds"][0]["description"]]
                .iter()
                .any(|shown| shown.as_str().map(str::trim) == Some(markup(text).trim())),
        };
        Ok(match ours.iter().find(is_it).and_then(receipt) {
            Some(receipt) => Sighting::Found(receipt),
            None if ours.is_empty() => Sighting::Absent,
            None => Sighting::Unclear,
        })
    }
}

fn markup(part: &Part) -> &str {
    match part {
        Part::Text { markup, plain } => markup.as_ref().unwrap_or(plain),
        Part::File(_) => "",
    }
}

fn draw(sending: &Sending) -> Drawn {
    let button = |(label, press): &(String, Press)| {
        CreateButton::new(press.to_string()).label(shorten(label, LONGEST_LABEL - 1)).style(ButtonStyle::Secondary)
    };
    let row = |buttons: &[(String, Press)]| CreateActionRow::Buttons(buttons.iter().map(button).collect());
    let (rows, markup) = (sending.buttons.chunks(BUTTONS_IN_A_ROW).map(row).collect(), markup(&sending.part));
    if markup.encode_utf16().count() <= Content::LIMIT {
        // A preview makes Discord fetch an address that a model wrote, which could carry data out.
        Drawn { content: markup.into(), embeds: Vec::new(), flags: MessageFlags::SUPPRESS_EMBEDS, rows }
    } else {
        // An address inside an embed gets no preview.
        let embeds = vec![CreateEmbed::new().description(markup)];
        Drawn { content: String::new(), embeds, flags: MessageFlags::empty(), rows }
    }
}

fn receipt(message: &Value) -> Option<Receipt> {
    api::order(message).map(|order| Receipt { id: order.to_string(), order, at: Some(api::time_of(order)) })
}

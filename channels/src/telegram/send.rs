use nightjar_outbox::{Receipt, SendError, Sending};
use nightjar_store::{Attachment, Blobs, Route};
use reqwest::multipart::{self, Form};
use teloxide::{
    payloads::{EditMessageText, SendChatAction, SendMessage},
    types::{
        ChatAction, ChatId, InlineKeyboardButton, InlineKeyboardMarkup, LinkPreviewOptions, Message, MessageId,
        ParseMode, ThreadId,
    },
};

use super::api::{self, Api};
use crate::{Trouble, http};

/// A preview makes Telegram fetch an address that a model wrote, which could carry data out.
const NO_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

const LARGEST_PHOTO: u64 = 10_000_000;
const DOCUMENT: &str = "Document";

pub(super) async fn text(api: &Api, sending: &Sending) -> Result<Receipt, SendError> {
    let markup = sending.part.markup();
    let mut request = SendMessage::new(chat(&sending.route)?, markup.unwrap_or(sending.part.plain()));
    request.parse_mode = markup.map(|_| ParseMode::Html);
    request.link_preview_options = Some(NO_PREVIEW);
    request.message_thread_id = thread(&sending.route);
    request.reply_markup = keyboard(sending).map(Into::into);
    receipt(api.call(request).await)
}

/// As something that shows or plays in the chat if Telegram takes it so, and otherwise as a document.
pub(super) async fn file(api: &Api, route: &Route, file: &Attachment, blobs: &Blobs) -> Result<Receipt, SendError> {
    let unreadable = |error| SendError::Refused(format!("{} cannot be read: {error}", file.name));
    let kind = match infer::get_from_path(blobs.path(file)).map_err(unreadable)?.map(|kind| kind.extension()) {
        Some("jpg" | "png" | "webp") if file.size <= LARGEST_PHOTO => "Photo",
        Some("gif") => "Animation",
        Some("opus") => "Voice",
        Some("mp3" | "m4a") => "Audio",
        Some("mp4") => "Video",
        _ => DOCUMENT,
    };
    match receipt(upload(api, route, kind, http::form_part(blobs, file).await?).await) {
        // Such as a photo that is too long and narrow, or a voice note to somebody who takes none.
        Err(SendError::Refused(_)) if kind != DOCUMENT => {
            receipt(upload(api, route, DOCUMENT, http::form_part(blobs, file).await?).await)
        }
        sent => sent,
    }
}

async fn upload(api: &Api, route: &Route, kind: &str, file: multipart::Part) -> Result<Message, Trouble> {
    let form = Form::new().text("chat_id", route.chat.clone());
    let form = route.thread.iter().fold(form, |form, thread| form.text("message_thread_id", thread.clone()));
    let request = api.request(&format!("Send{kind}")).multipart(form.part(kind.to_lowercase(), file));
    api::result(request.timeout(http::UPLOAD_LIMIT)).await
}

fn receipt(sent: Result<Message, Trouble>) -> Result<Receipt, SendError> {
    let sent = sent.map_err(classify)?;
    Ok(Receipt { id: sent.id.to_string(), order: sent.id.0.into(), at: Some(sent.date.into()) })
}

pub(super) async fn edit(api: &Api, platform_id: &str, sending: &Sending) -> Result<(), SendError> {
    let id = platform_id.parse().map_err(|_| SendError::Refused("that is not a Telegram message".into()))?;
    let mut request = EditMessageText::new(chat(&sending.route)?, MessageId(id), sending.part.plain());
    request.link_preview_options = Some(NO_PREVIEW);
    request.reply_markup = keyboard(sending);
    api.call(request).await.map(drop).map_err(classify)
}

fn keyboard(sending: &Sending) -> Option<InlineKeyboardMarkup> {
    let rows = sending.buttons.iter().map(|(label, press)| [InlineKeyboardButton::callback(label, press.to_string())]);
    (!sending.buttons.is_empty()).then(|| InlineKeyboardMarkup::new(rows))
}

pub(super) async fn typing(api: &Api, route: &Route) {
    if let Ok(chat) = chat(route) {
        let mut request = SendChatAction::new(chat, ChatAction::Typing);
        request.message_thread_id = thread(route);
        let _ = api.call(request).await;
    }
}

fn chat(route: &Route) -> Result<ChatId, SendError> {
    route.chat.parse().map(ChatId).map_err(|_| SendError::Refused("that is not a Telegram chat".into()))
}

fn thread(route: &Route) -> Option<ThreadId> {
    Some(ThreadId(MessageId(route.thread.as_ref()?.parse().ok()?)))
}

fn classify(trouble: Trouble) -> SendError {
    let says = |words: &str| matches!(&trouble, Trouble::Refused(why) if why.to_lowercase().contains(words));
    if says("entit") && says("bad request") || says("can't parse") {
        SendError::MarkupRefused
    } else if says("thread not found") {
        SendError::ThreadGone
    } else {
        trouble.into()
    }
}

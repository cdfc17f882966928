//! Sending, and what each failure says about whether the message arrived.

use nightjar_outbox::{Receipt, SendError, Sending};
use nightjar_store::{
    Attachment, Blobs, Route,
    text::{root_cause, shorten},
};
use teloxide::{
    ApiError, Bot, RequestError,
    requests::Requester,
    types::{
        ChatAction, ChatId, InlineKeyboardButton, InlineKeyboardMarkup, InputFile, LinkPreviewOptions, Message,
        MessageId, ParseMode, ThreadId,
    },
};

use crate::Trouble;

/// A preview makes Telegram fetch an address that a model wrote, which could carry data out.
const NO_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

const LARGEST_PHOTO: u64 = 10_000_000;

pub(super) async fn text(bot: &Bot, sending: &Sending) -> Result<Receipt, SendError> {
    let markup = sending.part.markup();
    let mut request = bot.send_message(chat(&sending.route)?, markup.unwrap_or(sending.part.plain()));
    request.parse_mode = markup.map(|_| ParseMode::Html);
    request.link_preview_options = Some(NO_PREVIEW);
    request.message_thread_id = thread(&sending.route);
    request.reply_markup = keyboard(sending).map(Into::into);
    receipt(request.await)
}

/// As something that shows or plays in the chat if Telegram takes it so, and otherwise as a document.
pub(super) async fn file(bot: &Bot, route: &Route, file: &Attachment, blobs: &Blobs) -> Result<Receipt, SendError> {
    let (chat, path) = (chat(route)?, blobs.path(file));
    let unreadable = |error| SendError::Refused(format!("{} cannot be read: {error}", file.name));
    let kind = infer::get_from_path(&path).map_err(unreadable)?.map(|kind| kind.extension());
    // The requests share no trait for their fields.
    macro_rules! send {
        ($method:ident) => {{
            let mut request = bot.$method(chat, InputFile::file(&path).file_name(file.name.clone()));
            request.message_thread_id = thread(route);
            receipt(request.await)
        }};
    }
    let inline = match kind {
        Some("jpg" | "png" | "webp") if file.size <= LARGEST_PHOTO => send!(send_photo),
        Some("gif") => send!(send_animation),
        Some("opus") => send!(send_voice),
        Some("mp3" | "m4a") => send!(send_audio),
        Some("mp4") => send!(send_video),
        _ => return send!(send_document),
    };
    // Such as a photo that is too long and narrow, or a voice note to somebody who takes none.
    if matches!(inline, Err(SendError::Refused(_))) { send!(send_document) } else { inline }
}

fn receipt(sent: Result<Message, RequestError>) -> Result<Receipt, SendError> {
    let sent = sent.map_err(classify)?;
    Ok(Receipt { id: sent.id.to_string(), order: sent.id.0.into(), at: Some(sent.date.into()) })
}

pub(super) async fn edit(bot: &Bot, platform_id: &str, sending: &Sending) -> Result<(), SendError> {
    let id = platform_id.parse().map_err(|_| SendError::Refused("that is not a Telegram message".into()))?;
    let mut request = bot.edit_message_text(chat(&sending.route)?, MessageId(id), sending.part.plain());
    request.link_preview_options = Some(NO_PREVIEW);
    request.reply_markup = keyboard(sending);
    request.await.map(drop).map_err(classify)
}

fn keyboard(sending: &Sending) -> Option<InlineKeyboardMarkup> {
    let rows = sending.buttons.iter().map(|(label, press)| [InlineKeyboardButton::callback(label, press.to_string())]);
    (!sending.buttons.is_empty()).then(|| InlineKeyboardMarkup::new(rows))
}

pub(super) async fn typing(bot: &Bot, route: &Route) {
    if let Ok(chat) = chat(route) {
        let mut request = bot.send_chat_action(chat, ChatAction::Typing);
        request.message_thread_id = thread(route);
        let _ = request.await;
    }
}

fn chat(route: &Route) -> Result<ChatId, SendError> {
    route.chat.parse().map(ChatId).map_err(|_| SendError::Refused("that is not a Telegram chat".into()))
}

fn thread(route: &Route) -> Option<ThreadId> {
    Some(ThreadId(MessageId(route.thread.as_ref()?.parse().ok()?)))
}

fn classify(error: RequestError) -> SendError {
    let is_bad =
        |description: &str, about| description.starts_with("Bad Request") && description.to_lowercase().contains(about);
    match &error {
        RequestError::Api(ApiError::CantParseEntities(_) | ApiError::CantParseUrl) => SendError::MarkupRefused,
        RequestError::Api(ApiError::Unknown(text)) if is_bad(text, "thread not found") => SendError::ThreadGone,
        RequestError::Api(ApiError::Unknown(text)) if is_bad(text, "entit") => SendError::MarkupRefused,
        _ => Trouble::from(error).into(),
    }
}

impl From<RequestError> for Trouble {
    fn from(error: RequestError) -> Self {
        let why = describe(&error);
        let login = || Self::Login("Telegram refused the token. Get a new one from @BotFather".into());
        match error {
            RequestError::RetryAfter(delay) => Self::Limited(Some(delay.duration())),
            RequestError::Network(error) if error.is_connect() => Self::Unreachable(why),
            RequestError::Network(_) | RequestError::InvalidJson { .. } | RequestError::Io(_) => Self::Unanswered(why),
            RequestError::Api(ApiError::InvalidToken) => login(),
            // teloxide drops the status code, but Telegram begins each description with the status's name.
            RequestError::Api(ApiError::Unknown(description)) => match description.split(':').next() {
                Some("Unauthorized") => login(),
                Some("Too Many Requests") => Self::Limited(None),
                Some("Bad Request" | "Forbidden") => Self::Refused(why),
                _ => Self::Unanswered(why),
            },
            RequestError::Api(_) | RequestError::MigrateToChatId(_) => Self::Refused(why),
        }
    }
}

/// Short, and without the token or a response's body.
fn describe(error: &RequestError) -> String {
    match error {
        RequestError::Api(ApiError::Unknown(description)) => shorten(description, 200),
        RequestError::InvalidJson { .. } => "the answer was not Telegram's".into(),
        other => root_cause(other),
    }
}

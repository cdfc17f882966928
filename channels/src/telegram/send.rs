//! Sending, and what each failure says about whether the message arrived.

use nightjar_outbox::{Part, Receipt, SendError, Sending};
use nightjar_store::{
    Blobs, Route,
    text::{root_cause, shorten},
};
use teloxide::{
    ApiError, Bot, RequestError,
    requests::Requester,
    types::{
        ChatAction, ChatId, InlineKeyboardButton, InlineKeyboardMarkup, InputFile, LinkPreviewOptions, MessageId,
        ParseMode, ThreadId,
    },
};

/// A preview makes Telegram fetch an address that a model wrote, which could carry data out.
const NO_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

pub(super) async fn part(bot: &Bot, blobs: &Blobs, sending: &Sending) -> Result<Receipt, SendError> {
    let route = &sending.route;
    let sent = match &sending.part {
        Part::Text { markup, plain } => {
            let mut request = bot.send_message(chat(route)?, markup.as_ref().unwrap_or(plain));
            request.parse_mode = markup.as_ref().map(|_| ParseMode::Html);
            request.link_preview_options = Some(NO_PREVIEW);
            request.message_thread_id = thread(route);
            request.reply_markup = keyboard(sending).map(Into::into);
            request.await
        }
        Part::File(file) => {
            let mut request =
                bot.send_document(chat(route)?, InputFile::file(blobs.path(file)).file_name(file.name.clone()));
            request.message_thread_id = thread(route);
            request.await
        }
    };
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
    let why = describe(&error);
    let not_sent = |retry_after| SendError::NotSent { why: why.clone(), retry_after };
    match error {
        RequestError::RetryAfter(delay) => not_sent(Some(delay.duration())),
        RequestError::Network(error) if error.is_connect() => not_sent(None),
        RequestError::Network(_) | RequestError::InvalidJson { .. } | RequestError::Io(_) => SendError::Unknown(why),
        RequestError::Api(ApiError::InvalidToken) => not_sent(None),
        RequestError::Api(ApiError::CantParseEntities(_) | ApiError::CantParseUrl) => SendError::MarkupRefused,
        // teloxide drops the status code, but Telegram begins each description with the status's name.
        RequestError::Api(ApiError::Unknown(description)) => match description.split(':').next() {
            Some("Too Many Requests" | "Unauthorized") => not_sent(None),
            Some("Bad Request") if description.contains("thread not found") => SendError::ThreadGone,
            Some("Bad Request") if description.to_lowercase().contains("entit") => SendError::MarkupRefused,
            Some("Bad Request" | "Forbidden") => SendError::Refused(why),
            _ => SendError::Unknown(why),
        },
        RequestError::Api(_) | RequestError::MigrateToChatId(_) => SendError::Refused(why),
    }
}

/// Short, and without the token or a response's body.
pub(super) fn describe(error: &RequestError) -> String {
    match error {
        RequestError::Api(ApiError::Unknown(description)) => shorten(description, 200),
        RequestError::InvalidJson { .. } => "the answer was not Telegram's".into(),
        other => root_cause(other),
    }
}

//! Sending, and what each failure says about whether the message arrived.

use nightjar_outbox::{Receipt, SendError, Sending};
use nightjar_store::{
    Route,
    text::{root_cause, shorten},
};
use teloxide::{
    ApiError, Bot, RequestError,
    requests::Requester,
    types::{
        ChatAction, ChatId, InlineKeyboardButton, InlineKeyboardMarkup, LinkPreviewOptions, MessageId, ParseMode,
        ThreadId,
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

pub(super) async fn message(bot: &Bot, sending: &Sending) -> Result<Receipt, SendError> {
    let Sending { route, part, buttons, .. } = sending;
    let mut request = bot.send_message(chat(route)?, part.markup.as_ref().unwrap_or(&part.plain));
    request.parse_mode = part.markup.as_ref().map(|_| ParseMode::Html);
    request.link_preview_options = Some(NO_PREVIEW);
    request.message_thread_id = thread(route);
    if !buttons.is_empty() {
        let rows = buttons.iter().map(|(label, data)| [InlineKeyboardButton::callback(label, data)]);
        request.reply_markup = Some(InlineKeyboardMarkup::new(rows).into());
    }
    request.await.map(|sent| Receipt(sent.id.to_string())).map_err(classify)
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

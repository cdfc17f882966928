//! The methods that put a message in the chat, change it or remove it.

use serde_json::{Value, json};

use super::{
    Shared, Shown,
    api::{Refusal, bad_request},
    html, markdown,
};
use crate::chat::{Files, list};

const LARGEST_PHOTO: usize = 10 << 20;
const LARGEST_UPLOAD: usize = 50 << 20;

pub(super) fn send_text(shared: &Shared, parameters: Value) -> Result<Value, Refusal> {
    send(shared, Shown { text: text(&parameters)?, parameters, ..Shown::default() })
}

pub(super) fn send_file(shared: &Shared, kind: &str, parameters: Value, mut files: Files) -> Result<Value, Refusal> {
    let field = parameters[kind].as_str().map_or(kind, |named| named.trim_start_matches("attach://"));
    let file = files.remove(field).ok_or_else(|| bad_request(&format!("there is no {kind} in the request")))?;
    match file.1.len() {
        0 => Err(bad_request("file must be non-empty")),
        size if size > LARGEST_UPLOAD => Err(Refusal(413, "Request Entity Too Large".into())),
        size if size > LARGEST_PHOTO && kind == "photo" => Err(bad_request("file is too big for a photo")),
        _ => send(shared, Shown { file: Some(file), parameters, ..Shown::default() }),
    }
}

fn send(shared: &Shared, mut shown: Shown) -> Result<Value, Refusal> {
    shown.thread = shown.parameters["message_thread_id"].as_i64();
    shown.parameters["chat_id"].as_i64().ok_or_else(|| bad_request("chat not found"))?;
    shown.buttons = buttons(&shown.parameters)?;
    Ok(shared.chat.change(|chat| {
        shown.id = chat.next_id();
        let message = shared.as_message(&shown);
        chat.shown.push(shown);
        message
    }))
}

/// Replaces a message's buttons, and its text if one is given.
pub(super) fn edit(shared: &Shared, parameters: &Value, text: Option<String>) -> Result<Value, Refusal> {
    let buttons = buttons(parameters)?;
    shared.chat.change(|chat| {
        let shown = chat.shown.iter_mut().rfind(|shown| parameters["message_id"] == shown.id);
        let shown = shown.ok_or_else(|| bad_request("message to edit not found"))?;
        let text = text.unwrap_or_else(|| shown.text.clone());
        if shown.text == text && shown.buttons == buttons {
            return Err(bad_request(
                "message is not modified: specified new message content and reply markup are exactly the same as a \
                 current content and reply markup of the message",
            ));
        }
        (shown.text, shown.buttons) = (text, buttons);
        Ok(shared.as_message(shown))
    })
}

pub(super) fn delete(shared: &Shared, parameters: &Value) -> Result<Value, Refusal> {
    shared.chat.change(|chat| {
        let position = chat.shown.iter().rposition(|shown| parameters["message_id"] == shown.id);
        chat.shown.remove(position.ok_or_else(|| bad_request("message to delete not found"))?);
        Ok(json!(true))
    })
}

/// What a reader sees. The old `Markdown` mode is shown as it was sent.
pub(super) fn text(parameters: &Value) -> Result<String, Refusal> {
    let sent = parameters["text"].as_str().unwrap_or_default();
    let visible = match parameters["parse_mode"].as_str().map(str::to_lowercase).as_deref() {
        Some("html") => html::visible(sent),
        Some("markdownv2") => markdown::visible(sent),
        _ => Ok(sent.into()),
    };
    let text = visible.map_err(|why| bad_request(&format!("can't parse entities: {why}")))?;
    match text.trim().encode_utf16().count() {
        0 => Err(bad_request("message text is empty")),
        4097.. => Err(bad_request("message is too long")),
        _ => Ok(text),
    }
}

/// Those that call the bot back. One that opens a link does not.
fn buttons(parameters: &Value) -> Result<Vec<(String, String)>, Refusal> {
    let all = list(&parameters["reply_markup"]["inline_keyboard"]).iter().flat_map(list);
    let button = |button: &Value| match (button["text"].as_str(), button["callback_data"].as_str()) {
        (Some(label), Some(data)) if (1..=64).contains(&data.len()) => Ok((label.into(), data.into())),
        _ => Err(bad_request("BUTTON_DATA_INVALID")),
    };
    all.filter(|button| !button["url"].is_string()).map(button).collect()
}

//! The side that the bot calls, with Telegram's rules and its words for each refusal.

use axum::{
    Json, Router,
    extract::{Path, Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Value, json};

use super::{Chat, Fault, Shared, Shown, TOKEN, bot, html};
use crate::{
    chat::{Calls, Files},
    hang_up,
};

const LARGEST_DOWNLOAD: usize = 20 << 20;
const LARGEST_PHOTO: usize = 10 << 20;
const LARGEST_UPLOAD: usize = 50 << 20;

struct Refusal(u16, String);

fn bad_request(why: &str) -> Refusal {
    Refusal(400, format!("Bad Request: {why}"))
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = json!({ "ok": false, "error_code": self.0, "description": self.1 });
        (StatusCode::from_u16(self.0).unwrap(), Json(body)).into_response()
    }
}

pub(super) fn router(shared: Shared) -> Router {
    Router::new()
        .route("/{token}/{method}", post(handle))
        .route("/file/{token}/files/{file}", get(download))
        .with_state(shared)
}

async fn handle(
    State(shared): State<Shared>,
    Path((token, method)): Path<(String, String)>,
    request: Request,
) -> Response {
    if token != format!("bot{TOKEN}") {
        return Refusal(401, "Unauthorized".into()).into_response();
    }
    let Some((parameters, files)) = Calls::read(request).await else { return hang_up() };
    let method = method.to_lowercase();
    let fault = shared.chat.change(|chat| chat.calls.record(&method, &parameters));
    let answer = async {
        let result = call(&shared, &method, parameters, files).await;
        result.map(|result| Json(json!({ "ok": true, "result": result }))).into_response()
    };
    Fault::meet(fault, refuse, answer).await
}

fn refuse(status: u16, why: &str, retry_after: Option<u32>) -> Response {
    let Some(seconds) = retry_after else { return Refusal(status, why.into()).into_response() };
    let why = format!("Too Many Requests: retry after {seconds}");
    let body = json!({ "ok": false, "error_code": 429, "description": why, "parameters": { "retry_after": seconds } });
    (StatusCode::TOO_MANY_REQUESTS, Json(body)).into_response()
}

async fn download(State(shared): State<Shared>, Path((token, number)): Path<(String, usize)>) -> Response {
    if token != format!("bot{TOKEN}") {
        return StatusCode::NOT_FOUND.into_response();
    }
    let fault = shared.chat.change(|chat| chat.calls.record("download", &json!(number)));
    Fault::serve_file(fault, shared.chat.read(|chat| chat.files[number].clone())).await
}

async fn call(shared: &Shared, method: &str, parameters: Value, mut files: Files) -> Result<Value, Refusal> {
    match method {
        "getupdates" => get_updates(shared, &parameters).await,
        "getme" => {
            let mut me = bot();
            let abilities = "can_join_groups can_read_all_group_messages supports_inline_queries has_main_web_app";
            abilities.split(' ').for_each(|ability| me[ability] = json!(false));
            Ok(me)
        }
        "sendmessage" => send(shared, Shown { text: text(&parameters)?, parameters, ..Shown::default() }),
        "senddocument" | "sendphoto" | "sendanimation" | "sendaudio" | "sendvideo" | "sendvoice" => {
            let kind = method.trim_start_matches("send");
            let field = parameters[kind].as_str().map_or(kind, |named| named.trim_start_matches("attach://"));
            let file = files.remove(field).ok_or_else(|| bad_request(&format!("there is no {kind} in the request")))?;
            match file.1.len() {
                0 => Err(bad_request("file must be non-empty")),
                size if size > LARGEST_UPLOAD => Err(Refusal(413, "Request Entity Too Large".into())),
                size if size > LARGEST_PHOTO && kind == "photo" => Err(bad_request("file is too big for a photo")),
                _ => send(shared, Shown { file: Some(file), parameters, ..Shown::default() }),
            }
        }
        "getfile" => {
            let id = parameters["file_id"].as_str().unwrap_or_default();
            match shared.chat.read(|chat| Some(chat.files.get(id.parse::<usize>().ok()?)?.len())) {
                None => Err(bad_request("invalid file_id")),
                Some(size) if size > LARGEST_DOWNLOAD => Err(bad_request("file is too big")),
                Some(size) => Ok(
                    json!({ "file_id": id, "file_unique_id": id, "file_size": size, "file_path": format!("files/{id}") }),
                ),
            }
        }
        "editmessagetext" => edit(shared, &parameters),
        "deletewebhook" => {
            shared.chat.change(|chat| {
                chat.webhook = false;
                chat.pending.retain(|_| parameters["drop_pending_updates"] != true);
            });
            Ok(json!(true))
        }
        "sendchataction" | "answercallbackquery" => Ok(json!(true)),
        _ => Err(Refusal(404, "Not Found".into())),
    }
}

async fn get_updates(shared: &Shared, parameters: &Value) -> Result<Value, Refusal> {
    let offset = parameters["offset"].as_i64().unwrap_or_default();
    let poll = shared.chat.change(|chat| {
        chat.pending.retain(|update| chat.webhook || update["update_id"].as_i64() >= Some(offset));
        chat.poll += 1;
        chat.poll
    });
    let conflict = |why: &str| Some(Err(Refusal(409, format!("Conflict: {why}"))));
    let answer = |chat: &Chat| {
        if chat.webhook {
            conflict(
                "can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first",
            )
        } else if chat.poll != poll {
            conflict("terminated by other getUpdates request; make sure that only one bot instance is running")
        } else if chat.calls.will_fail("getupdates") {
            Some(Ok(json!([])))
        } else {
            let waits = parameters["timeout"].as_u64() > Some(0) && chat.pending.is_empty();
            (!waits).then(|| Ok(chat.pending.iter().take(100).cloned().collect()))
        }
    };
    shared.chat.find(answer).await
}

fn text(parameters: &Value) -> Result<String, Refusal> {
    let mut text = parameters["text"].as_str().unwrap_or_default().to_owned();
    if parameters["parse_mode"] == "HTML" {
        text = html::visible(&text).map_err(|why| bad_request(&format!("can't parse entities: {why}")))?;
    }
    match text.trim().encode_utf16().count() {
        0 => Err(bad_request("message text is empty")),
        4097.. => Err(bad_request("message is too long")),
        _ => Ok(text),
    }
}

fn buttons(parameters: &Value) -> Result<Vec<(String, String)>, Refusal> {
    let rows = parameters["reply_markup"]["inline_keyboard"].as_array().into_iter().flatten();
    let button = |button: &Value| match (button["text"].as_str(), button["callback_data"].as_str()) {
        (Some(label), Some(data)) if (1..=64).contains(&data.len()) => Ok((label.into(), data.into())),
        _ => Err(bad_request("BUTTON_DATA_INVALID")),
    };
    rows.flat_map(|row| row.as_array().into_iter().flatten()).map(button).collect()
}

fn send(shared: &Shared, mut shown: Shown) -> Result<Value, Refusal> {
    shown.thread = shown.parameters["message_thread_id"].as_i64();
    shown.parameters["chat_id"].as_i64().ok_or_else(|| bad_request("chat not found"))?;
    shown.buttons = buttons(&shown.parameters)?;
    Ok(shared.chat.change(|chat| {
        shown.id = chat.next_id();
        chat.shown.push(shown.clone());
        shared.as_message(&shown)
    }))
}

fn edit(shared: &Shared, parameters: &Value) -> Result<Value, Refusal> {
    let (text, buttons) = (text(parameters)?, buttons(parameters)?);
    shared.chat.change(|chat| {
        let shown = chat.shown.iter_mut().find(|shown| parameters["message_id"] == shown.id);
        let shown = shown.ok_or_else(|| bad_request("message to edit not found"))?;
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

//! The side that the bot calls, with Telegram's rules and its words for each refusal.

use std::time::Duration;

use axum::{
    Form, Json, Router,
    extract::{FromRequest, Path, Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use serde_json::{Value, json};

use super::{Chat, Fault, Shared, TOKEN, bot, messages};
use crate::{
    chat::{Calls, Files},
    hang_up,
};

const LARGEST_DOWNLOAD: usize = 20 << 20;

/// The parameters that are read here and are not text. A client may send any of them as JSON in a string.
const TYPED: [&str; 8] = [
    "chat_id",
    "drop_pending_updates",
    "limit",
    "message_id",
    "message_thread_id",
    "offset",
    "reply_markup",
    "timeout",
];

pub(super) struct Refusal(pub u16, pub String);

pub(super) fn bad_request(why: &str) -> Refusal {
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
        .route("/{token}/{method}", get(handle).post(handle))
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
    let Some((parameters, files)) = read(request).await else { return hang_up() };
    let method = method.to_lowercase();
    let fault = shared.chat.change(|chat| {
        chat.calls.record(&method, &parameters).or(chat.lasting_fault.clone().filter(|_| method == "sendmessage"))
    });
    let answer = async {
        let result = call(&shared, &method, parameters, files).await;
        result.map(|result| Json(json!({ "ok": true, "result": result }))).into_response()
    };
    Fault::meet(fault, refuse, answer).await
}

/// In any of the four ways that Telegram takes parameters. `None` if the request broke off.
async fn read(request: Request) -> Option<(Value, Files)> {
    let kind = request.headers().get("content-type");
    let (mut parameters, files) = if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/x-www-form")) {
        (Form::<Value>::from_request(request, &()).await.ok()?.0, Files::new())
    } else {
        Calls::read(request).await?
    };
    for name in TYPED {
        if let Some(value) = parameters[name].as_str().and_then(|text| serde_json::from_str(text).ok()) {
            parameters[name] = value;
        }
    }
    Some((parameters, files))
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

async fn call(shared: &Shared, method: &str, parameters: Value, files: Files) -> Result<Value, Refusal> {
    match method {
        "getupdates" => get_updates(shared, &parameters).await,
        "getme" => Ok(get_me()),
        "getfile" => get_file(shared, parameters["file_id"].as_str().unwrap_or_default()),
        "sendmessage" => messages::send_text(shared, parameters),
        "senddocument" | "sendphoto" | "sendanimation" | "sendaudio" | "sendvideo" | "sendvoice" => {
            messages::send_file(shared, method.trim_start_matches("send"), parameters, files)
        }
        "editmessagetext" => messages::edit(shared, &parameters, Some(messages::text(&parameters)?)),
        "editmessagereplymarkup" => messages::edit(shared, &parameters, None),
        "deletemessage" => messages::delete(shared, &parameters),
        "getwebhookinfo" => Ok(shared.chat.read(|chat| {
            let url = if chat.webhook { "https://example.com/hook" } else { "" };
            json!({ "url": url, "has_custom_certificate": false, "pending_update_count": chat.pending.len() })
        })),
        "deletewebhook" => {
            shared.chat.change(|chat| {
                chat.webhook = false;
                chat.pending.retain(|_| parameters["drop_pending_updates"] != true);
            });
            Ok(json!(true))
        }
        "getmycommands" => Ok(json!([])),
        // These leave no message in the chat. A draft is a preview, which fades unless its text is then sent.
        "answercallbackquery"
        | "deletemycommands"
        | "sendchataction"
        | "sendmessagedraft"
        | "setchatmenubutton"
        | "setmessagereaction"
        | "setmycommands"
        | "setmydescription"
        | "setmyshortdescription" => Ok(json!(true)),
        _ => {
            shared.chat.change(|chat| chat.unknown_methods.insert(method.into()));
            Err(Refusal(404, "Not Found".into()))
        }
    }
}

fn get_me() -> Value {
    let abilities =
        "can_join_groups can_read_all_group_messages supports_inline_queries can_connect_to_business has_main_web_app";
    let mut me = bot();
    abilities.split(' ').for_each(|ability| me[ability] = json!(false));
    me
}

fn get_file(shared: &Shared, id: &str) -> Result<Value, Refusal> {
    let size = shared.chat.read(|chat| Some(chat.files.get(id.parse::<usize>().ok()?)?.len()));
    if size.ok_or_else(|| bad_request("invalid file_id"))? > LARGEST_DOWNLOAD {
        return Err(bad_request("file is too big"));
    }
    Ok(json!({ "file_id": id, "file_unique_id": id, "file_size": size, "file_path": format!("files/{id}") }))
}

async fn get_updates(shared: &Shared, parameters: &Value) -> Result<Value, Refusal> {
    let poll = shared.chat.change(|chat| {
        let offset = parameters["offset"].as_i64().filter(|_| !chat.webhook).unwrap_or_default();
        // A negative offset counts from the end.
        let first = if offset < 0 { chat.last_update_id + 1 + offset } else { offset };
        chat.pending.retain(|update| update["update_id"].as_i64() >= Some(first));
        chat.polls += 1;
        chat.polls
    });
    let limit = parameters["limit"].as_u64().unwrap_or(100).clamp(1, 100) as usize;
    let seconds = parameters["timeout"].as_u64().unwrap_or_default();
    let conflict = |why: &str| Some(Err(Refusal(409, format!("Conflict: {why}"))));
    let answer = |chat: &Chat| {
        if chat.webhook {
            conflict(
                "can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first",
            )
        } else if chat.polls != poll {
            conflict("terminated by other getUpdates request; make sure that only one bot instance is running")
        } else if chat.calls.will_fail("getupdates") {
            Some(Ok(json!([])))
        } else {
            let waits = seconds > 0 && chat.pending.is_empty();
            (!waits).then(|| Ok(chat.pending.iter().take(limit).cloned().collect()))
        }
    };
    // In real time, so that a test which moves its clock does not end the poll.
    tokio::time::timeout(Duration::from_secs(seconds), shared.chat.find(answer)).await.unwrap_or(Ok(json!([])))
}

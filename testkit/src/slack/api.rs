//! The side that the bot calls, with Slack's rules and its code for each refusal.

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Path, Request, State, WebSocketUpgrade},
    http::{HeaderMap, StatusCode},
    response::{Html, IntoResponse, Redirect, Response},
    routing::{any, get, post},
};
use serde_json::{Value, json};

use super::{APP_TOKEN, BOT_TOKEN, CHAT, File, OWNER, Shared, blocks, micros};
use crate::{
    chat::{Calls, Fault, Protocol, Reaction, Shown, list, text},
    hang_up,
};

const MOST_SOCKETS: usize = 10;

type Answer = Result<Value, &'static str>;

pub(super) fn router(shared: Shared) -> Router {
    Router::new()
        .route("/api/{method}", any(handle))
        .route("/link/{ticket}", get(link))
        .route("/upload/{file}", post(upload))
        .route("/files-pri/{file}", get(download))
        .route("/sign-in", get(Html("<p>Sign in to Slack</p>")))
        .with_state(shared)
}

/// Slack refuses with a 200, unless it is a rate limit or its gateway that refuses.
fn refuse(status: u16, code: &str, retry_after: Option<u32>) -> Response {
    let status = if status == 429 || status >= 500 { status } else { 200 };
    let body = json!({ "ok": false, "error": if status == 429 { "ratelimited" } else { code } });
    let header = retry_after.map(|seconds| [("retry-after", seconds.to_string())]);
    (StatusCode::from_u16(status).unwrap(), header, Json(body)).into_response()
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    headers.get("authorization")?.to_str().ok()?.strip_prefix("Bearer ")
}

async fn handle(State(shared): State<Shared>, Path(method): Path<String>, request: Request) -> Response {
    match (bearer(request.headers()), method == "apps.connections.open") {
        (Some(APP_TOKEN), true) | (Some(BOT_TOKEN), false) => {}
        (Some(APP_TOKEN | BOT_TOKEN), _) => return refuse(200, "not_allowed_token_type", None),
        _ => return refuse(200, "invalid_auth", None),
    }
    let Some((parameters, _)) = Calls::read(request).await else { return hang_up() };
    let fault = shared.workspace.change(|workspace| workspace.calls.record(&method, &parameters));
    let answer = async {
        call(&shared, &method, &parameters).map_err(|code| refuse(200, code, None)).map(|mut answer| {
            answer["ok"] = json!(true);
            Json(answer)
        })
    };
    Fault::meet(fault, refuse, async { answer.await.into_response() }).await
}

fn call(shared: &Shared, method: &str, parameters: &Value) -> Answer {
    let chat = parameters.get("channel").or(parameters.get("channel_id"));
    if chat.is_some_and(|chat| *chat != CHAT) {
        return Err("channel_not_found");
    }
    match method {
        "auth.test" => Ok(json!({
            "url": "https://test.slack.com/", "team": "Test", "team_id": "T1", "user": "test_bot", "user_id": "U0BOT",
            "bot_id": "B1",
        })),
        "apps.connections.open" => shared.workspace.change(|workspace| {
            let ticket = workspace.calls.of(method).len().to_string();
            workspace.tickets.push(ticket.clone());
            Ok(json!({ "url": format!("{}/link/{ticket}", workspace.url.replace("http", "ws")) }))
        }),
        "conversations.open" if parameters["users"] == OWNER || parameters["users"] == json!([OWNER]) => {
            Ok(json!({ "channel": { "id": CHAT } }))
        }
        "conversations.open" => Err("user_not_found"),
        "conversations.history" => history(shared, parameters, None),
        "conversations.replies" => {
            history(shared, parameters, Some(micros(&parameters["ts"]).ok_or("thread_not_found")?))
        }
        "chat.postMessage" => {
            let mut message = json!({ "text": parameters["text"], "blocks": parameters["blocks"] });
            // Metadata of a type with other punctuation is dropped, with only a warning.
            let kind = text(&parameters["metadata"]["event_type"]);
            if !kind.is_empty() && kind.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
                message["metadata"] = parameters["metadata"].clone();
            }
            show(shared, message, blocks::read(parameters, 40_000)?)
        }
        "chat.update" => update(shared, parameters),
        "chat.postEphemeral" => Ok(json!({ "message_ts": "1.000000" })),
        "assistant.threads.setStatus" => micros(&parameters["thread_ts"]).map(|_| json!({})).ok_or("invalid_thread_ts"),
        "files.getUploadURLExternal" => shared.workspace.change(|workspace| {
            let size = text(&parameters["length"]).parse().ok().filter(|size| *size > 0).ok_or("invalid_arguments")?;
            workspace.files.push(File { name: text(&parameters["filename"]).into(), size, ..File::default() });
            let number = workspace.files.len() - 1;
            Ok(json!({ "upload_url": format!("{}/upload/{number}", workspace.url), "file_id": format!("F{number}") }))
        }),
        "files.completeUploadExternal" => complete_upload(shared, parameters),
        _ => Err("unknown_method"),
    }
}

fn show(shared: &Shared, mut message: Value, mut shown: Shown) -> Answer {
    if let Some(thread) = shown.parameters.get("thread_ts") {
        let exists = |id: &i64| shared.workspace.read(|workspace| workspace.messages.contains_key(id));
        shown.thread = Some(micros(thread).filter(exists).ok_or("thread_not_found")?);
        message["thread_ts"] = thread.clone();
    }
    (message["user"], message["bot_id"], message["channel"]) = (json!("U0BOT"), json!("B1"), json!(CHAT));
    let (id, message) = shared.add(message);
    // The bot's own messages come back to it.
    shared.dispatch(message.clone());
    shared.workspace.change(|workspace| workspace.shown.push(Shown { id, ..shown }));
    Ok(json!({ "channel": CHAT, "ts": message["ts"], "message": message }))
}

fn update(shared: &Shared, parameters: &Value) -> Answer {
    let new = blocks::read(parameters, 4000)?;
    shared.workspace.change(|workspace| {
        let id = micros(&parameters["ts"]);
        let shown = workspace.shown.iter_mut().find(|shown| Some(shown.id) == id).ok_or("message_not_found")?;
        (shown.text, shown.buttons) = (new.text, new.buttons);
        Ok(json!({ "channel": CHAT, "ts": parameters["ts"], "text": parameters["text"] }))
    })
}

fn complete_upload(shared: &Shared, parameters: &Value) -> Answer {
    let [wanted] = list(&parameters["files"]) else { return Err("invalid_arguments") };
    let number: usize = text(&wanted["id"]).trim_start_matches('F').parse().map_err(|_| "file_not_found")?;
    let (file, description) = shared
        .workspace
        .change(|workspace| {
            // It can be called once for each file.
            let file = workspace.files.get_mut(number).filter(|file| !file.is_shared)?;
            file.is_shared = true;
            Some(((file.name.clone(), file.bytes.clone()?), workspace.describe_file(number)))
        })
        .ok_or("file_not_found")?;
    // Without a channel the file stays private.
    if parameters["channel_id"].is_string() {
        let shown = Shown { file: Some(file), parameters: parameters.clone(), ..Shown::default() };
        show(shared, json!({ "text": "", "files": [description] }), shown)?;
    }
    Ok(json!({ "files": [wanted] }))
}

/// A chat's history comes newest first and without replies. A thread's comes oldest first, after its parent.
fn history(shared: &Shared, parameters: &Value, thread: Option<i64>) -> Answer {
    let number = |name, usual: usize| text(&parameters[name]).parse().unwrap_or(usual);
    let (skipped, limit, oldest) = (number("cursor", 0), number("limit", 100).min(999), micros(&parameters["oldest"]));
    let mut messages = shared.workspace.read(|workspace| {
        let parent = |id: &i64, message: &Value| micros(&message["thread_ts"]).filter(|parent| parent != id);
        let wanted = workspace.messages.iter().filter(|(id, message)| {
            let is_after = Some(**id) > oldest && parent(id, message) == thread;
            message["channel"] == CHAT && (is_after || Some(**id) == thread)
        });
        wanted.map(|(_, message)| message.clone()).collect::<Vec<_>>()
    });
    match thread {
        Some(_) if messages.is_empty() => return Err("thread_not_found"),
        Some(_) => {}
        None => messages.reverse(),
    }
    let next = (messages.len() > skipped + limit).then(|| (skipped + limit).to_string());
    let mut page: Vec<_> = messages.into_iter().skip(skipped).take(limit).collect();
    for message in page.iter_mut().filter_map(Value::as_object_mut) {
        message.retain(|field, _| !field.starts_with("channel"));
        if parameters["include_all_metadata"] != "true" {
            message.remove("metadata");
        }
    }
    let metadata = json!({ "next_cursor": next.clone().unwrap_or_default() });
    Ok(json!({ "messages": page, "has_more": next.is_some(), "response_metadata": metadata }))
}

async fn upload(State(shared): State<Shared>, Path(number): Path<usize>, bytes: Bytes) -> StatusCode {
    shared.workspace.change(|workspace| match workspace.files.get_mut(number) {
        Some(file) if file.size == bytes.len() => {
            file.bytes = Some(bytes.into());
            StatusCode::OK
        }
        _ => StatusCode::BAD_REQUEST,
    })
}

async fn download(State(shared): State<Shared>, Path(number): Path<usize>, headers: HeaderMap) -> Response {
    let fault = shared.workspace.change(|workspace| workspace.calls.record("download", &json!(number)));
    let bytes = shared.workspace.read(|workspace| workspace.files.get(number)?.bytes.clone());
    match bytes.filter(|_| bearer(&headers) == Some(BOT_TOKEN)) {
        Some(bytes) => Fault::serve_file(fault, bytes).await,
        None => Redirect::to("/sign-in").into_response(),
    }
}

async fn link(State(shared): State<Shared>, Path(ticket): Path<String>, upgrade: WebSocketUpgrade) -> Response {
    let used = shared.workspace.change(|workspace| workspace.tickets.extract_if(.., |it| *it == ticket).count());
    if used == 0 || shared.sockets.open_now() >= MOST_SOCKETS {
        return StatusCode::FORBIDDEN.into_response();
    }
    upgrade.on_upgrade(|socket| shared.sockets.clone().serve(socket, shared))
}

impl Protocol for Shared {
    fn greet(&mut self) -> Reaction {
        let open = self.sockets.open_now();
        Reaction::Ready(json!({ "type": "hello", "num_connections": open, "connection_info": { "app_id": "A1" } }))
    }

    fn hear(&mut self, frame: Value) -> Reaction {
        self.workspace.change(|workspace| workspace.unacknowledged.retain(|id| *id != frame["envelope_id"]));
        Reaction::Nothing
    }
}

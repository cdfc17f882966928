//! The side that the bot calls, with Discord's rules and its code for each refusal.

use std::{collections::HashSet, time::Duration};

use axum::{
    Json, Router,
    extract::{Path, RawQuery, Request, State, WebSocketUpgrade},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use serde_json::{Value, json};

use super::{BOT, CHAT, OWNER, SESSIONS_A_DAY, Shared, TOKEN, gateway::Session, user, visible};
use crate::{
    chat::{Calls, Fault, Shown, list, text},
    hang_up,
};

const NONCE_LIFE: Duration = Duration::from_secs(120);
const LARGEST_FILE: usize = 10 << 20;

/// A status, Discord's code and its words.
type Refusal = (u16, u32, &'static str);

const INVALID: Refusal = (400, 50035, "Invalid Form Body");

pub(super) fn router(shared: Shared) -> Router {
    Router::new()
        .route("/", get(gateway))
        .route("/api/v10/{*path}", any(handle))
        .route("/attachments/{file}", get(download))
        .with_state(shared)
}

fn refusal(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

fn refuse(status: u16, why: &str, retry_after: Option<u32>) -> Response {
    refusal(status, json!({ "code": 0, "message": why, "retry_after": retry_after.map(f64::from) }))
}

async fn handle(
    State(shared): State<Shared>,
    Path(path): Path<String>,
    headers: HeaderMap,
    request: Request,
) -> Response {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !header("user-agent").starts_with("DiscordBot (") {
        return StatusCode::FORBIDDEN.into_response();
    } else if header("authorization") != format!("Bot {TOKEN}") {
        return refuse(401, "401: Unauthorized", None);
    }
    let (method, path) = (request.method().to_string(), path.split('/').collect::<Vec<_>>());
    let Some((mut parameters, mut files)) = Calls::read(request).await else { return hang_up() };
    if let Some(payload) = parameters.get_mut("payload_json") {
        parameters = payload.take();
    }
    let name = format!("{method} {}", path.iter().rfind(|word| word.parse::<u64>().is_err()).unwrap());
    let fault = shared.world.change(|world| world.calls.record(&name, &parameters));
    let answer = async {
        let answer = match (method.as_str(), &path[..]) {
            ("GET", ["users", "@me"]) => Ok(user(BOT)),
            ("GET", ["gateway", "bot"]) => Ok(describe_gateway(&shared)),
            ("POST", ["users", "@me", "channels"]) if parameters["recipient_id"] == OWNER => {
                Ok(json!({ "id": CHAT, "type": 1, "recipients": [user(OWNER)] }))
            }
            ("POST", ["users", "@me", "channels"]) => Err((400, 50033, "Invalid Recipient(s)")),
            ("GET", ["channels", CHAT, "messages"]) => history(&shared, &parameters),
            ("POST", ["channels", CHAT, "messages"]) => create(&shared, parameters, files.remove("files[0]")),
            ("PATCH", ["channels", CHAT, "messages", id]) => edit(&shared, id, &parameters),
            ("POST", ["channels", CHAT, "typing"] | ["interactions", _, _, "callback"]) => {
                return StatusCode::NO_CONTENT.into_response();
            }
            (_, ["channels", ..]) => Err((404, 10003, "Unknown Channel")),
            _ => Err((404, 0, "404: Not Found")),
        };
        let refused = |(status, code, why)| refusal(status, json!({ "code": code, "message": why }));
        answer.map(Json).map_err(refused).into_response()
    };
    Fault::meet(fault, refuse, answer).await
}

fn describe_gateway(shared: &Shared) -> Value {
    let (url, used) = shared.world.read(|world| (world.url.replace("http", "ws"), world.sessions_used));
    let left = SESSIONS_A_DAY.saturating_sub(used);
    let limit = json!({ "total": SESSIONS_A_DAY, "remaining": left, "reset_after": 36_000_000, "max_concurrency": 1 });
    json!({ "url": url, "shards": 1, "session_start_limit": limit })
}

/// The messages right after `after`, newest first.
fn history(shared: &Shared, parameters: &Value) -> Result<Value, Refusal> {
    let after: i64 = text(&parameters["after"]).parse().map_err(|_| INVALID)?;
    let limit = Some(text(&parameters["limit"]).parse().unwrap_or(50)).filter(|limit| (1..=100).contains(limit));
    let limit = limit.ok_or(INVALID)?;
    let page: Vec<_> = shared.world.read(|world| {
        let later = world.messages.range(after + 1..).map(|(_, message)| message);
        later.filter(|message| message["channel_id"] == CHAT).take(limit).cloned().collect()
    });
    Ok(page.into_iter().rev().collect())
}

fn create(shared: &Shared, parameters: Value, file: Option<(String, Vec<u8>)>) -> Result<Value, Refusal> {
    let (mut shown, nonce, now) = (read(&parameters)?, text(&parameters["nonce"]).to_owned(), shared.clock.now());
    match &file {
        _ if nonce.len() > 25 => return Err(INVALID),
        Some((_, bytes)) if bytes.len() > LARGEST_FILE => return Err((413, 40005, "Request entity too large")),
        None if shown.text.trim().is_empty() => return Err((400, 50006, "Cannot send an empty message")),
        _ => {}
    }
    let earlier = shared.world.read(|world| {
        let (_, id) = world.nonces.get(&nonce).filter(|(used, _)| now.since(*used) < NONCE_LIFE)?;
        Some(world.messages[id].clone())
    });
    if let Some(earlier) = earlier.filter(|_| parameters["enforce_nonce"] == true && !nonce.is_empty()) {
        return Ok(earlier);
    }
    let attachments: Value = file.clone().into_iter().map(|file| shared.attach(file)).collect();
    let (content, embeds) = (text(&parameters["content"]).trim(), list(&parameters["embeds"]));
    let (id, message) =
        shared.add(user(BOT), CHAT, json!({ "content": content, "embeds": embeds, "attachments": attachments }));
    (shown.id, shown.file) = (id, file);
    // The bot's own messages come back to it.
    shared.dispatch("MESSAGE_CREATE", message.clone());
    shared.world.change(|world| {
        world.nonces.insert(nonce, (now, id));
        world.shown.push(shown);
    });
    Ok(message)
}

fn edit(shared: &Shared, id: &str, parameters: &Value) -> Result<Value, Refusal> {
    let new = read(parameters)?;
    shared.world.change(|world| {
        let shown = world.shown.iter_mut().find(|shown| shown.id.to_string() == id);
        let shown = shown.ok_or((404, 10008, "Unknown Message"))?;
        // What is left out stays as it was.
        if parameters["content"].is_string() {
            shown.text = new.text;
        }
        if parameters["components"].is_array() {
            shown.buttons = new.buttons;
        }
        Ok(world.messages[&shown.id].clone())
    })
}

/// How a message with these parameters is shown.
fn read(parameters: &Value) -> Result<Shown, Refusal> {
    const SUPPRESS_EMBEDS: u64 = 1 << 2;
    let (content, embedded) = (text(&parameters["content"]), text(&parameters["embeds"][0]["description"]));
    let rows = list(&parameters["components"]);
    let buttons = rows.iter().flat_map(|row| list(&row["components"]));
    let buttons: Vec<(String, String)> =
        buttons.map(|button| (text(&button["label"]).into(), text(&button["custom_id"]).into())).collect();
    let fits = |text: &str, limit| text.chars().count() <= limit;
    let is_valid = fits(content, 2000)
        && fits(embedded, 4096)
        && rows.len() <= 5
        && rows.iter().all(|row| row["type"] == 1 && (1..=5).contains(&list(&row["components"]).len()))
        && buttons.iter().all(|(label, id)| !label.is_empty() && fits(label, 80) && !id.is_empty() && fits(id, 100))
        && buttons.iter().map(|(_, id)| id).collect::<HashSet<_>>().len() == buttons.len();
    if !is_valid {
        return Err(INVALID);
    }
    // Discord would take these, and ping everybody or fetch the address.
    let is_suppressed = parameters["flags"].as_u64().unwrap_or_default() & SUPPRESS_EMBEDS != 0;
    assert!(!content.contains('@') || parameters["allowed_mentions"]["parse"] == json!([]), "a live mention");
    assert!(!content.contains("http") || is_suppressed, "a link with a preview");
    let markup = if is_suppressed || embedded.is_empty() { content } else { embedded };
    Ok(Shown { text: visible(markup).unwrap(), buttons, parameters: parameters.clone(), ..Shown::default() })
}

async fn download(State(shared): State<Shared>, Path(number): Path<usize>, headers: HeaderMap) -> Response {
    assert!(!headers.contains_key("authorization"), "the token was sent to the file server");
    let fault = shared.world.change(|world| world.calls.record("download", &json!(number)));
    Fault::serve_file(fault, shared.world.read(|world| world.files[number].clone())).await
}

async fn gateway(State(shared): State<Shared>, RawQuery(query): RawQuery, upgrade: WebSocketUpgrade) -> Response {
    if !query.unwrap_or_default().split('&').any(|pair| pair == "v=10") {
        return StatusCode::BAD_REQUEST.into_response();
    }
    upgrade.on_upgrade(|socket| shared.sockets.clone().serve(socket, Session::new(shared)))
}

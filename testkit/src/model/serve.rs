//! What the three APIs share: the order of the checks, and the answer before it is spelt out.

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use nightjar_model::{Api, Usage};
use serde_json::{Value, json};

use super::{Answer, KEY, Kind, NAME, Request, Shared, chat, messages, responses};
use crate::Observed;

/// As much as Anthropic's models take on some platforms.
const LARGEST_IMAGE: usize = 5 << 20;

#[derive(Default)]
pub(super) struct Said {
    pub number: usize,
    pub thinks: bool,
    /// As chat completions stream them, and the pieces of text among them.
    pub deltas: Vec<Value>,
    pub text: Vec<String>,
    /// Id, name, and arguments in pieces.
    pub calls: Vec<(String, String, [String; 2])>,
    pub usage: Usage,
    pub error: Option<Value>,
    pub whole: bool,
}

impl Said {
    pub fn openai_usage(&self, input: &str, output: &str) -> Value {
        let details = json!({ "cached_tokens": self.usage.cache_read, "cache_write_tokens": self.usage.cache_write });
        let (read, written) = (self.usage.prompt(), self.usage.output);
        let total = read.saturating_add(written);
        json!({ input: read, format!("{input}_details"): details, output: written, "total_tokens": total })
    }
}

pub(super) fn router(shared: Observed<Shared>) -> Router {
    let speak = |api| post(move |State(shared), headers, Json(body)| complete(api, shared, headers, body));
    let model = json!({ "id": NAME, "object": "model", "created": 0, "owned_by": "test", "context_length": 128_000 });
    let list = Json(json!({ "object": "list", "data": [model] }));
    Router::new()
        .route("/v1/chat/completions", speak(Api::Chat))
        .route("/v1/messages", speak(Api::Messages))
        .route("/v1/responses", speak(Api::Responses))
        .route("/v1/models", get(list))
        .with_state(shared)
}

async fn complete(api: Api, shared: Observed<Shared>, headers: HeaderMap, body: Value) -> Response {
    let thinks = shared.read(|shared| shared.thinks);
    let has_token = headers.get("authorization").is_some_and(|value| *value == format!("Bearer {KEY}"));
    let (authorised, checked, as_chat) = match api {
        Api::Chat => (has_token, chat::check(&body, thinks), body.clone()),
        Api::Messages => (messages::is_authorised(&headers), messages::check(&body, thinks), messages::as_chat(&body)),
        Api::Responses => (has_token, responses::check(&body), responses::as_chat(&body)),
    };
    let request = Request(as_chat, body);
    let (number, window) = shared.change(|shared| {
        shared.requests.push(request.clone());
        shared.received += 1;
        (shared.received, shared.window)
    });
    let answer = if !authorised {
        Answer::error(401, "invalid_api_key", "Incorrect API key provided")
    } else if let Err(why) = checked {
        shared.change(|shared| shared.broken_rules.push(why));
        Answer::error(400, "invalid_request_error", why)
    } else if request.images().iter().any(|image| image.len() > LARGEST_IMAGE) {
        Answer::error(400, "invalid_request_error", "image exceeds 5 MB maximum")
    } else if window.is_some_and(|window| request.tokens() > window) {
        match api {
            Api::Chat => Answer::error(400, "context_length_exceeded", "Please reduce the length of the messages"),
            Api::Messages => Answer::error(400, "", "prompt is too long: more tokens than the maximum"),
            Api::Responses => {
                Answer::error_in_stream(json!({ "code": "context_length_exceeded", "message": "Too much" }))
            }
        }
    } else {
        let (queued, script) = shared.change(|shared| (shared.queued.pop_front(), shared.script.clone()));
        queued.unwrap_or_else(|| script.map_or_else(|| echo(&request), |script| script(&request)))
    };
    if let Some(hold) = &answer.hold {
        hold.wait().await;
    }
    respond(api, &request.1, answer.kind, Said { number, thinks, usage: answer.usage, ..Said::default() })
}

fn echo(request: &Request) -> Answer {
    Answer::say(&format!("Re: {}", request.last().lines().last().unwrap_or_default()))
}

fn respond(api: Api, body: &Value, kind: Kind, mut said: Said) -> Response {
    match kind {
        Kind::Deltas(deltas, whole) => {
            said.text = deltas.iter().filter_map(|delta| delta["content"].as_str()).map(Into::into).collect();
            (said.deltas, said.whole) = (deltas, whole);
        }
        Kind::Calls(calls) => {
            for (index, (name, arguments)) in calls.into_iter().enumerate() {
                let arguments = arguments.to_string();
                let (first, second) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
                said.calls.push((format!("call_{}_{index}", said.number), name, [first.into(), second.into()]));
            }
            said.whole = true;
        }
        Kind::ErrorInStream(error) => said.error = Some(error),
        Kind::Error { status, error, retry_after } => {
            let header = retry_after.map(|seconds| [("retry-after", seconds.to_string())]);
            let body = if api == Api::Messages { messages::error(&error) } else { json!({ "error": error }) };
            return (StatusCode::from_u16(status).unwrap(), header, Json(body)).into_response();
        }
    }
    let events = match api {
        Api::Chat if body["stream"] != true => return Json(chat::completion(body, &said)).into_response(),
        Api::Chat => chat::events(body, &said),
        Api::Messages => messages::events(body, &said),
        Api::Responses => responses::events(&said),
    };
    let event = |event: &Value| match (event.as_str(), event["type"].as_str()) {
        (Some(word), _) => format!("data: {word}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        _ => format!("data: {event}\n\n"),
    };
    let events: String = events.iter().map(event).collect();
    ([("content-type", "text/event-stream")], format!(": a comment\n\n{events}")).into_response()
}

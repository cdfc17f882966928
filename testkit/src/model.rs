//! A scripted model behind the chat-completions API. It refuses what real providers refuse.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};

use crate::{Hold, Observed, Server, soon};

pub const KEY: &str = "sk-testkit-0123456789abcdefghijklmnop";

#[derive(Clone, Debug)]
pub struct Request(pub Value);

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.0["messages"].as_array().unwrap()
    }

    /// The content of each message of a role.
    pub fn said_by(&self, role: &str) -> Vec<&str> {
        self.messages().iter().filter(|m| m["role"] == role).filter_map(|m| m["content"].as_str()).collect()
    }

    /// The content of the last message.
    pub fn last(&self) -> &str {
        self.messages().last().unwrap()["content"].as_str().unwrap_or_default()
    }

    pub fn contains(&self, text: &str) -> bool {
        self.messages().iter().any(|message| message["content"].as_str().is_some_and(|content| content.contains(text)))
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.0["tools"].as_array().into_iter().flatten().any(|offered| offered["function"]["name"] == tool)
    }
}

/// What the model does with one request.
#[derive(Clone, Debug)]
pub struct Answer {
    kind: Kind,
    hold: Option<Hold>,
}

#[derive(Clone, Debug)]
enum Kind {
    Calls(Vec<(String, Value)>),
    /// Chunks as they are, and whether the stream then ends as it should.
    Chunks(Vec<Value>, bool),
    Error {
        status: u16,
        body: Value,
        retry_after: Option<u32>,
    },
}

impl From<Kind> for Answer {
    fn from(kind: Kind) -> Self {
        Self { kind, hold: None }
    }
}

impl Answer {
    /// `SendUser`, ending the Run.
    pub fn say(text: &str) -> Self {
        Self::call("SendUser", json!({ "messageId": text, "text": text, "done": true }))
    }

    pub fn quiet() -> Self {
        Self::call("SendUser", json!({ "messageId": "quiet", "done": true }))
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::calls([(tool, arguments)])
    }

    /// Calls a tool that is not listed.
    pub fn tool_call(name: &str, arguments: Value) -> Self {
        Self::call("tool_call", json!({ "name": name, "arguments": arguments }))
    }

    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Kind::Calls(calls.into_iter().map(|(tool, arguments)| (tool.into(), arguments)).collect()).into()
    }

    pub fn prose(text: &str) -> Self {
        Self::deltas([json!({ "content": text })])
    }

    /// A whole stream of these deltas.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>) -> Self {
        Kind::Chunks(deltas.into_iter().map(chunk).collect(), true).into()
    }

    /// A stream that stops after these deltas.
    pub fn broken_off(deltas: impl IntoIterator<Item = Value>) -> Self {
        Kind::Chunks(deltas.into_iter().map(chunk).collect(), false).into()
    }

    /// A 200 whose stream holds an error.
    pub fn error_in_stream(error: Value) -> Self {
        Kind::Chunks(vec![json!({ "error": error })], false).into()
    }

    pub fn error(status: u16, code: &str, message: &str) -> Self {
        let body = json!({ "error": { "message": message, "type": "api_error", "code": code } });
        Kind::Error { status, body, retry_after: None }.into()
    }

    pub fn rate_limited(seconds: u32) -> Self {
        Kind::Error { status: 429, body: json!({ "error": { "message": "slow down" } }), retry_after: Some(seconds) }
            .into()
    }

    #[must_use]
    pub fn after(self, hold: &Hold) -> Self {
        Self { hold: Some(hold.clone()), ..self }
    }
}

type Script = Arc<dyn Fn(&Request) -> Answer + Send + Sync>;

#[derive(Default)]
struct Shared {
    requests: Vec<Request>,
    queued: VecDeque<Answer>,
    script: Option<Script>,
}

/// Gives the queued answers in order, and then follows its script. Without a script it says `Re: ` and the last line.
pub struct Model {
    pub server: Server,
    shared: Observed<Shared>,
}

impl Model {
    pub fn start() -> Self {
        let shared = Observed::default();
        let router = Router::new().route("/v1/chat/completions", post(complete)).with_state(shared.clone());
        Self { server: Server::start(router), shared }
    }

    pub fn will(&self, answers: impl IntoIterator<Item = Answer>) {
        self.shared.change(|shared| shared.queued.extend(answers));
    }

    /// Queues an answer that is given only once the hold is released.
    pub fn will_hold(&self, answer: Answer) -> Hold {
        let hold = Hold::default();
        self.will([answer.after(&hold)]);
        hold
    }

    pub fn script(&self, script: impl Fn(&Request) -> Answer + Send + Sync + 'static) {
        self.shared.change(|shared| shared.script = Some(Arc::new(script)));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.read(|shared| shared.requests.clone())
    }

    pub fn last_request(&self) -> Request {
        self.shared.read(|shared| shared.requests.last().cloned()).expect("the model has not been asked")
    }

    /// Waits for the first request that holds `text`.
    pub async fn request_with(&self, text: &str) -> Request {
        let found = self.shared.find(|shared| shared.requests.iter().find(|request| request.contains(text)).cloned());
        soon(&format!("a model request with {text:?}"), found).await
    }
}

async fn complete(State(shared): State<Observed<Shared>>, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let request = Request(body);
    let number = shared.change(|shared| {
        shared.requests.push(request.clone());
        shared.requests.len()
    });
    let answer = if headers.get("authorization").is_none_or(|value| *value != format!("Bearer {KEY}")) {
        Answer::error(401, "invalid_api_key", "Incorrect API key provided")
    } else if let Err(why) = check(&request) {
        Answer::error(400, "invalid_request_error", why)
    } else {
        let (queued, script) = shared.change(|shared| (shared.queued.pop_front(), shared.script.clone()));
        queued.unwrap_or_else(|| script.map_or_else(|| echo(&request), |script| script(&request)))
    };
    if let Some(hold) = &answer.hold {
        hold.wait().await;
    }
    respond(answer.kind, number)
}

fn echo(request: &Request) -> Answer {
    Answer::say(&format!("Re: {}", request.last().lines().last().unwrap_or_default()))
}

fn check(request: &Request) -> Result<(), &'static str> {
    let mut unanswered = HashSet::new();
    for message in request.messages().iter().chain([&json!({ "content": "" })]) {
        let calls = message["tool_calls"].as_array().map(Vec::as_slice).unwrap_or_default();
        if message["role"] == "tool" {
            if !unanswered.remove(message["tool_call_id"].as_str().unwrap_or_default()) {
                return Err("a message with role 'tool' must answer a preceding tool call");
            }
        } else if !unanswered.is_empty() {
            return Err("each tool call must be followed by its result");
        } else if message["content"].is_null() && calls.is_empty() {
            return Err("a message needs content or tool calls");
        }
        for call in calls {
            let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
            serde_json::from_str::<Value>(arguments).map_err(|_| "a tool call's arguments must be JSON")?;
            if !unanswered.insert(call["id"].as_str().unwrap_or_default().to_owned()) {
                return Err("tool call ids must be distinct");
            }
        }
    }
    Ok(())
}

fn chunk(delta: Value) -> Value {
    json!({ "object": "chat.completion.chunk", "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] })
}

fn respond(kind: Kind, request_number: usize) -> Response {
    let (mut chunks, whole) = match kind {
        Kind::Chunks(chunks, whole) => (chunks, whole),
        Kind::Calls(calls) => {
            (calls.iter().enumerate().flat_map(|call| call_chunks(call, request_number)).collect(), true)
        }
        Kind::Error { status, body, retry_after } => {
            let header = retry_after.map(|seconds| [("retry-after", seconds.to_string())]);
            return (StatusCode::from_u16(status).unwrap(), header, Json(body)).into_response();
        }
    };
    if whole {
        chunks.push(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": "stop" }] }));
        chunks.push(json!({ "choices": [], "usage": { "prompt_tokens": 100, "completion_tokens": 10 } }));
    }
    let events: String = chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect();
    let end = if whole { "data: [DONE]\n\n" } else { "" };
    ([("content-type", "text/event-stream")], format!(": a comment\n\n{events}{end}")).into_response()
}

/// As OpenAI streams a call: its name first, then its arguments in pieces.
fn call_chunks((index, (name, arguments)): (usize, &(String, Value)), request_number: usize) -> Vec<Value> {
    let id = format!("call_{request_number}_{index}");
    let head = json!({ "index": index, "id": id, "type": "function", "function": { "name": name, "arguments": "" } });
    let arguments = arguments.to_string();
    let (first, second) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
    let pieces = [first, second].map(|piece| json!({ "index": index, "function": { "arguments": piece } }));
    [head].into_iter().chain(pieces).map(|call| chunk(json!({ "tool_calls": [call] }))).collect()
}

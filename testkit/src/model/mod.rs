//! A scripted model behind all three APIs. It refuses what real providers refuse.

mod chat;
mod messages;
mod responses;
mod serve;

use std::{collections::VecDeque, sync::Arc};

use nightjar_model::Usage;
use serde_json::{Value, json};

use self::serve::Said;
use crate::{Hold, Observed, Server, chat::list, soon};

pub const KEY: &str = "sk-testkit-0123456789abcdefghijklmnop";
pub const NAME: &str = "test-model";

/// A request in the form of chat completions whichever API it came by, and then as it came.
#[derive(Clone, Debug)]
pub struct Request(pub Value, pub Value);

impl Request {
    /// The request as a provider's cache reads it.
    pub fn prompt(&self) -> String {
        let body = without_cache_marks(&self.1);
        let head = ["tools", "system", "instructions"].into_iter().filter_map(|key| body.get(key));
        head.chain(list(&body["messages"])).chain(list(&body["input"])).map(Value::to_string).collect()
    }

    /// Each image, in base64.
    pub fn images(&self) -> Vec<String> {
        let prompt = self.prompt();
        let after_marks = prompt.split(";base64,").skip(1).chain(prompt.split(r#"png","data":""#).skip(1));
        after_marks.filter_map(|rest| Some(rest.split_once('"')?.0.into())).collect()
    }

    /// Four bytes of text are a token, and an image is a thousand.
    pub fn tokens(&self) -> usize {
        let images = self.images();
        (self.prompt().len() - images.concat().len()) / 4 + 1000 * images.len()
    }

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
        let contents = self.messages().iter().map(|message| &message["content"]);
        let mut texts = contents.flat_map(|content| list(content).iter().map(|part| &part["text"]).chain([content]));
        texts.any(|said| said.as_str().is_some_and(|said| said.contains(text)))
    }

    pub fn tools(&self) -> &[Value] {
        list(&self.0["tools"])
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools().iter().any(|offered| offered["function"]["name"] == tool)
    }
}

/// What the model does with one request.
#[derive(Clone, Debug)]
pub struct Answer {
    kind: Kind,
    hold: Option<Hold>,
    usage: Usage,
}

#[derive(Clone, Debug)]
enum Kind {
    Calls(Vec<(String, Value)>),
    /// Deltas of chat completions, and whether the stream then ends as it should. The other APIs send their text.
    Deltas(Vec<Value>, bool),
    ErrorInStream(Value),
    Error {
        status: u16,
        error: Value,
        retry_after: Option<u32>,
    },
}

impl From<Kind> for Answer {
    fn from(kind: Kind) -> Self {
        Self { kind, hold: None, usage: Usage { input: 100, output: 10, ..Usage::default() } }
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
        Kind::Deltas(deltas.into_iter().collect(), true).into()
    }

    /// A stream that stops after these deltas.
    pub fn broken_off(deltas: impl IntoIterator<Item = Value>) -> Self {
        Kind::Deltas(deltas.into_iter().collect(), false).into()
    }

    /// A 200 whose stream holds an error.
    pub fn error_in_stream(error: Value) -> Self {
        Kind::ErrorInStream(error).into()
    }

    pub fn error(status: u16, code: &str, message: &str) -> Self {
        let error = json!({ "message": message, "type": "api_error", "code": code });
        Kind::Error { status, error, retry_after: None }.into()
    }

    pub fn rate_limited(seconds: u32) -> Self {
        Kind::Error { status: 429, error: json!({ "message": "slow down" }), retry_after: Some(seconds) }.into()
    }

    /// Reports these tokens.
    #[must_use]
    pub fn using(self, usage: Usage) -> Self {
        Self { usage, ..self }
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
    /// Counts the requests that were taken too.
    received: usize,
    queued: VecDeque<Answer>,
    script: Option<Script>,
    thinks: bool,
    window: Option<usize>,
    broken_rules: Vec<&'static str>,
}

/// Gives the queued answers in order, and then follows its script. Without a script it says `Re: ` and the last line.
pub struct Model {
    pub server: Server,
    shared: Observed<Shared>,
}

impl Model {
    pub fn start() -> Self {
        let shared = Observed::default();
        Self { server: Server::start(serve::router(shared.clone())), shared }
    }

    /// From now on it reasons before each answer, and has its vendor's rules about getting that back.
    pub fn think(&self) {
        self.shared.change(|shared| shared.thinks = true);
    }

    /// From now on it refuses a request of more [`Request::tokens`].
    pub fn limit_window(&self, tokens: usize) {
        self.shared.change(|shared| shared.window = Some(tokens));
    }

    /// Why it has refused requests for their form.
    pub fn broken_rules(&self) -> Vec<&'static str> {
        self.shared.read(|shared| shared.broken_rules.clone())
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

    /// The requests so far, which it then forgets.
    pub fn take_requests(&self) -> Vec<Request> {
        self.shared.change(|shared| std::mem::take(&mut shared.requests))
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

/// A mark says where to cache, and is not part of what is cached.
fn without_cache_marks(value: &Value) -> Value {
    match value {
        Value::Array(values) => values.iter().map(without_cache_marks).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| *key != "cache_control")
            .map(|(key, v)| (key, without_cache_marks(v)))
            .collect(),
        other => other.clone(),
    }
}

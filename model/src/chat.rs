//! OpenAI-compatible chat completions.

use std::{collections::BTreeMap, pin::pin};

use futures_util::TryStreamExt;
use nightjar_store::transcript::{Entry, Reply, ToolCall};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{Cause, Model, ModelError, Request, ToolSpec, http};

pub(crate) async fn complete(model: &Model, request: Request<'_>) -> Result<Reply, ModelError> {
    let settings = &model.settings;
    let mut post = model.client.post(http::endpoint(settings, "chat/completions"));
    if let Some(key) = &settings.api_key {
        post = post.bearer_auth(key.expose());
    }
    let mut events = pin!(http::events(post.json(&Body::new(&settings.name, request))).await?);
    let mut answer = Answer::default();
    while let Some(data) = events.try_next().await? {
        if data == "[DONE]" {
            break;
        }
        answer.add(&data)?;
    }
    answer.finish()
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: &'a ToolSpec,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

impl<'a> Body<'a> {
    fn new(model: &'a str, request: Request<'a>) -> Self {
        let transcript = request.transcript.iter().map(|record| message(&record.entry));
        Self {
            model,
            stream: true,
            stream_options: json!({ "include_usage": true }),
            tools: request.tools.iter().map(|function| Tool { function }).collect(),
            tool_choice: request.forced_tool.map(|name| json!({ "type": "function", "function": { "name": name } })),
            messages: [Message::System { content: request.instructions }].into_iter().chain(transcript).collect(),
        }
    }
}

fn message(entry: &Entry) -> Message<'_> {
    match entry {
        Entry::Input { text, .. } | Entry::Note { text } => Message::User { content: text },
        Entry::ToolResult(result) => Message::Tool { tool_call_id: &result.call_id, content: &result.text },
        Entry::Reply(reply) => Message::Assistant {
            content: match (reply.text.as_str(), reply.calls.is_empty()) {
                // Providers refuse a message with neither content nor calls.
                ("", true) => Some("(empty)"),
                ("", false) => None,
                (text, _) => Some(text),
            },
            tool_calls: reply.calls.iter().map(call).collect(),
        },
    }
}

fn call(call: &ToolCall) -> Call<'_> {
    // Servers parse the arguments of earlier calls, so one broken call would fail every later request.
    let valid =
        call.arguments.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
    Call {
        id: &call.id,
        function: Function { name: &call.name, arguments: if valid { &call.arguments } else { "{}" } },
    }
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<usize>,
    id: Option<String>,
    function: Option<FunctionDelta>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of JSON text, or from some servers the object itself.
    arguments: Option<Value>,
}

#[derive(Default)]
struct Answer {
    text: String,
    calls: BTreeMap<usize, ToolCall>,
    finished: bool,
}

impl Answer {
    fn add(&mut self, data: &str) -> Result<(), ModelError> {
        let chunk: Chunk = serde_json::from_str(data).map_err(|error| http::malformed(&error))?;
        if chunk.error.is_some() {
            return Err(ModelError::from_body(None, data, None));
        }
        for choice in chunk.choices.unwrap_or_default() {
            self.finished |= choice.finish_reason.is_some_and(|reason| !reason.is_empty());
            let delta = choice.delta.unwrap_or_default();
            self.text.extend(delta.content);
            delta.tool_calls.into_iter().flatten().for_each(|delta| self.add_call(delta));
        }
        Ok(())
    }

    fn add_call(&mut self, delta: CallDelta) {
        let function = delta.function.unwrap_or_default();
        let name = function.name.filter(|name| !name.is_empty());
        // Gemini gives no index: there a name begins the next call.
        let index = delta.index.unwrap_or_else(|| self.calls.len().saturating_sub(usize::from(name.is_none())));
        let call = self.calls.entry(index).or_default();
        if let Some(id) = delta.id.filter(|id| !id.is_empty()) {
            call.id = id;
        }
        if let Some(name) = name {
            call.name = name;
        }
        match function.arguments {
            Some(Value::String(piece)) => call.arguments += &piece,
            Some(object) => call.arguments = object.to_string(),
            None => {}
        }
    }

    fn finish(self) -> Result<Reply, ModelError> {
        if !self.finished {
            return Err(ModelError::down(Cause::Failing, "its answer broke off"));
        }
        let mut calls: Vec<_> = self.calls.into_values().collect();
        let mut ids = std::collections::HashSet::new();
        for (position, call) in calls.iter_mut().enumerate() {
            // A result finds its call by id, and some servers give none, or the same one twice.
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = format!("call_{position}_{}", ids.len());
            }
        }
        Ok(Reply { text: self.text, calls })
    }
}

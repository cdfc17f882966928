//! OpenAI-compatible chat completions.

mod answer;

use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use answer::Answer;

use crate::{
    Model, Request, ToolChoice, ToolSpec, messages,
    presets::Quirk,
    request::{Picture, Said, Turn},
};

#[derive(Serialize)]
pub(crate) struct Body<'a> {
    #[serde(flatten)]
    options: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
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
    #[serde(rename = "user")]
    UserWithImages {
        content: Vec<Value>,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a Value>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Box<Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

impl<'a> Body<'a> {
    pub fn new(model: &Model, request: Request<'a>, turns: &'a [Turn<'a>]) -> Self {
        let settings = &model.settings;
        let mut options =
            json!({ "model": settings.name, "stream": true, "stream_options": { "include_usage": true } });
        match request.choice {
            ToolChoice::Free => {}
            ToolChoice::Forced(name) => {
                options["tool_choice"] = json!({ "type": "function", "function": { "name": name } })
            }
            ToolChoice::Forbidden => options["tool_choice"] = "none".into(),
        }
        if let Some(effort) = &settings.effort {
            options["reasoning_effort"] = effort.as_str().into();
        }
        if let Some(limit) = settings.max_output {
            options["max_tokens"] = limit.into();
        }
        if let Some(lifetime) = request.cache(settings).filter(|_| settings.asks_for_cache()) {
            options["cache_control"] = messages::cache_mark(lifetime);
        }
        let mut messages = Vec::with_capacity(turns.len() + 1);
        messages.extend(
            Some(request.instructions).filter(|text| !text.is_empty()).map(|content| Message::System { content }),
        );
        for turn in turns {
            match turn {
                Turn::User(content) if content.pictures.is_empty() => {
                    messages.push(Message::User { content: &content.text })
                }
                Turn::User(content) => messages.push(with_images(&content.text, content.pictures.iter())),
                Turn::Assistant(said) => messages.push(assistant(said, settings.quirk)),
                Turn::Results(results) => {
                    messages.extend(
                        results
                            .iter()
                            .map(|result| Message::Tool { tool_call_id: &result.id, content: &result.content.text }),
                    );
                    // A tool's message holds only text here.
                    if turn.has_pictures() {
                        let pictures = results.iter().flat_map(|result| &result.content.pictures);
                        messages.push(with_images("[host]\nThe images in those results:", pictures));
                    }
                }
            }
        }
        Self { options, tools: request.tools.iter().map(|function| Tool { function }).collect(), messages }
    }
}

fn with_images<'a>(text: &str, pictures: impl Iterator<Item = &'a Picture<'a>>) -> Message<'a> {
    let images = pictures.map(|picture| json!({ "type": "image_url", "image_url": { "url": picture.url() } }));
    Message::UserWithImages { content: [json!({ "type": "text", "text": text })].into_iter().chain(images).collect() }
}

fn assistant<'a>(said: &'a Said<'a>, quirk: Option<Quirk>) -> Message<'a> {
    let kept = |key: &str| said.verbatim?.get(key).filter(|value| !value.is_null());
    let calls = said.calls.iter().enumerate().map(|(position, call)| {
        let signature = kept("extra_content").map(|extras| &extras[position]).filter(|extra| !extra.is_null());
        // Google's word for a call that another model made.
        let waiver = || json!({ "google": { "thought_signature": "skip_thought_signature_validator" } });
        let needs_one = quirk == Some(Quirk::SignedCalls) && position == 0;
        Call {
            id: &call.id,
            function: Function { name: call.name, arguments: call.arguments },
            extra_content: signature.cloned().or_else(|| needs_one.then(waiver)).map(Box::new),
        }
    });
    Message::Assistant {
        content: Some(said.text).filter(|text| !text.is_empty()),
        reasoning_content: kept("reasoning_content")
            .and_then(Value::as_str)
            .or((quirk == Some(Quirk::ReasoningOnEveryTurn)).then_some("")),
        reasoning_details: kept("reasoning_details").filter(|_| !said.stale),
        tool_calls: calls.collect(),
    }
}

//! OpenAI's Responses API, with nothing stored on the provider's side.

use std::ops::ControlFlow;

use nightjar_store::transcript::{Reply, ToolCall};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Completion, Model, ModelError, Request, ToolChoice, Usage,
    request::{Content, Said, Turn, valid_arguments},
    stream::{self, Assembly},
};

pub(crate) fn body(model: &Model, request: Request<'_>, turns: &[Turn<'_>]) -> Value {
    let settings = &model.settings;
    let mut body = json!({ "model": settings.name, "stream": true, "store": false });
    if !request.instructions.is_empty() {
        body["instructions"] = request.instructions.into();
    }
    if let Some(effort) = &settings.effort {
        body["reasoning"] = json!({ "effort": effort });
    }
    if let Some(limit) = settings.max_output {
        body["max_output_tokens"] = limit.into();
    }
    match request.choice {
        ToolChoice::Free => {}
        ToolChoice::Forced(name) => body["tool_choice"] = json!({ "type": "function", "name": name }),
        ToolChoice::Forbidden => body["tool_choice"] = "none".into(),
    }
    if !request.tools.is_empty() {
        // A strict schema would make every optional argument required.
        let tools = request.tools.iter().map(|tool| {
            json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false })
        });
        body["tools"] = tools.collect();
    }
    body["input"] = turns.iter().flat_map(items).collect();
    body
}

fn items(turn: &Turn<'_>) -> Vec<Value> {
    match turn {
        Turn::User(said) => vec![json!({ "role": "user", "content": content(said) })],
        Turn::Assistant(Said { verbatim: Some(Value::Array(items)), stale: false, .. }) => items.clone(),
        Turn::Assistant(Said { verbatim: Some(Value::Array(items)), .. }) => {
            // An item that keeps its id is refused without the reasoning that led to it.
            let without_id = |item: &Value| {
                item.as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(key, _)| *key != "id")
                    .map(|(k, v)| (k, v.clone()))
                    .collect()
            };
            items.iter().filter(|item| item["type"] != "reasoning").map(without_id).collect()
        }
        Turn::Assistant(said) => {
            let text = Some(said.text).filter(|text| !text.is_empty()).map(|text| {
                json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
            });
            let calls = said.calls.iter().map(|call| {
                json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments })
            });
            text.into_iter().chain(calls).collect()
        }
        Turn::Results(results) => results
            .iter()
            .map(|r| json!({ "type": "function_call_output", "call_id": r.id, "output": content(&r.content) }))
            .collect(),
    }
}

fn content(content: &Content<'_>) -> Value {
    if content.pictures.is_empty() {
        return content.text.as_ref().into();
    }
    let images =
        content.pictures.iter().map(|p| json!({ "type": "input_image", "image_url": p.url(), "detail": "auto" }));
    [json!({ "type": "input_text", "text": content.text })].into_iter().chain(images).collect()
}

#[derive(Default, Serialize)]
pub(crate) struct Answer {
    items: Vec<Value>,
    /// Comes with the last event.
    usage: Option<Usage>,
    cut_short: bool,
}

impl Assembly for Answer {
    fn add(&mut self, data: &str) -> Result<ControlFlow<()>, ModelError> {
        let mut event: Value = stream::parse(data)?;
        match event["type"].as_str() {
            // An item's encrypted reasoning is whole only here.
            Some("response.output_item.done") if event["item"].is_object() => self.items.push(event["item"].take()),
            Some("response.completed" | "response.incomplete") => {
                self.usage = Some(Usage::of_openai(&event["response"]["usage"], "input_tokens", "output_tokens"));
                self.cut_short = event["response"]["status"] == "incomplete";
                return Ok(ControlFlow::Break(()));
            }
            Some("response.failed") => {
                return Err(ModelError::from_body(None, &event["response"]["error"].to_string(), None));
            }
            kind if kind == Some("error") || event["error"].is_object() => {
                return Err(ModelError::from_body(None, data, None));
            }
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn finish(self) -> Result<Completion, ModelError> {
        let usage = self.usage.ok_or_else(stream::broken_off)?;
        Ok(Completion { reply: reply(self.items), usage, billed: None, cut_short: self.cut_short })
    }
}

fn reply(mut items: Vec<Value>) -> Reply {
    let mut reply = Reply::default();
    for item in &mut items {
        let field = |key: &str| item[key].as_str().unwrap_or_default().to_owned();
        if item["type"] == "function_call" {
            let call = ToolCall { id: field("call_id"), name: field("name"), arguments: field("arguments") };
            item["arguments"] = valid_arguments(&call.arguments).into();
            reply.calls.push(call);
        } else if item["type"] == "message" {
            let parts = item["content"].as_array().into_iter().flatten();
            reply.text.extend(parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())));
        }
    }
    // Reasoning is refused without the item that followed it, and cannot be looked up where nothing is stored.
    let is_whole = items.last().is_some_and(|item| item["type"] != "reasoning")
        && items.iter().all(|item| item["type"] != "reasoning" || item["encrypted_content"].is_string());
    let is_needed = items.iter().any(|item| item["type"] == "reasoning" || item["phase"].is_string());
    reply.verbatim = (is_whole && is_needed).then(|| items.into());
    reply
}

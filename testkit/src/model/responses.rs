//! OpenAI's Responses API, for a client that stores nothing there.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Said, list};

pub(super) fn check(body: &Value) -> Result<(), &'static str> {
    if list(&body["tools"]).iter().any(|tool| !tool["name"].is_string()) {
        return Err("Missing required parameter: 'tools[0].name'");
    }
    let (items, mut unanswered) = (list(&body["input"]), HashSet::new());
    for (at, item) in items.iter().enumerate() {
        // What followed reasoning has the id `reasoned_REQUEST_POSITION`. A client may make up other ids.
        let request =
            |item: &Value| Some(item["id"].as_str()?.strip_prefix("reasoned_")?.split_once('_')?.0.to_owned());
        let has_reasoning =
            items[..at].iter().any(|earlier| earlier["type"] == "reasoning" && request(earlier) == request(item));
        match item["type"].as_str() {
            Some("reasoning") if item["encrypted_content"] != "sealed" => return Err("The item was not found"),
            Some("reasoning") if items.get(at + 1).is_none_or(|next| request(next) != request(item)) => {
                return Err("An item of type 'reasoning' was provided without its required following item");
            }
            Some("function_call" | "message") if request(item).is_some() && !has_reasoning => {
                return Err("An item was provided without its required 'reasoning' item");
            }
            Some("function_call") if item["call_id"].as_str().is_none_or(|id| id.len() > 64) => {
                return Err("Invalid call_id");
            }
            Some("function_call") => drop(unanswered.insert(&item["call_id"])),
            Some("function_call_output") if !unanswered.remove(&item["call_id"]) => {
                return Err("No tool call found for function call output");
            }
            _ => {}
        }
    }
    if unanswered.is_empty() { Ok(()) } else { Err("No tool output found for function call") }
}

pub(super) fn as_chat(body: &Value) -> Value {
    let text = |content: &Value| content.get(0).map_or(content, |part| &part["text"]).clone();
    let mut chat = vec![json!({ "role": "system", "content": body["instructions"] })];
    chat.extend(list(&body["input"]).iter().filter_map(|item| match item.get("role") {
        Some(role) => Some(json!({ "role": role, "content": text(&item["content"]) })),
        None => Some(json!({ "role": "tool", "content": text(item.get("output")?) })),
    }));
    let tools: Vec<_> = list(&body["tools"]).iter().map(|tool| json!({ "function": tool })).collect();
    json!({ "model": body["model"], "tools": tools, "messages": chat })
}

pub(super) fn events(said: &Said) -> Vec<Value> {
    let mut items = Vec::new();
    if said.thinks {
        items.push(json!({ "type": "reasoning", "summary": [], "encrypted_content": "sealed" }));
    }
    if !said.text.is_empty() {
        let content = [json!({ "type": "output_text", "text": said.text.concat() })];
        items.push(json!({ "type": "message", "role": "assistant", "content": content }));
    }
    for (id, name, pieces) in &said.calls {
        items.push(json!({ "type": "function_call", "call_id": id, "name": name, "arguments": pieces.concat() }));
    }
    let mut events = vec![json!({ "type": "response.created", "response": { "status": "in_progress" } })];
    for (position, mut item) in items.into_iter().enumerate() {
        item["id"] = format!("{}_{}_{position}", if said.thinks { "reasoned" } else { "item" }, said.number).into();
        let (mut begun, is_text) = (item.clone(), item["type"] == "message");
        match item["type"].as_str() {
            Some("message") => begun["content"] = json!([]),
            Some("function_call") => begun["arguments"] = "".into(),
            _ => begun["encrypted_content"] = Value::Null,
        }
        events.push(json!({ "type": "response.output_item.added", "item": begun }));
        let delta = |text| json!({ "type": "response.output_text.delta", "item_id": item["id"], "delta": text });
        events.extend(said.text.iter().filter(|_| is_text).map(delta));
        events.push(json!({ "type": "response.output_item.done", "item": item }));
    }
    if let Some(error) = &said.error {
        events.push(json!({ "type": "response.failed", "response": { "status": "failed", "error": error } }));
    } else if said.whole {
        let usage = said.openai_usage("input_tokens", "output_tokens");
        let response = json!({ "id": format!("resp_{}", said.number), "status": "completed", "usage": usage });
        events.push(json!({ "type": "response.completed", "response": response }));
    }
    events
}

//! Chat completions.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Said, list};

pub(super) fn check(body: &Value, thinks: bool) -> Result<(), &'static str> {
    let mut unanswered = HashSet::new();
    for message in list(&body["messages"]).iter().chain([&json!({ "content": "" })]) {
        let calls = list(&message["tool_calls"]);
        if message["role"] == "tool" {
            if !unanswered.remove(message["tool_call_id"].as_str().unwrap_or_default())
                || !message["content"].is_string()
            {
                return Err("a message with role 'tool' must answer a preceding tool call, with text");
            }
        } else if !unanswered.is_empty() {
            return Err("each tool call must be followed by its result");
        } else if message["content"].is_null() && calls.is_empty() {
            return Err("a message needs content or tool calls");
        } else if thinks && !calls.is_empty() && !message["reasoning_content"].is_string() {
            return Err("the reasoning_content of thinking mode must be passed back");
        }
        for call in calls {
            let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
            serde_json::from_str::<Value>(arguments).map_err(|_| "a tool call's arguments must be JSON")?;
            let id = call["id"].as_str().unwrap_or_default();
            if id.len() > 40 || !unanswered.insert(id.to_owned()) {
                return Err("tool call ids must be distinct, and at most 40 characters long");
            }
        }
    }
    Ok(())
}

/// As OpenAI streams a call: its name first, then its arguments in pieces.
pub(super) fn events(said: &Said) -> Vec<Value> {
    let mut deltas = Vec::from_iter(said.thinks.then(|| json!({ "reasoning_content": "a plan" })));
    deltas.extend(said.deltas.iter().cloned());
    for (index, (id, name, pieces)) in said.calls.iter().enumerate() {
        let head =
            json!({ "index": index, "id": id, "type": "function", "function": { "name": name, "arguments": "" } });
        let pieces = pieces.iter().map(|piece| json!({ "index": index, "function": { "arguments": piece } }));
        deltas.extend([head].into_iter().chain(pieces).map(|call| json!({ "tool_calls": [call] })));
    }
    let chunk = |delta, reason: Option<&str>| json!({ "object": "chat.completion.chunk", "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }] });
    let mut events: Vec<_> = deltas.into_iter().map(|delta| chunk(delta, None)).collect();
    if let Some(error) = &said.error {
        events.push(json!({ "error": error }));
    } else if said.whole {
        let usage = said.openai_usage("prompt_tokens", "completion_tokens");
        events.extend([chunk(json!({}), Some("stop")), json!({ "choices": [], "usage": usage }), "[DONE]".into()]);
    }
    events
}

//! Anthropic's Messages API, with the rules of its newest models.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{KEY, Said, list, without_cache_marks};

pub(super) fn is_authorised(headers: &HeaderMap) -> bool {
    headers.get("x-api-key").is_some_and(|key| key == KEY) && headers.contains_key("anthropic-version")
}

/// A thinking block is bound to everything before it.
fn signature(body: &Value, messages: usize) -> String {
    let before = json!([body["tools"], body["system"], list(&body["messages"])[..messages]]);
    let mut hasher = DefaultHasher::new();
    without_cache_marks(&before).to_string().hash(&mut hasher);
    hasher.finish().to_string()
}

pub(super) fn check(body: &Value, thinks: bool) -> Result<(), &'static str> {
    let messages = list(&body["messages"]);
    if !body["max_tokens"].is_u64() || list(&body["tools"]).iter().any(|tool| !tool["input_schema"].is_object()) {
        return Err("max_tokens and input_schema are required");
    } else if [messages.first(), messages.last()].iter().any(|end| end.is_none_or(|end| end["role"] != "user")) {
        return Err("the first and the last message must be the user's");
    } else if body.to_string().matches("\"cache_control\":").count() > 4 {
        return Err("a maximum of 4 blocks with cache_control may be provided");
    } else if thinks && body["tool_choice"]["type"] == "tool" {
        return Err("this model does not support forced tool use");
    }
    let (mut seen, mut unanswered) = (HashSet::new(), HashSet::new());
    for (at, message) in messages.iter().enumerate() {
        let blocks = list(&message["content"]);
        let (results, rest) = blocks.split_at(blocks.iter().take_while(|block| block["type"] == "tool_result").count());
        if results.iter().any(|result| !unanswered.remove(&result["tool_use_id"])) || !unanswered.is_empty() {
            return Err("each tool_use needs its tool_result at the start of the next message");
        } else if blocks.is_empty() {
            return Err("all messages must have non-empty content");
        }
        for block in rest.iter().chain(results.iter().flat_map(|result| list(&result["content"]))) {
            let text = |key: &str| block[key].as_str().unwrap_or_default();
            let is_id = |id: &str| !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            match text("type") {
                "text" if text("text").trim().is_empty() => return Err("text content blocks must be non-empty"),
                "thinking" if text("signature") != signature(body, at) => {
                    return Err("The block is bound to a different conversation");
                }
                "tool_use" if !is_id(text("id")) || !seen.insert(text("id")) || !block["input"].is_object() => {
                    return Err("a tool_use needs a unique id that matches ^[a-zA-Z0-9_-]+$, and an object as input");
                }
                "tool_use" => drop(unanswered.insert(&block["id"])),
                "text" | "thinking" | "image" => {}
                _ => return Err("unexpected type of block"),
            }
        }
    }
    Ok(())
}

pub(super) fn as_chat(body: &Value) -> Value {
    let mut chat = vec![json!({ "role": "system", "content": body["system"][0]["text"] })];
    for message in list(&body["messages"]) {
        for block in list(&message["content"]) {
            chat.extend(match block["type"].as_str() {
                Some("text") => Some(json!({ "role": message["role"], "content": block["text"] })),
                Some("tool_result") => Some(json!({ "role": "tool", "content": block["content"][0]["text"] })),
                _ => None,
            });
        }
    }
    let tools: Vec<_> = list(&body["tools"]).iter().map(|tool| json!({ "function": tool })).collect();
    json!({ "model": body["model"], "tools": tools, "messages": chat })
}

pub(super) fn error(error: &Value) -> Value {
    json!({ "type": "error", "error": error })
}

pub(super) fn events(body: &Value, said: &Said) -> Vec<Value> {
    let mut blocks = Vec::new();
    if said.thinks {
        let signature = signature(body, list(&body["messages"]).len());
        let deltas = vec![
            json!({ "type": "thinking_delta", "thinking": "a plan" }),
            json!({ "type": "signature_delta", "signature": signature }),
        ];
        blocks.push((json!({ "type": "thinking", "thinking": "" }), deltas));
    }
    if !said.text.is_empty() {
        let deltas = said.text.iter().map(|piece| json!({ "type": "text_delta", "text": piece }));
        blocks.push((json!({ "type": "text", "text": "" }), deltas.collect()));
    }
    for (id, name, pieces) in &said.calls {
        let deltas = pieces.iter().map(|piece| json!({ "type": "input_json_delta", "partial_json": piece }));
        blocks.push((json!({ "type": "tool_use", "id": id, "name": name, "input": {} }), deltas.collect()));
    }
    let tokens = said.usage;
    let usage = json!({
        "input_tokens": tokens.input,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write,
        "output_tokens": 1,
    });
    let mut events = vec![json!({ "type": "message_start", "message": { "usage": usage } }), json!({ "type": "ping" })];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas.into_iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    if let Some(failure) = &said.error {
        events.push(error(failure));
    } else if said.whole {
        let delta = json!({ "stop_reason": if said.calls.is_empty() { "end_turn" } else { "tool_use" } });
        events.push(json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": tokens.output } }));
        events.push(json!({ "type": "message_stop" }));
    }
    events
}

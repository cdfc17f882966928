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
pub(super) fn events(body: &Value, said: &Said) -> Vec<Value> {
    let mut deltas = vec![json!({ "role": "assistant" })];
    deltas.extend(said.thinks.then(|| json!({ "reasoning_content": "a plan" })));
    deltas.extend(said.deltas.iter().cloned());
    for (index, (id, name, pieces)) in said.calls.iter().enumerate() {
        let mut head = call(id, name, "");
        head["index"] = index.into();
        let pieces = pieces.iter().map(|piece| json!({ "index": index, "function": { "arguments": piece } }));
        deltas.extend([head].into_iter().chain(pieces).map(|call| json!({ "tool_calls": [call] })));
    }
    let chunk = |choices| envelope("chat.completion.chunk", body, said, choices);
    let step = |delta, reason: Option<&str>| chunk(json!([{ "index": 0, "delta": delta, "finish_reason": reason }]));
    let mut events: Vec<_> = deltas.into_iter().map(|delta| step(delta, None)).collect();
    if let Some(error) = &said.error {
        events.push(json!({ "error": error }));
    } else if said.whole {
        events.extend([
            step(json!({}), Some(finish_reason(said))),
            with_usage(chunk(json!([])), said),
            "[DONE]".into(),
        ]);
    }
    events
}

/// The answer to a request that asks for no stream.
pub(super) fn completion(body: &Value, said: &Said) -> Value {
    let mut message = json!({ "role": "assistant", "content": (!said.text.is_empty()).then(|| said.text.concat()) });
    if !said.calls.is_empty() {
        message["tool_calls"] = said.calls.iter().map(|(id, name, pieces)| call(id, name, &pieces.concat())).collect();
    }
    let choices = json!([{ "index": 0, "message": message, "finish_reason": finish_reason(said) }]);
    with_usage(envelope("chat.completion", body, said, choices), said)
}

fn envelope(object: &str, body: &Value, said: &Said, choices: Value) -> Value {
    let id = format!("chatcmpl-{}", said.number);
    json!({ "id": id, "object": object, "created": 1, "model": body["model"], "choices": choices })
}

fn with_usage(mut answer: Value, said: &Said) -> Value {
    answer["usage"] = said.openai_usage("prompt_tokens", "completion_tokens");
    answer
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })
}

fn finish_reason(said: &Said) -> &'static str {
    if said.calls.is_empty() { "stop" } else { "tool_calls" }
}

//! Anthropic's Messages API.

use std::{collections::BTreeMap, ops::ControlFlow, time::Duration};

use nightjar_store::transcript::{Reply, ToolCall};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Completion, Flaw, Model, ModelError, Request, ToolChoice, Usage,
    request::{Content, Said, Turn, valid_arguments},
    settings::BRIEF_CACHE,
    stream::{self, Assembly},
};

/// The API needs a limit, and thinking counts towards it.
const USUAL_MAX_OUTPUT: u32 = 32_000;

pub(crate) fn cache_mark(lifetime: Duration) -> Value {
    if lifetime > BRIEF_CACHE { json!({ "type": "ephemeral", "ttl": "1h" }) } else { json!({ "type": "ephemeral" }) }
}

pub(crate) fn body(model: &Model, request: Request<'_>, turns: &[Turn<'_>]) -> Value {
    let settings = &model.settings;
    let max_tokens = settings.max_output.unwrap_or(USUAL_MAX_OUTPUT.min(settings.context_window / 10));
    let mut body = json!({ "model": settings.name, "stream": true, "max_tokens": max_tokens });
    if let Some(effort) = &settings.effort {
        body["output_config"] = json!({ "effort": effort });
    }
    match request.choice {
        ToolChoice::Free => {}
        ToolChoice::Forced(name) => body["tool_choice"] = json!({ "type": "tool", "name": name }),
        ToolChoice::Forbidden => body["tool_choice"] = json!({ "type": "none" }),
    }
    if !request.tools.is_empty() {
        let tools = request.tools.iter();
        body["tools"] = tools
            .map(|t| json!({ "name": t.name, "description": t.description, "input_schema": t.parameters }))
            .collect();
    }
    let mut system = text_block(request.instructions);
    let mut messages: Vec<_> = turns.iter().map(blocks).collect();
    if let Some(mark) = request.cache(settings).map(cache_mark) {
        // The end of the request before is marked too, because a mark looks back only 20 blocks.
        let before = turns.iter().rposition(|turn| matches!(turn, Turn::Assistant(_))).and_then(|at| at.checked_sub(1));
        let end = turns.len().checked_sub(1).filter(|_| request.question.is_empty());
        for at in before.into_iter().chain(end) {
            if let Some(block) = messages[at].last_mut() {
                block["cache_control"] = mark.clone();
            }
        }
        system["cache_control"] = mark;
    }
    if !request.instructions.is_empty() {
        body["system"] = vec![system].into();
    }
    let message = |(turn, blocks): (&Turn<'_>, Vec<Value>)| {
        let role = if matches!(turn, Turn::Assistant(_)) { "assistant" } else { "user" };
        Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
    };
    body["messages"] = turns.iter().zip(messages).map(message).collect();
    body
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn blocks(turn: &Turn<'_>) -> Vec<Value> {
    match turn {
        Turn::User(said) => content(said),
        Turn::Assistant(Said { verbatim: Some(Value::Array(blocks)), stale: false, .. }) => blocks.clone(),
        Turn::Assistant(said) => {
            let calls = said.calls.iter().map(|c| json!({ "type": "tool_use", "id": c.id, "name": c.name, "input": input(c.arguments) }));
            Some(said.text).filter(|text| !text.is_empty()).map(text_block).into_iter().chain(calls).collect()
        }
        Turn::Results(results) => results
            .iter()
            .map(|r| json!({ "type": "tool_result", "tool_use_id": r.id, "is_error": r.failed, "content": content(&r.content) }))
            .collect(),
    }
}

fn content(content: &Content<'_>) -> Vec<Value> {
    let images = content.pictures.iter().map(|picture| {
        json!({ "type": "image", "source": { "type": "base64", "media_type": picture.media_type, "data": picture.base64 } })
    });
    [text_block(&content.text)].into_iter().chain(images).collect()
}

fn input(arguments: &str) -> Value {
    serde_json::from_str(valid_arguments(arguments)).unwrap_or_else(|_| json!({}))
}

#[derive(Default, Serialize)]
pub(crate) struct Answer {
    /// Each with the JSON text of its input, if it is a call.
    blocks: BTreeMap<u64, (Value, String)>,
    usage: Usage,
    stop_reason: String,
    has_ended: bool,
}

impl Assembly for Answer {
    fn add(&mut self, data: &str) -> Result<ControlFlow<()>, ModelError> {
        let event: Value = stream::parse(data)?;
        if event["error"].is_object() {
            return Err(ModelError::from_body(None, data, None));
        }
        let (index, delta) = (event["index"].as_u64().unwrap_or_default(), &event["delta"]);
        if event["content_block"].is_object() {
            self.blocks.insert(index, (event["content_block"].clone(), String::new()));
        } else if let Some((block, arguments)) = self.blocks.get_mut(&index) {
            arguments.extend(delta["partial_json"].as_str());
            for (key, piece) in
                ["text", "thinking", "signature"].into_iter().filter_map(|key| Some((key, delta[key].as_str()?)))
            {
                match &mut block[key] {
                    Value::String(text) => *text += piece,
                    absent => *absent = piece.into(),
                }
            }
        }
        if let Some(reason) = delta["stop_reason"].as_str() {
            self.stop_reason = reason.into();
        }
        // Each report is a running total of the counts that it names.
        let usage = event.get("usage").unwrap_or(&event["message"]["usage"]);
        let Usage { input, cache_read, cache_write, output } = &mut self.usage;
        for (count, key) in [
            (input, "input_tokens"),
            (cache_read, "cache_read_input_tokens"),
            (cache_write, "cache_creation_input_tokens"),
            (output, "output_tokens"),
        ] {
            *count = crate::price::count(&usage[key]).unwrap_or(*count);
        }
        self.has_ended = event["type"] == "message_stop";
        Ok(if self.has_ended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn finish(self) -> Result<Completion, ModelError> {
        match self.stop_reason.as_str() {
            _ if !self.has_ended => return Err(stream::broken_off()),
            "refusal" => return Err(ModelError::Rejected("the model declined to answer".into())),
            "model_context_window_exceeded" => return Err(ModelError::Unfit(Flaw::TooLong, self.stop_reason)),
            _ => {}
        }
        let (mut reply, mut blocks, mut thought) = (Reply::default(), Vec::new(), false);
        for (mut block, arguments) in self.blocks.into_values() {
            let field = |key: &str| block[key].as_str().unwrap_or_default().to_owned();
            match field("type").as_str() {
                // The API gives blocks of blank text, but does not take them back.
                "text" if field("text").trim().is_empty() => continue,
                "text" => reply.text += &field("text"),
                "tool_use" => {
                    let arguments = if arguments.is_empty() { block["input"].to_string() } else { arguments };
                    let call = ToolCall { id: field("id"), name: field("name"), arguments };
                    block["input"] = input(&call.arguments);
                    reply.calls.push(call);
                }
                _ => thought = true,
            }
            blocks.push(block);
        }
        // Nor does it take a turn that is only thought.
        reply.verbatim = (thought && !(reply.text.is_empty() && reply.calls.is_empty())).then(|| blocks.into());
        Ok(Completion { reply, usage: self.usage, billed: None, cut_short: self.stop_reason == "max_tokens" })
    }
}

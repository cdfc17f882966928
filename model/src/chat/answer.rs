//! Putting a streamed chat completion together.

use std::{collections::BTreeMap, ops::ControlFlow};

use nightjar_store::transcript::{Reply, ToolCall};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value};

use crate::{
    Completion, ModelError, Usage,
    stream::{self, Assembly},
};

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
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
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<usize>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of JSON text, or from some servers the object itself.
    arguments: Option<Value>,
}

#[derive(Default, Serialize)]
pub(crate) struct Answer {
    text: String,
    reasoning: Option<String>,
    details: Vec<Value>,
    /// Each with its `extra_content`.
    calls: BTreeMap<usize, (ToolCall, Value)>,
    usage: Value,
    finish_reason: Option<String>,
}

impl Assembly for Answer {
    fn add(&mut self, data: &str) -> Result<ControlFlow<()>, ModelError> {
        if data == "[DONE]" {
            return Ok(ControlFlow::Break(()));
        }
        let chunk: Chunk = stream::parse(data)?;
        if chunk.error.is_some() {
            return Err(ModelError::from_body(None, data, None));
        }
        if let Some(usage) = chunk.usage {
            self.usage = usage;
        }
        for choice in chunk.choices.unwrap_or_default() {
            self.finish_reason = choice.finish_reason.filter(|reason| !reason.is_empty()).or(self.finish_reason.take());
            let delta = choice.delta.unwrap_or_default();
            self.text.extend(delta.content.into_iter().chain(delta.refusal));
            if let Some(piece) = delta.reasoning_content {
                self.reasoning.get_or_insert_default().push_str(&piece);
            }
            delta.reasoning_details.into_iter().flatten().for_each(|piece| self.add_detail(piece));
            delta.tool_calls.into_iter().flatten().for_each(|delta| self.add_call(delta));
        }
        Ok(ControlFlow::Continue(()))
    }

    fn finish(self) -> Result<Completion, ModelError> {
        let reason = self.finish_reason.ok_or_else(stream::broken_off)?;
        let (calls, extras): (Vec<_>, Vec<_>) = self.calls.into_values().unzip();
        let kept = [
            ("reasoning_content", self.reasoning.map(Value::from)),
            ("reasoning_details", (!self.details.is_empty()).then(|| self.details.into())),
            ("extra_content", extras.iter().any(|extra| !extra.is_null()).then(|| extras.into())),
        ];
        let kept: Map<_, _> = kept.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        let verbatim = (!kept.is_empty()).then(|| kept.into());
        Ok(Completion {
            reply: Reply { text: self.text, calls, verbatim, ..Reply::default() },
            usage: Usage::of_openai(&self.usage, "prompt_tokens", "completion_tokens"),
            // With the owner's own key behind OpenRouter, this is only its fee.
            billed: self.usage["cost"].as_f64().filter(|cost| *cost >= 0.0 && self.usage["is_byok"] != true),
            cut_short: reason == "length",
        })
    }
}

impl Answer {
    /// OpenRouter streams one block of reasoning as many, with its signature in the last.
    fn add_detail(&mut self, piece: Value) {
        let continues = |last: &&mut Value| {
            last["type"] == piece["type"] && last["index"] == piece["index"] && piece.get("data").is_none()
        };
        let Some(Value::Object(last)) = self.details.last_mut().filter(continues) else {
            return self.details.push(piece);
        };
        for (key, value) in piece.as_object().into_iter().flatten() {
            match (last.get_mut(key), value) {
                (Some(Value::String(text)), Value::String(more)) if key == "text" || key == "summary" => *text += more,
                (_, Value::Null) => {}
                _ => drop(last.insert(key.clone(), value.clone())),
            }
        }
    }

    fn add_call(&mut self, delta: CallDelta) {
        let function = delta.function.unwrap_or_default();
        let name = function.name.filter(|name| !name.is_empty());
        // Gemini gives no index: there a name begins the next call.
        let index = delta.index.unwrap_or_else(|| self.calls.len().saturating_sub(usize::from(name.is_none())));
        let (call, extra) = self.calls.entry(index).or_default();
        if let Some(id) = delta.id.filter(|id| !id.is_empty()) {
            call.id = id;
        }
        if let Some(name) = name {
            call.name = name;
        }
        if let Some(content) = delta.extra_content {
            *extra = content;
        }
        match function.arguments {
            Some(Value::String(piece)) => call.arguments += &piece,
            Some(object) => call.arguments = object.to_string(),
            None => {}
        }
    }
}

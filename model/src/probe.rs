//! Trying a model's settings before anything depends on them.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::{Model, ModelError, Request, Settings, ToolSpec, Usage, http, price::count};

const TOOL: &str = "get_weather";
const LONGEST_LIST: usize = 8 << 20;
/// Where Anthropic, OpenRouter, vLLM, Groq and llama.cpp state a model's window.
const WINDOWS: [&str; 5] = ["/max_input_tokens", "/context_length", "/max_model_len", "/context_window", "/meta/n_ctx"];

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub usage: Usage,
    /// As the provider's list of models states it, where it does.
    pub context_window: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Client(#[from] reqwest::Error),
    #[error("the model answered, but did not call the tool that it was given. The Bot needs a model that can")]
    NoToolCall,
}

/// Asks for one real tool call, which costs a few hundred tokens.
pub async fn probe(settings: &Settings) -> Result<Probe, ProbeError> {
    let model = Model::new(settings.clone())?;
    let tools = [ToolSpec {
        name: TOOL.into(),
        description: "Gives the weather in a city now.".into(),
        parameters: json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] }),
    }];
    let request = Request { tools: &tools, question: "What is the weather in Paris?", ..Request::default() };
    let completion = model.complete(request).await?;
    if !completion.reply.calls.iter().any(|call| call.name == TOOL) {
        return Err(ProbeError::NoToolCall);
    }
    Ok(Probe { usage: completion.usage, context_window: stated_window(&model).await })
}

async fn stated_window(model: &Model) -> Option<u32> {
    let mut response = model.request(Method::GET, "models").timeout(Duration::from_secs(10)).send().await.ok()?;
    let list: Value = serde_json::from_slice(&http::beginning(&mut response, LONGEST_LIST).await).ok()?;
    let listed = match list["data"].as_array()?.as_slice() {
        [only] => only,
        all => all.iter().find(|listed| listed["id"] == *model.settings.name)?,
    };
    WINDOWS.iter().find_map(|path| count(listed.pointer(path)?))
}

//! Model providers. A call here is one attempt; the Run loop decides when to make the next.

mod chat;
mod effort;
mod error;
mod http;
mod messages;
mod models;
mod presets;
mod price;
mod probe;
mod request;
mod responses;
mod settings;

use std::sync::Arc;

use nightjar_store::transcript::Reply;

pub use error::{Cause, Flaw, ModelError};
pub use models::{Models, ModelsError};
pub use presets::{Api, PRESETS, Preset};
pub use price::{Price, Usage};
pub use probe::{Probe, ProbeError, probe};
pub use request::{Cuts, Request, ToolChoice, ToolSpec};
pub use settings::Settings;

#[derive(Clone, Debug, Default)]
pub struct Completion {
    pub reply: Reply,
    /// All zero if the provider did not say.
    pub usage: Usage,
    /// In dollars, where the provider itself says.
    pub billed: Option<f64>,
    /// It stopped at the limit of output.
    pub cut_short: bool,
}

#[derive(Clone)]
pub struct Model {
    settings: Settings,
    /// Stamped on its replies. What one model needs back verbatim, another would refuse.
    signature: String,
    client: reqwest::Client,
    fallbacks: Vec<Arc<Model>>,
    vision: Option<Arc<Model>>,
}

impl Model {
    pub fn new(settings: Settings) -> reqwest::Result<Self> {
        let server = &settings.base_url[url::Position::BeforeHost..url::Position::AfterPort];
        let signature = format!("{:?} {server} {}", settings.api, settings.name);
        Ok(Self { client: http::client(&settings)?, signature, settings, fallbacks: Vec::new(), vision: None })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn fallbacks(&self) -> &[Arc<Self>] {
        &self.fallbacks
    }

    /// The model that describes images for this one.
    pub fn vision(&self) -> Option<&Arc<Self>> {
        self.vision.as_ref()
    }

    pub async fn complete(&self, request: Request<'_>) -> Result<Completion, ModelError> {
        let mut completion = match self.attempt(request).await {
            Err(ModelError::Rejected(_) | ModelError::Unfit(Flaw::Reasoning, _))
                if request.choice != ToolChoice::Free =>
            {
                self.attempt(Request { choice: ToolChoice::Free, ..request }).await
            }
            answer => answer,
        }?;
        let reply = &mut completion.reply;
        reply.by.clone_from(&self.signature);
        reply.text = without_thoughts(&reply.text).into();
        let mut ids = std::collections::HashSet::new();
        for (position, call) in reply.calls.iter_mut().enumerate() {
            // A result finds its call by id, and some servers give none, or the same one twice.
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = format!("call_{position}_{}", ids.len());
            }
        }
        Ok(completion)
    }

    async fn attempt(&self, request: Request<'_>) -> Result<Completion, ModelError> {
        let turns = request.turns(self).await;
        let answer = match self.settings.api {
            Api::Chat => chat::complete(self, request, &turns).await,
            Api::Messages => messages::complete(self, request, &turns).await,
            Api::Responses => responses::complete(self, request, &turns).await,
        };
        answer.map_err(|error| if turns.iter().any(request::Turn::has_pictures) { error.or_image() } else { error })
    }
}

/// Some servers leave a model's reasoning at the start of its text, and some of those omit the opening tag.
fn without_thoughts(text: &str) -> &str {
    for (open, close) in [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<thought>", "</thought>")] {
        match text.split_once(close) {
            Some((plan, rest)) if plan.trim_start().starts_with(open) => return rest.trim_start(),
            Some((plan, rest)) if plan.ends_with('\n') && !plan.contains(open) => return rest.trim_start(),
            None if text.trim_start().starts_with(open) => return "",
            _ => {}
        }
    }
    text
}

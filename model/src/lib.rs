//! Model providers. A call here is one attempt; the Run loop decides when to make the next.

mod chat;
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
mod stream;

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

    /// The same model, on the same connections, thinking as hard as `effort` says. So do its fallbacks.
    pub fn with_effort(&self, effort: &str) -> Arc<Self> {
        Arc::new(Self {
            settings: Settings { effort: Some(effort.trim().to_lowercase()), ..self.settings.clone() },
            fallbacks: self.fallbacks.iter().map(|fallback| fallback.with_effort(effort)).collect(),
            ..self.clone()
        })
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
        completion.reply.by.clone_from(&self.signature);
        Ok(completion)
    }

    async fn attempt(&self, request: Request<'_>) -> Result<Completion, ModelError> {
        let turns = request.turns(self).await;
        let has_pictures = turns.iter().any(request::Turn::has_pictures);
        let post = |path| self.request(reqwest::Method::POST, path);
        let post = match self.settings.api {
            Api::Chat => post("chat/completions").json(&chat::Body::new(self, request, &turns)),
            Api::Messages => post("messages").json(&messages::body(self, request, &turns)),
            Api::Responses => post("responses").json(&responses::body(self, request, &turns)),
        };
        // They hold every image, and the answer may take minutes.
        drop(turns);
        let answer = self.settings.api.read(post.send().await.map_err(http::unreachable)?).await;
        answer.map_err(|error| if has_pictures { error.or_image() } else { error })
    }
}

impl Api {
    /// What a provider's response says.
    pub async fn read(self, response: reqwest::Response) -> Result<Completion, ModelError> {
        match self {
            _ if !response.status().is_success() => Err(http::refusal(response).await),
            Self::Chat => stream::assemble::<chat::Answer>(response).await,
            Self::Messages => stream::assemble::<messages::Answer>(response).await,
            Self::Responses => stream::assemble::<responses::Answer>(response).await,
        }
    }
}

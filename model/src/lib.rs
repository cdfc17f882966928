//! Model providers. A call here is one attempt; the Run loop decides when to make the next.

mod chat;
mod error;
mod http;
mod presets;
mod settings;

use std::sync::{Arc, PoisonError, RwLock};

use nightjar_store::transcript::{Record, Reply};
use serde_json::Value;

pub use error::{Cause, ModelError};
pub use presets::{PRESETS, Preset};
pub use settings::Settings;

/// A tool as the model sees it.
#[derive(Clone, Debug, serde::Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub tools: &'a [ToolSpec],
    pub instructions: &'a str,
    pub transcript: &'a [Record],
    /// A tool that the answer must call, where the provider can enforce that.
    pub forced_tool: Option<&'a str>,
}

pub struct Model {
    settings: Settings,
    client: reqwest::Client,
}

impl Model {
    pub fn new(settings: Settings) -> reqwest::Result<Self> {
        Ok(Self { client: http::client(&settings)?, settings })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        match chat::complete(self, request).await {
            Err(ModelError::Rejected(_)) if request.forced_tool.is_some() => {
                chat::complete(self, Request { forced_tool: None, ..request }).await
            }
            answer => answer,
        }
    }
}

/// The configured models. They are looked up for each call, so new settings take effect at once.
#[derive(Clone, Default)]
pub struct Models(Arc<RwLock<Option<Arc<Model>>>>);

impl Models {
    pub fn configure(&self, settings: Option<Settings>) -> reqwest::Result<()> {
        let model = settings.map(Model::new).transpose()?.map(Arc::new);
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = model;
        Ok(())
    }

    /// The model under `[model]`.
    pub fn main(&self) -> Result<Arc<Model>, ModelError> {
        let model = self.0.read().unwrap_or_else(PoisonError::into_inner).clone();
        model.ok_or_else(|| ModelError::down(Cause::NotConfigured, "add a [model] section to config.toml"))
    }
}

use std::sync::Arc;

use crate::{Model, Settings};

impl Model {
    /// The same model, on the same connections, thinking as hard as `effort` says. So do its fallbacks.
    pub fn with_effort(&self, effort: &str) -> Arc<Self> {
        Arc::new(Self {
            settings: Settings { effort: Some(effort.trim().to_lowercase()), ..self.settings.clone() },
            fallbacks: self.fallbacks.iter().map(|fallback| fallback.with_effort(effort)).collect(),
            ..self.clone()
        })
    }
}

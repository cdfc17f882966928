//! The browser's way to the steps of setting up.

use anyhow::Result;
use async_trait::async_trait;
use nightjar_model::Models;
use nightjar_store::{ChannelName, Home, Secret};
use nightjar_web::setup::{ModelChoice, Setup, Tokens};

use crate::{reload::Reloader, setup::Step};

pub(crate) struct WebSetup {
    pub home: Home,
    pub models: Models,
    pub reloader: Reloader,
}

impl WebSetup {
    async fn take(&self, step: Step) -> Result<(), String> {
        let taken = async {
            step.apply(&self.home).await?;
            self.reloader.reload().await
        };
        taken.await.map(drop).map_err(|error| format!("{error:#}"))
    }
}

#[async_trait]
impl Setup for WebSetup {
    fn model(&self) -> Option<String> {
        Some(self.models.main().ok()?.settings().name.clone())
    }

    async fn choose_model(&self, ModelChoice { provider, base_url, name, api_key }: ModelChoice) -> Result<(), String> {
        let [provider, base_url, name, api_key] = [provider, base_url, name, api_key].map(given);
        self.take(Step::Model { provider, base_url, name, api_key: api_key.as_deref().map(Secret::new) }).await
    }

    async fn connect(&self, name: ChannelName, Tokens { token, app_token }: Tokens) -> Result<(), String> {
        let (token, app_token) = (Secret::new(&token), given(app_token).as_deref().map(Secret::new));
        self.take(Step::Channel { name, token, app_token, owner: None }).await
    }
}

fn given(field: String) -> Option<String> {
    Some(field.trim().to_owned()).filter(|field| !field.is_empty())
}

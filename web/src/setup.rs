//! Choosing a model and connecting a channel. The configuration lives above this crate, so the root does the work.

use async_trait::async_trait;
use axum::{
    Json,
    extract::{Path, State},
};
use nightjar_store::ChannelName;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    App,
    error::{ApiError, ApiResult},
};

/// Each step is tried, then saved, then put in force. An error says why it was not, in words for the owner.
#[async_trait]
pub trait Setup: Send + Sync {
    /// The name of the Bot's model.
    fn model(&self) -> Option<String>;

    async fn choose_model(&self, choice: ModelChoice) -> Result<(), String>;

    async fn connect(&self, channel: ChannelName, tokens: Tokens) -> Result<(), String>;
}

/// An empty field keeps what is configured, or else takes the provider's default.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelChoice {
    pub provider: String,
    pub base_url: String,
    pub name: String,
    // Not a `Secret`, which could name a file for the Host to send to `base_url`.
    pub api_key: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Tokens {
    /// For Slack, the bot token.
    pub token: String,
    /// Only for Slack.
    #[serde(default)]
    pub app_token: String,
}

pub(crate) async fn choose_model(State(app): State<App>, Json(choice): Json<ModelChoice>) -> ApiResult<()> {
    app.setup.choose_model(choice).await.map(Json).map_err(ApiError::bad_request)
}

pub(crate) async fn connect(
    State(app): State<App>,
    Path(channel): Path<ChannelName>,
    Json(tokens): Json<Tokens>,
) -> ApiResult<()> {
    if channel == ChannelName::App || tokens.token.trim().is_empty() {
        return Err(ApiError::bad_request("name telegram, slack or discord, and give its token"));
    }
    app.setup.connect(channel, tokens).await.map(Json).map_err(ApiError::bad_request)
}

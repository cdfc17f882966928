//! The model, the channels and MCP servers; and the first run, which is only the model.

use askama::Template;
use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use nightjar_model::{PRESETS, Preset};
use nightjar_outbox::{Health, HealthState};
use nightjar_store::ChannelName;
use nightjar_tools::mcp::{ServerHealth, Standing};

use super::{Page, alone, framed, qr_code, wording::Word};
use crate::App;

const SLACK_MANIFEST: &str = include_str!("../../../deploy/slack-manifest.json");

#[derive(Template)]
#[template(path = "first_run.html")]
struct FirstRun {
    model: Option<String>,
    presets: &'static [Preset],
}

pub(super) async fn first_run(State(app): State<App>) -> Response {
    match app.setup.model() {
        Some(_) => Redirect::to("/").into_response(),
        model => alone("Welcome", FirstRun { model, presets: PRESETS }.render()),
    }
}

#[derive(Template)]
#[template(path = "connections.html")]
struct View {
    model: Option<String>,
    presets: &'static [Preset],
    channels: Vec<ChannelView>,
    servers: Vec<ServerHealth>,
    slack_manifest: String,
}

struct ChannelView {
    name: ChannelName,
    health: Option<Health>,
    tone: &'static str,
    qr_code: String,
}

pub(super) async fn page(State(app): State<App>) -> Page {
    let channel = |name| {
        let health = app.channels.get(name).map(|channel| channel.health());
        let tone = match health.as_ref().map(|health| health.state) {
            Some(HealthState::Connected) => "good",
            Some(HealthState::NeedsLogin) => "bad",
            _ => "busy",
        };
        let link = health.as_ref().and_then(|health| health.pairing_link.as_deref().or(health.invite_link.as_deref()));
        let qr_code = link.map(qr_code).unwrap_or_default();
        ChannelView { name, health, tone, qr_code }
    };
    let servers = app.reach.mcp.health().await?;
    let view = View {
        servers,
        model: app.setup.model(),
        presets: PRESETS,
        channels: [ChannelName::Telegram, ChannelName::Slack, ChannelName::Discord].map(channel).into(),
        slack_manifest: serde_json::from_str::<serde_json::Value>(SLACK_MANIFEST).unwrap_or_default().to_string(),
    };
    framed(&app, "Connections", "Connections", view.render()).await
}

use std::collections::BTreeMap;

use axum::{Json, extract::State};
use nightjar_agent::runs;
use nightjar_outbox::{DeliveryState, Health, deliveries};
use nightjar_store::{ChannelName, SessionId, inbox};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{App, error::ApiResult};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub version: String,
    pub channels: BTreeMap<ChannelName, Health>,
    /// The Bot is in a Run.
    pub working: bool,
    /// Inputs that will wake the Bot.
    pub waiting_inputs: usize,
    /// Parts of messages, by state.
    pub undelivered: BTreeMap<DeliveryState, u32>,
}

pub(crate) async fn get(State(app): State<App>) -> ApiResult<Status> {
    let mut conn = app.db.read().await?;
    Ok(Json(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        channels: app.channels.all().into_iter().map(|(name, channel)| (name, channel.health())).collect(),
        waiting_inputs: inbox::waiting(&mut conn, SessionId::BOT).await?.iter().filter(|input| input.wakes).count(),
        working: runs::open(&mut conn, SessionId::BOT).await?.is_some(),
        undelivered: deliveries::undelivered(&mut conn).await?,
    }))
}

//! What the model has cost.

use axum::{
    Json,
    extract::{Query, State},
};
use nightjar_agent::spend::{self, Report};

use crate::{App, error::ApiResult};

pub(crate) async fn get(State(app): State<App>, Query(query): Query<spend::Query>) -> ApiResult<Report> {
    Ok(Json(spend::report(&app.db, &app.agent_settings, query).await?))
}

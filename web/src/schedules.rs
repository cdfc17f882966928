//! Schedules and their history.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use nightjar_bot::schedules::Fired;
use nightjar_scheduler::{ScheduleError, ScheduleId, Summary, firings, schedules, zone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    App,
    error::{ApiError, ApiResult},
};

impl From<ScheduleError> for ApiError {
    fn from(error: ScheduleError) -> Self {
        match error {
            ScheduleError::Store(error) => error.into(),
            ScheduleError::NotFound(_) => Self(StatusCode::NOT_FOUND, error.to_string()),
            ScheduleError::Refused(why) => Self(StatusCode::CONFLICT, why),
        }
    }
}

pub(crate) async fn list(State(app): State<App>) -> ApiResult<Vec<Summary>> {
    Ok(Json(schedules::summaries(&mut *app.db.read().await?, None).await?))
}

pub(crate) async fn history(State(app): State<App>, Path(id): Path<ScheduleId>) -> ApiResult<Vec<Fired>> {
    Ok(Json(nightjar_bot::schedules::history(&mut *app.db.read().await?, id, firings::KEPT).await?))
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Change {
    Pause,
    Resume,
    Cancel,
    Run,
}

pub(crate) async fn change(
    State(app): State<App>,
    Path(id): Path<ScheduleId>,
    Json(change): Json<Change>,
) -> ApiResult<Summary> {
    let mut tx = app.db.write().await?;
    match change {
        Change::Pause => schedules::pause(&mut tx, id).await?,
        Change::Resume => schedules::resume(&mut tx, id).await?,
        Change::Cancel => nightjar_bot::schedules::cancel(&mut tx, id).await?,
        Change::Run => nightjar_scheduler::run_now(&mut tx, id).await?,
    }
    let summary = schedules::get(&mut tx, id).await?.summary(zone::get(&mut tx).await?);
    tx.commit().await?;
    Ok(Json(summary))
}

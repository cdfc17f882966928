//! Workers, and the Sessions that the owner writes to themselves.

use std::time::Duration;

use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use nightjar_store::SessionId;
use nightjar_workers::{
    Order, Sender, WorkerError,
    views::{Details, Summary},
    worker,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    App,
    error::{ApiError, ApiResult},
};

const MOST_LISTED: u32 = 500;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

impl From<WorkerError> for ApiError {
    fn from(error: WorkerError) -> Self {
        match error {
            WorkerError::NoSuchWorker(_) => Self(StatusCode::NOT_FOUND, error.to_string()),
            WorkerError::Refused(_) | WorkerError::Sandbox(_) => Self::bad_request(error.to_string()),
            WorkerError::Store(error) => error.into(),
        }
    }
}

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct Which {
    #[serde(default)]
    archived: bool,
}

pub(crate) async fn list(State(app): State<App>, Query(Which { archived }): Query<Which>) -> ApiResult<Vec<Summary>> {
    Ok(Json(app.workers.list(archived, MOST_LISTED).await?))
}

pub(crate) async fn create(State(app): State<App>, Json(order): Json<Order>) -> ApiResult<SessionId> {
    let draft = app.workers.draft(order).await?;
    let mut tx = app.db.write().await?;
    let worker = draft.create(&mut tx, Sender::Owner).await?;
    tx.commit().await?;
    Ok(Json(worker.id))
}

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct Patience {
    #[serde(default)]
    wait: bool,
}

pub(crate) async fn show(
    State(app): State<App>,
    Path(id): Path<SessionId>,
    Query(Patience { wait }): Query<Patience>,
) -> ApiResult<Details> {
    if wait {
        worker::find(&mut *app.db.read().await?, id).await?;
        let paused = app.db.clock().within("worker watch", LONGEST_WAIT, app.workers.until_it_needs_the_owner(id));
        app.stop.run_until_cancelled(paused).await.flatten().transpose()?;
    }
    Ok(Json(app.workers.details(id).await?))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Message {
    pub text: String,
}

pub(crate) async fn send(
    State(app): State<App>,
    Path(id): Path<SessionId>,
    Json(Message { text }): Json<Message>,
) -> ApiResult<()> {
    let mut tx = app.db.write().await?;
    app.workers.send(&mut tx, id, Sender::Owner, &text).await?;
    Ok(Json(tx.commit().await?))
}

/// Ends a worker's Run and its processes. Answers `stopping` if they have not yet been seen gone.
pub(crate) async fn stop(State(app): State<App>, Path(id): Path<SessionId>) -> ApiResult<worker::State> {
    Ok(Json(app.workers.stop(id, None).await?))
}

//! The Bot's memory files, their changes, and forgetting.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use nightjar_bot::memory::{Change, ChangeId, File, Forgotten, MemoryError};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    App,
    error::{ApiError, ApiResult},
};

const CHANGES_SHOWN: u32 = 100;

impl From<MemoryError> for ApiError {
    fn from(error: MemoryError) -> Self {
        match error {
            MemoryError::Refused(why) => Self::bad_request(why),
            MemoryError::Changed(_) => Self(StatusCode::CONFLICT, error.to_string()),
            MemoryError::Store(error) => error.into(),
        }
    }
}

pub(crate) async fn files(State(app): State<App>) -> Json<Vec<String>> {
    Json(app.memory.files().iter().map(File::to_string).collect())
}

pub(crate) async fn read(State(app): State<App>, Path(file): Path<String>) -> ApiResult<String> {
    Ok(Json(app.memory.read(&file.parse()?)?))
}

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct Edit {
    /// The text that was edited. If the file no longer has it, nothing is saved.
    pub read: String,
    pub text: String,
}

pub(crate) async fn save(
    State(app): State<App>,
    Path(file): Path<String>,
    Json(edit): Json<Edit>,
) -> ApiResult<ChangeId> {
    Ok(Json(app.memory.save(&file.parse()?, &edit.read, edit.text).await?))
}

pub(crate) async fn changes(State(app): State<App>) -> ApiResult<Vec<Change>> {
    Ok(Json(app.memory.changes(CHANGES_SHOWN).await?))
}

pub(crate) async fn undo(State(app): State<App>, Path(id): Path<ChangeId>) -> ApiResult<ChangeId> {
    Ok(Json(app.memory.undo(id).await?))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Forget {
    pub text: String,
}

pub(crate) async fn forget(State(app): State<App>, Json(Forget { text }): Json<Forget>) -> ApiResult<Forgotten> {
    // In a task of its own, so that a client which gives up does not leave it half done.
    let forgetting = tokio::spawn(async move { app.memory.forget(&text).await });
    Ok(Json(forgetting.await.map_err(|_| nightjar_store::Error::Stopping)??))
}

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use nightjar_tools::skills::{EditError, Listed};

use crate::{
    App,
    error::{ApiError, ApiResult},
    memory::Edit,
};

impl From<EditError> for ApiError {
    fn from(error: EditError) -> Self {
        let status = match error {
            EditError::Refused(_) => StatusCode::BAD_REQUEST,
            EditError::Changed => StatusCode::CONFLICT,
            EditError::File(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

pub(crate) async fn list(State(app): State<App>) -> Json<Vec<Listed>> {
    Json(app.reach.skills.list().await)
}

pub(crate) async fn read(State(app): State<App>, Path(name): Path<String>) -> ApiResult<String> {
    Ok(Json(app.reach.skills.read(&name).await?))
}

pub(crate) async fn save(State(app): State<App>, Path(name): Path<String>, Json(edit): Json<Edit>) -> ApiResult<()> {
    Ok(Json(app.reach.skills.save(&name, &edit.read, &edit.text).await?))
}

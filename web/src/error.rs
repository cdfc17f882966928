use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use nightjar_store::{Error, secret::redact};

/// Answered as `{"error": "…"}`.
#[derive(Debug)]
pub(crate) struct ApiError(pub StatusCode, pub String);

pub(crate) type ApiResult<T> = Result<Json<T>, ApiError>;

impl ApiError {
    pub fn bad_request(why: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, why.into())
    }

    pub fn not_found(why: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, why.into())
    }
}

impl From<sqlx::Error> for ApiError {
    fn from(error: sqlx::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        tracing::error!(%error, "request failed");
        let passing = matches!(error, Error::Unwritable(_) | Error::Stopping);
        Self(
            if passing { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::INTERNAL_SERVER_ERROR },
            error.to_string(),
        )
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": redact(&self.1) }))).into_response()
    }
}

pub(crate) async fn not_found() -> ApiError {
    ApiError::not_found("there is no such route")
}

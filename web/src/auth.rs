//! Being on loopback is never identity: a reverse proxy makes every request look local.

use axum::{
    extract::{Request, State},
    http::{StatusCode, header::AUTHORIZATION},
    middleware::Next,
    response::Response,
};
use subtle::ConstantTimeEq;

use crate::{App, error::ApiError};

pub(crate) async fn require_token(State(app): State<App>, request: Request, next: Next) -> Result<Response, ApiError> {
    let offered = request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if offered.is_some_and(|token| token.ct_eq(app.token.expose().as_bytes()).into()) {
        Ok(next.run(request).await)
    } else {
        Err(ApiError(StatusCode::UNAUTHORIZED, "a valid token is needed".into()))
    }
}

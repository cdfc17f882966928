//! Where a browser arrives after the owner has signed in to an MCP server.

use axum::{
    extract::{RawQuery, State},
    http::StatusCode,
};
use nightjar_outbox::cards::connection;

use crate::{App, error::ApiError};

/// It needs no device: the `state` in the query is known only to whoever has the card.
pub(crate) async fn signed_in(State(app): State<App>, RawQuery(query): RawQuery) -> Result<&'static str, ApiError> {
    let mut tx = app.db.write().await?;
    if !connection::take_reply(&mut tx, &query.unwrap_or_default()).await? {
        return Err(ApiError(StatusCode::NOT_FOUND, "no connection card is waiting for this sign-in".into()));
    }
    tx.commit().await?;
    Ok("Nightjar has your answer, and its card will say how it went. You can close this page.")
}

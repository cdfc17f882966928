//! MCP servers: their health, and where a browser arrives after the owner has signed in to one.

use axum::{
    Json,
    extract::{Path, RawQuery, State},
};
use nightjar_outbox::cards::connection;
use nightjar_tools::mcp::ServerHealth;

use crate::{
    App,
    error::{ApiError, ApiResult},
};

pub(crate) async fn servers(State(app): State<App>) -> ApiResult<Vec<ServerHealth>> {
    Ok(Json(app.reach.mcp.health().await?))
}

pub(crate) async fn reconnect(State(app): State<App>, Path(name): Path<String>) -> ApiResult<()> {
    found(app.reach.mcp.reconnect(&name).await)
}

pub(crate) async fn sign_out(State(app): State<App>, Path(name): Path<String>) -> ApiResult<()> {
    found(app.reach.mcp.sign_out(&name).await?)
}

fn found(is_known: bool) -> ApiResult<()> {
    is_known.then_some(Json(())).ok_or_else(|| ApiError::not_found("no MCP server has that name"))
}

/// It needs no device: the `state` in the query is known only to whoever has the card.
pub(crate) async fn signed_in(State(app): State<App>, RawQuery(query): RawQuery) -> Result<&'static str, ApiError> {
    let mut tx = app.db.write().await?;
    if !connection::take_reply(&mut tx, &query.unwrap_or_default()).await? {
        return Err(ApiError::not_found("no connection card is waiting for this sign-in"));
    }
    tx.commit().await?;
    Ok("Nightjar has your answer, and its card will say how it went. You can close this page.")
}

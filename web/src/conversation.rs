//! The owner's side of the app channel: read, send and answer cards.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use nightjar_outbox::{
    MessageId, app_order,
    cards::{self, Answer, Answered, CardKind},
    intake::{self, OwnerMessage, Press},
    messages,
};
use nightjar_store::{Attachment, Route, inbox::Body};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    App,
    error::{ApiError, ApiResult},
    files,
    lines::{self, Line, Position},
};

pub const LONGEST_TEXT: usize = 100_000;
const LONGEST_KEY: usize = 100;
const PAGE: u32 = 100;

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct Earlier {
    /// Without it, the newest lines.
    before: Option<Position>,
}

pub(crate) async fn list(State(app): State<App>, Query(Earlier { before }): Query<Earlier>) -> ApiResult<Vec<Line>> {
    let mut conn = app.db.read().await?;
    let positions = lines::before(&mut conn, before, PAGE).await?;
    Ok(Json(lines::read(&mut conn, &positions).await?))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NewLine {
    /// Chosen by the client. A repeat with the same key is accepted, and does nothing.
    pub key: String,
    #[serde(default)]
    pub text: String,
    /// As `POST /api/files` gave them.
    #[serde(default)]
    pub attachments: Vec<Attachment>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Sent {
    /// The message's own position, the same for a repeat. The answer will come after it.
    pub after: Position,
}

pub(crate) async fn send(State(app): State<App>, Json(new): Json<NewLine>) -> ApiResult<Sent> {
    let NewLine { key, text, attachments } = new;
    if attachments.is_empty() || !text.is_empty() {
        check_text(&text)?;
    }
    if key.is_empty() || key.len() > LONGEST_KEY {
        return Err(ApiError::bad_request(format!("`key` must have 1 to {LONGEST_KEY} bytes")));
    }
    let source_key = format!("app:{key}");
    // A repeat must not copy its files into the workspace again.
    if !attachments.is_empty()
        && let Some(after) = lines::of_source(&mut *app.db.read().await?, &source_key).await?
    {
        return Ok(Json(Sent { after }));
    }
    let body = files::attach(&app, Body::text(text), attachments).await?;
    let mut tx = app.db.write().await?;
    let body = Body { order: Some(app_order(messages::latest_id(&mut tx).await?)), ..body };
    let message = OwnerMessage { source_key: source_key.clone(), route: Route::app(), sent_at: tx.now(), body };
    intake::accept(&mut tx, message).await?;
    let after = lines::of_source(&mut tx, &source_key).await?.unwrap_or_default();
    tx.commit().await?;
    Ok(Json(Sent { after }))
}

fn check_text(text: &str) -> Result<(), ApiError> {
    if text.trim().is_empty() || text.len() > LONGEST_TEXT {
        return Err(ApiError::bad_request(format!("a message must have text, and at most {LONGEST_TEXT} bytes of it")));
    }
    Ok(())
}

pub(crate) async fn press(
    State(app): State<App>,
    Path((message, button)): Path<(MessageId, usize)>,
) -> ApiResult<Answered> {
    let mut tx = app.db.write().await?;
    let pressed = intake::press(&mut tx, Press { message, button }, &Route::app()).await?;
    tx.commit().await?;
    Ok(Json(pressed))
}

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct OwnWords {
    text: String,
}

pub(crate) async fn answer(
    State(app): State<App>,
    Path(code): Path<String>,
    Json(OwnWords { text }): Json<OwnWords>,
) -> ApiResult<Answered> {
    check_text(&text)?;
    let mut tx = app.db.write().await?;
    let card = cards::with_code(&mut tx, &code).await?;
    let card = card.filter(|card| matches!(card.kind, CardKind::Question | CardKind::Prompt));
    let card = card.ok_or_else(|| ApiError::not_found("no question has that code"))?;
    let answered = cards::answer(&mut tx, card, Answer::Text(text), &Route::app()).await?;
    tx.commit().await?;
    Ok(Json(answered))
}

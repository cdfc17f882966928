//! Open approvals, grants and the audit.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use nightjar_agent::gate::{
    audit::{self, GatedCall},
    grants::{self, Grant, GrantId},
};
use nightjar_outbox::{
    cards::{self, Answer, Answered, CardKind, Scope},
    messages,
};
use nightjar_store::{Route, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    App,
    error::{ApiError, ApiResult},
};

const MOST_AUDITED: u32 = 10_000;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OpenApproval {
    pub code: String,
    pub text: String,
    pub expires_at: Option<Timestamp>,
}

pub(crate) async fn list(State(app): State<App>) -> ApiResult<Vec<OpenApproval>> {
    let (mut conn, mut open) = (app.db.read().await?, Vec::new());
    for card in cards::open(&mut conn, None).await?.into_iter().filter(|card| card.kind == CardKind::Approval) {
        let text = messages::get(&mut conn, card.message_id).await?.text;
        open.push(OpenApproval { code: card.code, text, expires_at: card.expires_at });
    }
    Ok(Json(open))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Decision {
    Approve { scope: Scope },
    Deny { reason: Option<String> },
    Edit { field: String, text: String },
}

pub(crate) async fn decide(
    State(app): State<App>,
    Path(code): Path<String>,
    Json(decision): Json<Decision>,
) -> ApiResult<Answered> {
    let mut tx = app.db.write().await?;
    let card = cards::with_code(&mut tx, &code).await?.filter(|card| card.kind == CardKind::Approval);
    let card = card.ok_or_else(|| ApiError::not_found("no approval has that code"))?;
    let (offered, answer) = match decision {
        Decision::Approve { scope } => {
            (card.choices.iter().any(|choice| choice.answer == Answer::Approve(scope)), Answer::Approve(scope))
        }
        Decision::Deny { reason } => (true, Answer::Deny { reason }),
        Decision::Edit { field, text } => (card.editable_fields().contains(&field), Answer::Edit { field, text }),
    };
    if !offered {
        return Err(ApiError::bad_request("that card does not offer this"));
    }
    let answered = cards::answer(&mut tx, card, answer, &Route::app()).await?;
    tx.commit().await?;
    Ok(Json(answered))
}

pub(crate) async fn grants(State(app): State<App>) -> ApiResult<Vec<Grant>> {
    Ok(Json(grants::list(&mut *app.db.read().await?, None).await?))
}

pub(crate) async fn revoke(State(app): State<App>, Path(id): Path<GrantId>) -> ApiResult<()> {
    let mut tx = app.db.write().await?;
    if !grants::revoke(&mut tx, id).await? {
        return Err(ApiError::not_found("no grant has that id"));
    }
    Ok(Json(tx.commit().await?))
}

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct Limit {
    limit: Option<u32>,
}

pub(crate) async fn audit(State(app): State<App>, Query(Limit { limit }): Query<Limit>) -> ApiResult<Vec<GatedCall>> {
    Ok(Json(audit::list(&mut *app.db.read().await?, None, limit.unwrap_or(50).min(MOST_AUDITED)).await?))
}

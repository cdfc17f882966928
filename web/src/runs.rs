//! What a Session did: its Runs, and each one's part of the transcript.

use axum::{
    Json,
    extract::{Path, Query, State},
};
use nightjar_agent::{
    Outcome,
    spend::{self, Of, Spent},
};
use nightjar_store::{
    Conn, EntryId, Result, Route, RunId, SessionId, Timestamp, inbox::Origin, secret::redact, transcript::Record,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{App, error::ApiResult};

pub(crate) const RUNS_A_PAGE: usize = 30;
pub(crate) const ENTRIES_A_PAGE: usize = 60;

#[derive(Debug, Serialize, sqlx::FromRow, ToSchema)]
pub(crate) struct RunSummary {
    pub id: RunId,
    pub session_id: SessionId,
    pub origin: Origin,
    pub origin_id: Option<i64>,
    pub route: Route,
    /// How the input that woke it begins.
    pub opening: String,
    #[sqlx(skip)]
    pub spent: Spent,
    pub messages: u64,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub outcome: Option<Outcome>,
}

pub(crate) async fn summaries(
    conn: &mut Conn,
    session: SessionId,
    before: Option<RunId>,
    limit: usize,
) -> Result<Vec<RunSummary>> {
    let query = sqlx::query_as(
        "SELECT *,
             (SELECT count(*) FROM messages WHERE run_id = runs.id) AS messages,
             coalesce((SELECT body ->> 'text' FROM inputs WHERE run_id = runs.id AND wakes LIMIT 1), '') AS opening
         FROM runs WHERE session_id = ? AND id < ? ORDER BY id DESC LIMIT ?",
    );
    let query = query.bind(session).bind(before.unwrap_or(RunId(i64::MAX))).bind(limit as i64);
    let mut runs: Vec<RunSummary> = query.fetch_all(&mut *conn).await?;
    for run in &mut runs {
        run.opening = nightjar_store::text::shorten(&redact(&run.opening), 160);
        run.spent = spend::spent(conn, Of::Run(run.id)).await?;
    }
    Ok(runs)
}

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct RunsBefore {
    pub before: Option<RunId>,
}

pub(crate) async fn list(
    State(app): State<App>,
    Path(id): Path<SessionId>,
    Query(RunsBefore { before }): Query<RunsBefore>,
) -> ApiResult<Vec<RunSummary>> {
    Ok(Json(summaries(&mut *app.db.read().await?, id, before, RUNS_A_PAGE).await?))
}

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct EntriesAfter {
    pub after: Option<EntryId>,
}

pub(crate) async fn entries(
    State(app): State<App>,
    Path(id): Path<RunId>,
    Query(EntriesAfter { after }): Query<EntriesAfter>,
) -> ApiResult<Vec<Record>> {
    let query = sqlx::query_as("SELECT * FROM entries WHERE run_id = ? AND id > ? ORDER BY id LIMIT ?");
    let query = query.bind(id).bind(after.unwrap_or_default()).bind(ENTRIES_A_PAGE as i64);
    Ok(Json(query.fetch_all(&mut *app.db.read().await?).await?))
}

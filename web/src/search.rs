//! The owner's search, over the index that the Bot uses.

use axum::{
    Json,
    extract::{Query, State},
};
use nightjar_store::{RunId, SessionId, Timestamp, history, secret::redact, transcript::Entry};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    App,
    error::{ApiError, ApiResult},
    lines::{Position, Speaker},
};

const HITS: usize = 25;
const LONGEST_QUERY: usize = 500;
const BEFORE_MATCH: usize = 80;
const EXCERPT: usize = 280;

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct Words {
    #[serde(default)]
    pub q: String,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Found {
    pub session_id: SessionId,
    pub run: RunId,
    /// Its line, if it is part of the conversation.
    pub position: Option<Position>,
    /// Absent from what is only a step of a Run.
    pub speaker: Option<Speaker>,
    pub excerpt: String,
    pub created_at: Timestamp,
}

pub(crate) async fn search(State(app): State<App>, Query(Words { q }): Query<Words>) -> ApiResult<Vec<Found>> {
    if q.len() > LONGEST_QUERY {
        return Err(ApiError::bad_request(format!("a search may have at most {LONGEST_QUERY} bytes")));
    }
    history::catch_up(&app.db).await?;
    let (mut conn, terms, mut found) = (app.db.read().await?, history::terms(&q), Vec::new());
    for history::Hit { session_id, record } in history::search(&mut conn, &q, None, HITS).await? {
        let said: Vec<(Position, String)> = match &record.entry {
            Entry::Input { input, .. } => {
                let sql = "SELECT position, coalesce(body ->> 'text', '') FROM lines
                           JOIN inputs ON inputs.id = input_id WHERE input_id = ?";
                sqlx::query_as(sql).bind(input).fetch_all(&mut *conn).await?
            }
            Entry::Reply(_) => {
                let sql = "SELECT position, text FROM messages JOIN lines ON message_id = messages.id WHERE run_id = ?";
                sqlx::query_as(sql).bind(record.run_id).fetch_all(&mut *conn).await?
            }
            _ => Vec::new(),
        };
        let is_input = matches!(record.entry, Entry::Input { .. });
        let line =
            said.into_iter().find(|(_, text)| is_input && !text.is_empty() || first_match(text, &terms).is_some());
        let (position, text) =
            line.map_or_else(|| (None, history::words(&record.entry)), |(at, text)| (Some(at), text));
        found.push(Found {
            session_id,
            run: record.run_id,
            position,
            speaker: position.map(|_| if is_input { Speaker::Owner } else { Speaker::Bot }),
            excerpt: excerpt(&redact(&text), &terms),
            created_at: record.created_at,
        });
    }
    found.sort_by_key(|hit| hit.position.is_none());
    Ok(Json(found))
}

/// Roughly: a few letters change their length with their case.
fn first_match(text: &str, terms: &[String]) -> Option<usize> {
    let lower = text.to_lowercase();
    terms.iter().find_map(|term| lower.find(term))
}

fn excerpt(text: &str, terms: &[String]) -> String {
    let start = text.floor_char_boundary(first_match(text, terms).unwrap_or(0).saturating_sub(BEFORE_MATCH));
    format!("{}{}", if start > 0 { "…" } else { "" }, nightjar_store::text::shorten(&text[start..], EXCERPT))
}

//! Each time that a schedule fired, and what came of it.

use std::{fmt, time::Duration};

use nightjar_store::{Conn, InputId, Result, RunId, Timestamp, Tx, id_type, inbox};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use utoipa::ToSchema;

use crate::{CHANGED, ScheduleId};

/// How many of a schedule's firings are kept.
pub const KEPT: u32 = 500;

id_type!(FiringId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
pub enum FiringState {
    /// Its check has not begun.
    Queued,
    Checking,
    /// Its wake is waiting or running.
    Waking,
    Spoke,
    Quiet,
    /// Its check found nothing new, so nobody was woken.
    Unchanged,
    Failed,
    /// Its schedule was paused, cancelled or changed first.
    Withdrawn,
}

#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct Firing {
    pub id: FiringId,
    pub schedule_id: ScheduleId,
    /// `None` if it was asked for, or took a check's first result.
    pub due_at: Option<Timestamp>,
    pub fired_at: Timestamp,
    /// Earlier due times that passed while the Host was down.
    pub missed: u32,
    /// Later due times that passed while this was under way.
    pub skipped: u32,
    pub state: FiringState,
    pub trouble: Option<String>,
    /// More than one if a Run gave way, left a slow call behind or was retried.
    #[sqlx(json)]
    pub runs: Vec<RunId>,
    #[serde(skip)]
    pub(crate) found: Option<String>,
    #[serde(skip)]
    pub(crate) input_id: Option<InputId>,
}

impl Firing {
    pub fn lateness(&self) -> Duration {
        self.due_at.map(|due| self.fired_at.since(due)).unwrap_or_default()
    }

    pub(crate) fn is_under_way(&self) -> bool {
        matches!(self.state, FiringState::Queued | FiringState::Checking | FiringState::Waking)
    }
}

impl fmt::Display for FiringState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Returns `None` for a due time that has fired before, as after the clock was set back.
pub(crate) async fn begin(tx: &mut Tx, id: ScheduleId, due: Option<Timestamp>, missed: u32) -> Result<Option<Firing>> {
    let prune = "DELETE FROM firings WHERE schedule_id = ?1
                 AND id <= (SELECT id FROM firings WHERE schedule_id = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)";
    sqlx::query(prune).bind(id).bind(KEPT - 1).execute(tx.conn()).await?;
    tx.announce(CHANGED);
    let query = sqlx::query_as(
        "INSERT INTO firings (schedule_id, due_at, fired_at, missed, state) VALUES (?, ?, ?, ?, 'queued')
         ON CONFLICT DO NOTHING RETURNING *",
    );
    Ok(query.bind(id).bind(due).bind(tx.now()).bind(missed).fetch_optional(tx.conn()).await?)
}

pub(crate) async fn save(tx: &mut Tx, firing: &Firing) -> Result<()> {
    let sql = "UPDATE firings SET skipped = ?, state = ?, trouble = ?, found = ?, input_id = ?, runs = ? WHERE id = ?";
    let query = sqlx::query(sql).bind(firing.skipped).bind(firing.state).bind(&firing.trouble).bind(&firing.found);
    query.bind(firing.input_id).bind(Json(&firing.runs)).bind(firing.id).execute(tx.conn()).await?;
    tx.announce(CHANGED);
    Ok(())
}

/// Takes back a firing that the Bot has not yet seen.
pub(crate) async fn withdraw(tx: &mut Tx, id: ScheduleId) -> Result<()> {
    let Some(firing) = latest(tx, id).await?.filter(Firing::is_under_way) else { return Ok(()) };
    let unseen = match firing.input_id {
        Some(input) => inbox::withdraw(tx, input).await?,
        None => true,
    };
    // What it found may belong to a check that is being replaced.
    save(tx, &Firing { state: if unseen { FiringState::Withdrawn } else { firing.state }, found: None, ..firing }).await
}

pub(crate) async fn get(conn: &mut Conn, id: FiringId) -> Result<Option<Firing>> {
    Ok(sqlx::query_as("SELECT * FROM firings WHERE id = ?").bind(id).fetch_optional(conn).await?)
}

pub(crate) async fn latest(conn: &mut Conn, id: ScheduleId) -> Result<Option<Firing>> {
    Ok(history(conn, id, 1).await?.pop())
}

/// The firing whose wake a Run has taken, or whose earlier Run it continues.
pub(crate) async fn behind(conn: &mut Conn, id: ScheduleId, run: RunId) -> Result<Option<Firing>> {
    let sql = "SELECT * FROM firings WHERE schedule_id = ?
               AND (input_id = ? OR ? IN (SELECT value FROM json_each(runs))) ORDER BY id DESC LIMIT 1";
    for input in inbox::taken_by(conn, run).await?.into_iter().filter(|input| input.wakes) {
        let query = sqlx::query_as(sql).bind(id).bind(input.id).bind(input.body.continues);
        if let Some(firing) = query.fetch_optional(&mut *conn).await? {
            return Ok(Some(firing));
        }
    }
    Ok(None)
}

/// Newest first.
pub async fn history(conn: &mut Conn, id: ScheduleId, limit: u32) -> Result<Vec<Firing>> {
    let sql = "SELECT * FROM firings WHERE schedule_id = ? ORDER BY id DESC LIMIT ?";
    Ok(sqlx::query_as(sql).bind(id).bind(limit).fetch_all(conn).await?)
}

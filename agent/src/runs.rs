//! A Run as the database holds it: enough to carry on after a restart.

use std::collections::VecDeque;

use nightjar_store::{Conn, Result, Route, RunId, SessionId, Timestamp, Topic, Tx, inbox::Origin, json_column};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::gate::audit::GatedCallId;

/// A Run has ended.
pub const ENDED: Topic = Topic("runs");

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Run {
    pub id: RunId,
    pub session_id: SessionId,
    /// Of the input that began it, or that began the Run which it continues.
    pub origin: Origin,
    pub origin_id: Option<i64>,
    pub route: Route,
    pub(crate) progress: Progress,
    pub(crate) live: bool,
    pub(crate) deaths: u32,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub outcome: Option<Outcome>,
}

impl Run {
    /// It has taken a message from the owner.
    pub fn attended(&self) -> bool {
        self.progress.attended
    }

    /// The owner is waiting for its answer, so it is not unattended work.
    pub(crate) fn answers_owner(&self) -> bool {
        self.session_id == SessionId::BOT && (self.attended() || self.origin == Origin::Card)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Progress {
    pub attended: bool,
    /// How many inputs that wake it has taken.
    pub inputs: u32,
    pub model_calls: u32,
    pub worked_ms: u64,
    pub reminded: Reminded,
    /// A digest of the latest reply's calls, and how many replies in a row have made them.
    pub last_calls: String,
    pub repeats: u32,
    /// What the latest reply's calls have said so far.
    pub verdict: Verdict,
    /// Calls whose cards have been approved or edited, and that are yet to be made.
    pub answered: VecDeque<GatedCallId>,
    /// The audit's row for the call that is being made.
    pub audited: Option<GatedCallId>,
    /// The journal: the next pending call has been started, and may have had its effect.
    pub call_started: bool,
}

json_column!(Progress);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reminded {
    #[default]
    No,
    /// The next call forces the tool. Holds the prose that caused the reminder.
    JustNow(String),
    Earlier,
}

/// In rising order of precedence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    #[default]
    GoOn,
    Done,
    Redrafted,
    Failed,
    Bound(Bound),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// A tool said so.
    Done,
    /// The model's last word called no tool.
    Prose(String),
    /// An input will continue it.
    GaveWay,
    Bound(Bound),
    /// The provider will never take this request.
    Rejected(String),
    /// The program that drove it could not go on.
    Failed(String),
    /// It died with the Host too often.
    SetAside,
    /// It was stopped from outside.
    Halted,
}

json_column!(Outcome);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    #[error("it reached its limit of model calls")]
    ModelCalls,
    #[error("it reached its limit of messages")]
    Messages,
    #[error("it reached its time limit")]
    Time,
    #[error("it kept making the same call")]
    Repeats,
    #[error("it reached its spending limit")]
    Budget,
}

pub(crate) struct NewRun {
    pub session: SessionId,
    pub origin: Origin,
    pub origin_id: Option<i64>,
    pub route: Route,
    pub attended: bool,
}

pub(crate) async fn begin(tx: &mut Tx, run: NewRun) -> Result<Run> {
    let query = sqlx::query_as(
        "INSERT INTO runs (session_id, origin, origin_id, route, progress, started_at)
         VALUES (?, ?, ?, ?, ?, ?) RETURNING *",
    );
    let progress = Progress { attended: run.attended, ..Progress::default() };
    let query = query.bind(run.session).bind(run.origin).bind(run.origin_id).bind(run.route).bind(progress);
    Ok(query.bind(tx.now()).fetch_one(tx.conn()).await?)
}

pub(crate) async fn save(tx: &mut Tx, run: &Run) -> Result<()> {
    let query = sqlx::query("UPDATE runs SET progress = ?, live = ?, ended_at = ?, outcome = ? WHERE id = ?");
    let query = query.bind(&run.progress).bind(run.live).bind(run.ended_at).bind(&run.outcome);
    query.bind(run.id).execute(tx.conn()).await?;
    Ok(())
}

/// Counts a death for each Run, of one Session or of all, that was under way and did not stop cleanly.
pub(crate) async fn count_deaths(tx: &mut Tx, session: Option<SessionId>) -> Result<()> {
    let sql = "UPDATE runs SET deaths = deaths + 1, live = 0
               WHERE outcome IS NULL AND live AND session_id = coalesce(?, session_id)";
    sqlx::query(sql).bind(session).execute(tx.conn()).await?;
    Ok(())
}

pub(crate) async fn pause(tx: &mut Tx, session: SessionId) -> Result<()> {
    let sql = "UPDATE runs SET live = 0 WHERE outcome IS NULL AND session_id = ?";
    sqlx::query(sql).bind(session).execute(tx.conn()).await?;
    Ok(())
}

pub(crate) async fn erase_prose(tx: &mut Tx, session: SessionId) -> Result<()> {
    let query = sqlx::query("UPDATE runs SET outcome = ? WHERE session_id = ? AND outcome -> 'prose' IS NOT NULL");
    query.bind(Outcome::Prose(String::new())).bind(session).execute(tx.conn()).await?;
    Ok(())
}

pub async fn get(conn: &mut Conn, id: RunId) -> Result<Run> {
    Ok(sqlx::query_as("SELECT * FROM runs WHERE id = ?").bind(id).fetch_one(conn).await?)
}

/// The Run that a Session is in.
pub async fn open(conn: &mut Conn, session: SessionId) -> Result<Option<Run>> {
    let sql = "SELECT * FROM runs WHERE outcome IS NULL AND session_id = ?";
    Ok(sqlx::query_as(sql).bind(session).fetch_optional(conn).await?)
}

/// A Session's newest Run on a route.
pub async fn latest_on(conn: &mut Conn, session: SessionId, route: &Route) -> Result<Option<Run>> {
    let sql = "SELECT * FROM runs WHERE session_id = ? AND route = ? ORDER BY id DESC LIMIT 1";
    Ok(sqlx::query_as(sql).bind(session).bind(route).fetch_optional(conn).await?)
}

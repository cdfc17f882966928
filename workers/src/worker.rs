//! A worker as the database holds it. A change reads the row and saves it in one transaction.

use std::{fmt, path::Path};

use nightjar_store::{Conn, InputId, Result, Route, SessionId, Timestamp, Topic, Tx, inbox};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use utoipa::ToSchema;

use crate::{Ending, Profile, Site, WorkerError, checkout::Checkout};

/// A worker has been made or changed.
pub const CHANGED: Topic = Topic("workers");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
#[schema(as = WorkerState)]
pub enum State {
    /// It has something to do, and no place among those that run.
    Queued,
    /// From preparing its folder until its report.
    Working,
    /// For the answer to a card. It takes no place meanwhile.
    Waiting,
    /// Its Run and its processes are being ended.
    Stopping,
    /// It has reported, and a message starts its next Run.
    Idle,
    Closed,
    /// Only its place in the audit is left.
    Deleted,
}

impl State {
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::Idle | Self::Closed | Self::Deleted)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why a worker was closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
pub enum Closing {
    Done,
    Cancelled,
    /// Another worker has taken over.
    #[serde(skip_deserializing)]
    Continued,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Worker {
    pub id: SessionId,
    /// Without one, the owner writes to it and reads its prose.
    pub parent_session_id: Option<SessionId>,
    pub title: String,
    pub created_at: Timestamp,
    pub brief: String,
    pub profile_name: String,
    pub profile: Profile,
    /// The only tools that it gets, if they were named.
    #[sqlx(json)]
    pub tools: Option<Vec<String>>,
    pub verify: Option<String>,
    pub continued_from: Option<SessionId>,
    pub state: State,
    /// Of the Run that last set it to work.
    pub route: Route,
    pub site: Option<Site>,
    /// Written once, so that its requests only ever grow.
    pub instructions: Option<String>,
    /// How its work ended, until that has been reported.
    pub ending: Option<Ending>,
    /// How often gathering the evidence for that report has begun.
    pub gatherings: u32,
    pub closing: Option<Closing>,
    /// The follow-ups that it has had since the owner's word `heard`.
    pub reworks: u32,
    pub heard: InputId,
    pub archived: bool,
}

impl Worker {
    pub fn is_the_bots(&self) -> bool {
        self.parent_session_id == Some(SessionId::BOT)
    }

    pub fn checkout(&self) -> Option<&Checkout> {
        self.site.as_ref()?.checkout.as_ref()
    }

    pub(crate) fn checkout_mut(&mut self) -> Option<&mut Checkout> {
        self.site.as_mut()?.checkout.as_mut()
    }

    pub(crate) async fn insert(&self, tx: &mut Tx) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO workers (id, brief, profile_name, profile, tools, verify, continued_from, state, route)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        );
        let query = query.bind(self.id).bind(&self.brief).bind(&self.profile_name).bind(&self.profile);
        let query = query.bind(Json(&self.tools)).bind(&self.verify).bind(self.continued_from);
        query.bind(self.state).bind(&self.route).execute(tx.conn()).await?;
        self.save(tx).await
    }

    pub(crate) async fn save(&self, tx: &mut Tx) -> Result<()> {
        let query = sqlx::query(
            "UPDATE workers SET brief = ?, state = ?, route = ?, site = ?, instructions = ?, ending = ?, gatherings = ?,
                                closing = ?, reworks = ?, heard = ?, archived = ?
             WHERE id = ?",
        );
        let query = query.bind(&self.brief).bind(self.state).bind(&self.route).bind(&self.site);
        let query = query.bind(&self.instructions).bind(&self.ending).bind(self.gatherings).bind(self.closing);
        query.bind(self.reworks).bind(self.heard).bind(self.archived).bind(self.id).execute(tx.conn()).await?;
        tx.announce(CHANGED);
        // The lifecycle watches the inbox, since that is where the answer to a card arrives.
        tx.announce(inbox::FOR_WORKER);
        Ok(())
    }
}

const BY_ID: &str = "SELECT * FROM worker_sessions WHERE id = ?";

/// For an id that came from outside.
pub async fn find(conn: &mut Conn, id: SessionId) -> Result<Worker, WorkerError> {
    let found = sqlx::query_as(BY_ID).bind(id).fetch_optional(conn).await.map_err(nightjar_store::Error::from)?;
    found.ok_or(WorkerError::NoSuchWorker(id))
}

pub(crate) async fn get(conn: &mut Conn, id: SessionId) -> Result<Worker> {
    Ok(sqlx::query_as(BY_ID).bind(id).fetch_one(conn).await?)
}

/// Those that are not at rest first, and then the newest.
pub(crate) async fn list(conn: &mut Conn, archived: bool, limit: u32) -> Result<Vec<Worker>> {
    let sql = "SELECT * FROM worker_sessions WHERE archived = ? ORDER BY state IN ('idle', 'closed'), id DESC LIMIT ?";
    Ok(sqlx::query_as(sql).bind(archived).bind(limit).fetch_all(conn).await?)
}

/// Those that have begun in a project, the newest first.
pub(crate) async fn with_sites(conn: &mut Conn) -> Result<Vec<Worker>> {
    let sql =
        "SELECT * FROM worker_sessions WHERE site IS NOT NULL AND instructions IS NOT NULL ORDER BY id DESC LIMIT 200";
    Ok(sqlx::query_as(sql).fetch_all(conn).await?)
}

pub(crate) async fn busy(conn: &mut Conn) -> Result<Vec<(SessionId, State)>> {
    let sql = "SELECT id, state FROM workers WHERE state IN ('queued', 'working', 'stopping')";
    Ok(sqlx::query_as(sql).fetch_all(conn).await?)
}

/// The latest worker to continue this one, directly or through others.
pub(crate) async fn successor(conn: &mut Conn, id: SessionId) -> Result<Option<SessionId>> {
    let sql = "WITH RECURSIVE line(id) AS (SELECT ?1 UNION SELECT workers.id FROM workers JOIN line ON continued_from = line.id)
               SELECT max(id) FROM line JOIN worker_sessions USING (id) WHERE id != ?1";
    Ok(sqlx::query_scalar(sql).bind(id).fetch_one(conn).await?)
}

/// The worker that now holds what `id` began: itself, unless it has been continued.
pub(crate) async fn last_in_line(conn: &mut Conn, id: SessionId) -> Result<Worker> {
    let last = successor(conn, id).await?.unwrap_or(id);
    get(conn, last).await
}

/// Whether a worker has changed this folder in place, as one does before it is a git repository.
pub(crate) async fn has_worked_in(conn: &mut Conn, folder: &Path) -> Result<bool> {
    let sql = "SELECT DISTINCT site ->> '$.project.path' FROM workers WHERE site IS NOT NULL AND site ->> 'in_place'";
    let paths: Vec<String> = sqlx::query_scalar(sql).fetch_all(conn).await?;
    Ok(paths.iter().any(|path| folder.starts_with(path)))
}

//! Everything that a Session is told goes through its inbox.

pub mod held;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Attachment, Conn, InputId, Result, Route, RunId, SessionId, Timestamp, Topic, Tx, images::Image, json_column,
};

/// An input has arrived.
pub const CHANGED: Topic = Topic("inbox");
/// The same for a worker only, so that the Bot's replies do not wait on a look at the workers.
pub const FOR_WORKER: Topic = Topic("workers' inboxes");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
pub enum Origin {
    Owner,
    Schedule,
    Worker,
    Card,
    Webhook,
    Host,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Body {
    /// The words of the origin itself: what the owner typed, or what the Host has to say.
    pub text: String,
    /// Anybody else's words, which the model sees in a frame.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<Data>,
    /// The files that came with it, as they came.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// Those of them that the model is shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The platform's id of the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// The platform's id of the message that this one answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to_id: Option<String>,
    /// Its place in the chat, comparable with a receipt's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<i64>,
    /// The message was sent before, with other content.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub edited: bool,
    /// The Run that gave way, and that this input carries on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<RunId>,
}

json_column!(Body);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Data {
    pub label: String,
    pub text: String,
}

impl Body {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    #[must_use]
    pub fn with_data(mut self, label: impl Into<String>, text: impl Into<String>) -> Self {
        self.data.push(Data { label: label.into(), text: text.into() });
        self
    }
}

#[derive(Clone, Debug)]
pub struct NewInput {
    pub session: SessionId,
    pub origin: Origin,
    /// The schedule, worker or card behind the origin.
    pub origin_id: Option<i64>,
    /// A second input with the same key is dropped.
    pub source_key: Option<String>,
    /// Without one, its Run takes the default route.
    pub route: Option<Route>,
    /// An input that does not wake is read by the Session's next model call, whatever causes that.
    pub wakes: bool,
    pub body: Body,
}

impl NewInput {
    pub fn waking(session: SessionId, origin: Origin, body: Body) -> Self {
        Self { session, origin, origin_id: None, source_key: None, route: None, wakes: true, body }
    }

    /// Wakes a Session to carry on the work of an earlier Run, on that Run's route.
    pub fn continuing(session: SessionId, run: RunId, route: Route, body: Body) -> Self {
        Self { route: Some(route), ..Self::waking(session, Origin::Host, Body { continues: Some(run), ..body }) }
    }

    /// Something that a Session should know, but need not wake for.
    pub fn note(session: SessionId, body: Body) -> Self {
        Self { wakes: false, ..Self::waking(session, Origin::Host, body) }
    }
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Input {
    pub id: InputId,
    pub session_id: SessionId,
    pub origin: Origin,
    pub origin_id: Option<i64>,
    pub route: Option<Route>,
    pub wakes: bool,
    pub body: Body,
    pub created_at: Timestamp,
    /// The Run that took it.
    pub run_id: Option<RunId>,
}

/// Returns `None` for a source key that has been seen before.
pub async fn push(tx: &mut Tx, input: NewInput) -> Result<Option<InputId>> {
    let inserted = sqlx::query(
        "INSERT INTO inputs (session_id, origin, origin_id, source_key, route, wakes, body, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (source_key) DO NOTHING",
    )
    .bind(input.session)
    .bind(input.origin)
    .bind(input.origin_id)
    .bind(input.source_key)
    .bind(input.route)
    .bind(input.wakes)
    .bind(input.body)
    .bind(tx.now())
    .execute(tx.conn())
    .await?;
    tx.announce(CHANGED);
    if input.session != SessionId::BOT {
        tx.announce(FOR_WORKER);
    }
    Ok((inserted.rows_affected() == 1).then(|| InputId(inserted.last_insert_rowid())))
}

/// Makes a source key count as seen, with nothing to read. Returns whether it was new.
pub async fn spend_key(tx: &mut Tx, source_key: String) -> Result<bool> {
    let blank = NewInput { source_key: Some(source_key), ..NewInput::note(SessionId::BOT, Body::default()) };
    let Some(input) = push(tx, blank).await? else { return Ok(false) };
    take(tx, input, RunId::HOST).await.map(|()| true)
}

/// The inputs that no Run has taken and that are not held, oldest first.
pub async fn waiting(conn: &mut Conn, session: SessionId) -> Result<Vec<Input>> {
    let sql = "SELECT * FROM waiting_inputs WHERE session_id = +? ORDER BY id";
    Ok(sqlx::query_as(sql).bind(session).fetch_all(conn).await?)
}

/// Whether a Session has an input to wake for.
pub async fn would_wake(conn: &mut Conn, session: SessionId) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM waiting_inputs WHERE session_id = +? AND wakes)";
    Ok(sqlx::query_scalar(sql).bind(session).fetch_one(conn).await?)
}

/// The Sessions that have an input to wake for.
pub async fn sessions_to_wake(conn: &mut Conn) -> Result<Vec<SessionId>> {
    let sql = "SELECT DISTINCT session_id FROM waiting_inputs WHERE wakes";
    Ok(sqlx::query_scalar(sql).fetch_all(conn).await?)
}

pub async fn take(tx: &mut Tx, input: InputId, run: RunId) -> Result<()> {
    sqlx::query("UPDATE inputs SET run_id = ? WHERE id = ?").bind(run).bind(input).execute(tx.conn()).await?;
    Ok(())
}

/// Returns whether the input was still waiting. If so, no Run will see it.
pub async fn withdraw(tx: &mut Tx, input: InputId) -> Result<bool> {
    let query = sqlx::query("UPDATE inputs SET run_id = ? WHERE id = ? AND run_id IS NULL");
    Ok(query.bind(RunId::HOST).bind(input).execute(tx.conn()).await?.rows_affected() > 0)
}

pub async fn count_waiting(conn: &mut Conn, origin: Origin) -> Result<u32> {
    let query = sqlx::query_scalar("SELECT count(*) FROM inputs WHERE run_id IS NULL AND origin = ?");
    Ok(query.bind(origin).fetch_one(conn).await?)
}

/// Leaves a waiting input to be read when something else wakes its Session.
pub async fn quieten(tx: &mut Tx, input: InputId) -> Result<()> {
    sqlx::query("UPDATE inputs SET wakes = 0 WHERE id = ?").bind(input).execute(tx.conn()).await?;
    Ok(())
}

/// Leaves nothing to wake for, in any Session. Returns how many inputs would have woken one.
pub async fn quieten_all(tx: &mut Tx) -> Result<u64> {
    Ok(sqlx::query("UPDATE inputs SET wakes = 0 WHERE run_id IS NULL AND wakes")
        .execute(tx.conn())
        .await?
        .rows_affected())
}

pub async fn taken_by(conn: &mut Conn, run: RunId) -> Result<Vec<Input>> {
    Ok(sqlx::query_as("SELECT * FROM inputs WHERE run_id = ? ORDER BY id").bind(run).fetch_all(conn).await?)
}

/// Makes what woke a failed Run wait again.
pub async fn put_back(tx: &mut Tx, run: RunId) -> Result<()> {
    sqlx::query("UPDATE inputs SET run_id = NULL WHERE run_id = ? AND wakes").bind(run).execute(tx.conn()).await?;
    tx.announce(CHANGED);
    Ok(())
}

/// Where the owner last wrote to the Bot.
pub async fn last_owner_route(conn: &mut Conn) -> Result<Option<Route>> {
    let sql = "SELECT route FROM inputs WHERE origin = 'owner' AND session_id = ? ORDER BY id DESC LIMIT 1";
    Ok(sqlx::query_scalar(sql).bind(SessionId::BOT).fetch_optional(conn).await?.flatten())
}

/// The threads of a chat that are among the owner's last thousand messages, the latest first.
pub async fn recent_threads(conn: &mut Conn, chat: &Route, limit: u32) -> Result<Vec<String>> {
    let query = sqlx::query_scalar(
        "SELECT route ->> 'thread' AS thread
         FROM (SELECT id, route FROM inputs WHERE origin = 'owner' AND session_id = ? ORDER BY id DESC LIMIT 1000)
         WHERE route ->> 'channel' = ? AND route ->> 'chat' = ? AND thread IS NOT NULL
         GROUP BY thread ORDER BY max(id) DESC LIMIT ?",
    );
    Ok(query.bind(SessionId::BOT).bind(chat.channel).bind(&chat.chat).bind(limit).fetch_all(conn).await?)
}

/// The place in its chat of what the owner last wrote on `route` before `input`.
pub async fn owner_order_before(conn: &mut Conn, input: InputId, route: &Route) -> Result<Option<i64>> {
    let sql = "SELECT body ->> 'order' FROM inputs
               WHERE origin = 'owner' AND session_id = ? AND id < ? AND route = ? AND body ->> 'edited' IS NULL
               ORDER BY id DESC LIMIT 1";
    Ok(sqlx::query_scalar(sql).bind(SessionId::BOT).bind(input).bind(route).fetch_optional(conn).await?.flatten())
}

use serde::Serialize;

use crate::{Conn, Result, SessionId, Timestamp, Tx};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
pub enum SessionKind {
    Bot,
    Worker,
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow)]
pub struct Session {
    pub id: SessionId,
    pub kind: SessionKind,
    pub parent_session_id: Option<SessionId>,
    pub title: String,
    pub created_at: Timestamp,
}

pub async fn create(tx: &mut Tx, kind: SessionKind, parent: Option<SessionId>, title: &str) -> Result<SessionId> {
    let sql = "INSERT INTO sessions (kind, parent_session_id, title, created_at) VALUES (?, ?, ?, ?) RETURNING id";
    Ok(sqlx::query_scalar(sql).bind(kind).bind(parent).bind(title).bind(tx.now()).fetch_one(tx.conn()).await?)
}

pub async fn rename(tx: &mut Tx, id: SessionId, title: &str) -> Result<()> {
    sqlx::query("UPDATE sessions SET title = ? WHERE id = ?").bind(title).bind(id).execute(tx.conn()).await?;
    Ok(())
}

/// Removes its inbox and transcript. Its row stays, because the audit refers to it.
pub async fn erase(tx: &mut Tx, id: SessionId) -> Result<()> {
    for sql in ["DELETE FROM entries WHERE session_id = ?", "DELETE FROM inputs WHERE session_id = ?"] {
        sqlx::query(sql).bind(id).execute(tx.conn()).await?;
    }
    Ok(())
}

pub async fn get(conn: &mut Conn, id: SessionId) -> Result<Session> {
    Ok(sqlx::query_as("SELECT * FROM sessions WHERE id = ?").bind(id).fetch_one(conn).await?)
}

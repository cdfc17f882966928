//! An input that is stored, but that no Run may take until its files have come.

use super::{Body, CHANGED};
use crate::{Conn, InputId, Result, Route, Timestamp, Topic, Tx};

/// An input is held, or a held one has changed.
pub const HELD: Topic = Topic("held inputs");

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Held {
    pub id: InputId,
    pub route: Route,
    pub body: Body,
    /// When to stop waiting for its files. Whoever holds an input also releases it.
    pub held_until: Timestamp,
}

pub async fn hold(tx: &mut Tx, input: InputId, until: Timestamp) -> Result<()> {
    sqlx::query("UPDATE inputs SET held_until = ? WHERE id = ?").bind(until).bind(input).execute(tx.conn()).await?;
    tx.announce(HELD);
    Ok(())
}

pub async fn all(conn: &mut Conn) -> Result<Vec<InputId>> {
    let sql = "SELECT id FROM inputs INDEXED BY inputs_held WHERE held_until IS NOT NULL";
    Ok(sqlx::query_scalar(sql).fetch_all(conn).await?)
}

/// `None` once it has been released.
pub async fn get(conn: &mut Conn, input: InputId) -> Result<Option<Held>> {
    let sql = "SELECT * FROM inputs WHERE id = ? AND held_until IS NOT NULL";
    Ok(sqlx::query_as(sql).bind(input).fetch_optional(conn).await?)
}

/// Changes what a held input says.
pub async fn amend(tx: &mut Tx, input: InputId, change: impl FnOnce(&mut Body)) -> Result<()> {
    let Some(Held { mut body, .. }) = get(tx, input).await? else { return Ok(()) };
    change(&mut body);
    sqlx::query("UPDATE inputs SET body = ? WHERE id = ?").bind(body).bind(input).execute(tx.conn()).await?;
    tx.announce(HELD);
    Ok(())
}

pub async fn release(tx: &mut Tx, input: InputId) -> Result<()> {
    sqlx::query("UPDATE inputs SET held_until = NULL WHERE id = ?").bind(input).execute(tx.conn()).await?;
    tx.announce(CHANGED);
    Ok(())
}

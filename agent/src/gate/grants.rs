//! What the owner has allowed beyond a single call.

use std::fmt;

use nightjar_outbox::cards::Scope;
use nightjar_store::{
    Conn, Result, SessionId, Timestamp, Tx, id_type, inbox::Origin, json_column, sessions::SessionKind,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Permission, audit::GatedCall};
use crate::Call;

id_type!(GrantId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    Everyone,
    Worker(SessionId),
    Schedule(i64),
}

json_column!(Holder);

impl Holder {
    /// The worker or schedule behind a call.
    pub fn asking(call: &Call) -> Option<Self> {
        match (call.session.kind, call.run.origin) {
            (SessionKind::Worker, _) => Some(Self::Worker(call.session.id)),
            (SessionKind::Bot, Origin::Schedule) => call.run.origin_id.map(Self::Schedule),
            (SessionKind::Bot, _) => None,
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everyone => f.write_str("the Bot and all workers"),
            Self::Worker(id) => write!(f, "worker {id}"),
            Self::Schedule(id) => write!(f, "schedule {id}"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct Grant {
    pub id: GrantId,
    pub holder: Holder,
    pub permission: Permission,
    pub created_at: Timestamp,
}

/// Only for what an answered card has shown.
pub async fn add(tx: &mut Tx, holder: Holder, permission: &Permission) -> Result<()> {
    let sql = "INSERT INTO grants (holder, permission, created_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
    sqlx::query(sql).bind(holder).bind(permission).bind(tx.now()).execute(tx.conn()).await?;
    Ok(())
}

pub async fn find(conn: &mut Conn, asker: Option<Holder>, permission: &Permission) -> Result<Option<GrantId>> {
    let query = sqlx::query_scalar("SELECT id FROM grants WHERE permission = ? AND holder IN (?, ?)");
    Ok(query.bind(permission).bind(Holder::Everyone).bind(asker).fetch_optional(conn).await?)
}

pub async fn held_by(conn: &mut Conn, holder: Holder) -> Result<Vec<Permission>> {
    let query = sqlx::query_scalar("SELECT permission FROM grants WHERE holder = ? ORDER BY id");
    Ok(query.bind(holder).fetch_all(conn).await?)
}

/// The newest `limit`, or all. Oldest first.
pub async fn list(conn: &mut Conn, limit: Option<u32>) -> Result<Vec<Grant>> {
    let sql = "SELECT * FROM (SELECT * FROM grants ORDER BY id DESC LIMIT coalesce(?, -1)) ORDER BY id";
    Ok(sqlx::query_as(sql).bind(limit).fetch_all(conn).await?)
}

/// Returns whether there was such a grant.
pub async fn revoke(tx: &mut Tx, id: GrantId) -> Result<bool> {
    Ok(sqlx::query("DELETE FROM grants WHERE id = ?").bind(id).execute(tx.conn()).await?.rows_affected() > 0)
}

pub async fn revoke_all(tx: &mut Tx, holder: Holder) -> Result<()> {
    sqlx::query("DELETE FROM grants WHERE holder = ?").bind(holder).execute(tx.conn()).await?;
    Ok(())
}

/// Makes the grants that the answer to a call's card stands for.
pub(crate) async fn add_approved(tx: &mut Tx, call: &GatedCall, scope: Scope) -> Result<()> {
    let holder = match scope {
        Scope::Once => None,
        Scope::Asker => call.asker,
        Scope::Always => Some(Holder::Everyone),
    };
    let Some(holder) = holder else { return Ok(()) };
    for permission in &call.proposal.permissions {
        add(tx, holder, permission).await?;
    }
    Ok(())
}

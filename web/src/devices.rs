//! The browsers and terminals that are signed in.

use std::time::Duration;

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use nightjar_store::{Conn, Db, Result, Secret, Timestamp, Topic, Tx, id_type};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::{
    App,
    auth::{Caller, Credential},
    error::{ApiError, ApiResult},
};

pub(crate) const CHANGED: Topic = Topic("devices");

/// "Last seen" is this coarse, so that reading a page seldom writes.
const SEEN_EVERY: Duration = Duration::from_secs(3600);

id_type!(DeviceId);

#[derive(Debug, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct Device {
    pub id: DeviceId,
    pub name: String,
    pub created_at: Timestamp,
    pub last_seen_at: Timestamp,
    /// It made this request.
    pub is_caller: bool,
}

/// Tokens are 256 random bits, so a fast hash without salt is enough.
pub(crate) fn digest(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

pub(crate) async fn add(tx: &mut Tx, name: &str, token: &Secret, pass: &Secret) -> Result<DeviceId> {
    let query = sqlx::query_scalar(
        "INSERT INTO devices (name, token_sha256, pass_sha256, created_at, last_seen_at)
         VALUES (?1, ?2, ?3, ?4, ?4) RETURNING id",
    );
    tx.announce(CHANGED);
    let query = query.bind(name).bind(digest(token.expose())).bind(digest(pass.expose()));
    Ok(query.bind(tx.now()).fetch_one(tx.conn()).await?)
}

pub(crate) async fn recognise(db: &Db, credential: Credential<'_>) -> Result<Option<DeviceId>> {
    let (sql, secret) = match credential {
        Credential::Token(token) => ("SELECT id, last_seen_at FROM devices WHERE token_sha256 = ?", token),
        Credential::FilePass(pass) => ("SELECT id, last_seen_at FROM devices WHERE pass_sha256 = ?", pass),
    };
    let query = sqlx::query_as(sql).bind(digest(secret));
    let found: Option<(DeviceId, Timestamp)> = query.fetch_optional(&mut *db.read().await?).await?;
    let Some((id, last_seen)) = found else { return Ok(None) };
    // A full disk must not lock the owner out.
    if db.clock().now().since(last_seen) > SEEN_EVERY
        && let Err(error) = mark_seen(db, id).await
    {
        tracing::warn!(%error, "could not note a device's visit");
    }
    Ok(Some(id))
}

async fn mark_seen(db: &Db, id: DeviceId) -> Result<()> {
    let mut tx = db.write().await?;
    sqlx::query("UPDATE devices SET last_seen_at = ? WHERE id = ?").bind(tx.now()).bind(id).execute(tx.conn()).await?;
    tx.commit().await
}

pub(crate) async fn exists(conn: &mut Conn, id: DeviceId) -> Result<bool> {
    Ok(sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM devices WHERE id = ?)").bind(id).fetch_one(conn).await?)
}

/// Signs every device out and voids every link. Returns how many devices there were.
pub async fn revoke_all(tx: &mut Tx) -> Result<u64> {
    sqlx::query("DELETE FROM sign_in_links").execute(tx.conn()).await?;
    tx.announce(CHANGED);
    Ok(sqlx::query("DELETE FROM devices").execute(tx.conn()).await?.rows_affected())
}

impl App {
    pub async fn has_devices(&self) -> Result<bool> {
        Ok(sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM devices)").fetch_one(&mut *self.db.read().await?).await?)
    }
}

pub(crate) async fn list(State(app): State<App>, Extension(caller): Extension<Caller>) -> ApiResult<Vec<Device>> {
    let query = sqlx::query_as("SELECT *, id IS ? AS is_caller FROM devices ORDER BY id").bind(caller.device);
    Ok(Json(query.fetch_all(&mut *app.db.read().await?).await?))
}

pub(crate) async fn revoke(State(app): State<App>, Path(id): Path<DeviceId>) -> ApiResult<()> {
    let mut tx = app.db.write().await?;
    if sqlx::query("DELETE FROM devices WHERE id = ?").bind(id).execute(tx.conn()).await?.rows_affected() == 0 {
        return Err(ApiError::not_found("no device has that id"));
    }
    tx.announce(CHANGED);
    Ok(Json(tx.commit().await?))
}

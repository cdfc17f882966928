//! What is said to the owner.

use nightjar_store::{Attachment, Conn, Result, Route, RunId, Timestamp, Tx, id_type, secret::redact};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use crate::{cards::CardId, deliveries};

id_type!(MessageId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
pub enum MessageKind {
    /// The Bot's words, in Markdown.
    Speech,
    /// The Host's words, as plain text.
    Notice,
    /// A notice about another delivery. It alone is repeated until it has a receipt.
    DeliveryNotice,
}

#[derive(Clone, Debug)]
pub struct NewMessage {
    pub kind: MessageKind,
    /// No two messages have the same.
    pub key: Option<String>,
    /// Lets the sender tell a repeat of `key` from a clash.
    pub fingerprint: Option<String>,
    pub run: Option<RunId>,
    pub route: Route,
    pub text: String,
    pub attachments: Vec<Attachment>,
    /// Only for a further copy of a card. A new one is raised through `cards`.
    pub card: Option<CardId>,
}

impl NewMessage {
    pub fn new(kind: MessageKind, route: Route, text: impl Into<String>) -> Self {
        Self {
            kind,
            key: None,
            fingerprint: None,
            run: None,
            route,
            text: text.into(),
            attachments: Vec::new(),
            card: None,
        }
    }

    pub fn notice(route: Route, text: impl Into<String>) -> Self {
        Self::new(MessageKind::Notice, route, text)
    }

    #[must_use]
    pub fn of_run(self, run: RunId) -> Self {
        Self { run: Some(run), ..self }
    }
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Message {
    pub id: MessageId,
    pub kind: MessageKind,
    pub run_id: Option<RunId>,
    pub route: Route,
    pub text: String,
    #[sqlx(json)]
    pub attachments: Vec<Attachment>,
    pub card_id: Option<CardId>,
    pub created_at: Timestamp,
}

pub async fn queue(tx: &mut Tx, message: NewMessage) -> Result<MessageId> {
    let inserted = sqlx::query(
        "INSERT INTO messages (kind, key, fingerprint, run_id, route, text, attachments, card_id, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )
    .bind(message.kind)
    .bind(message.key)
    .bind(message.fingerprint)
    .bind(message.run)
    .bind(&message.route)
    .bind(redact(&message.text).into_owned())
    .bind(Json(message.attachments))
    .bind(message.card)
    .bind(tx.now())
    .execute(tx.conn())
    .await?;
    let id = MessageId(inserted.last_insert_rowid());
    deliveries::queue(tx, id, &message.route, 0, None).await?;
    Ok(id)
}

/// Does nothing if `key` has been used before.
pub async fn queue_once(tx: &mut Tx, key: String, message: NewMessage) -> Result<()> {
    if !is_used(tx, &key).await? {
        queue(tx, NewMessage { key: Some(key), ..message }).await?;
    }
    Ok(())
}

pub(crate) async fn is_used(conn: &mut Conn, key: &str) -> Result<bool> {
    Ok(sqlx::query("SELECT 1 FROM messages WHERE key = ?").bind(key).fetch_optional(conn).await?.is_some())
}

pub async fn get(conn: &mut Conn, id: MessageId) -> Result<Message> {
    Ok(sqlx::query_as("SELECT * FROM messages WHERE id = ?").bind(id).fetch_one(conn).await?)
}

/// The fingerprint of the message that has `key`.
pub async fn fingerprint(conn: &mut Conn, key: &str) -> Result<Option<String>> {
    let query = sqlx::query_scalar("SELECT fingerprint FROM messages WHERE key = ?").bind(key);
    Ok(query.fetch_optional(conn).await?.flatten())
}

/// How many messages a Run has caused.
pub async fn count_in(conn: &mut Conn, run: RunId) -> Result<u32> {
    let sql = "SELECT count(*) FROM messages WHERE run_id = ?";
    Ok(sqlx::query_scalar(sql).bind(run).fetch_one(conn).await?)
}

/// Whether a Run has said or asked anything. The Host's plain notices do not count.
pub async fn spoke_in(conn: &mut Conn, run: RunId) -> Result<bool> {
    let sql = "SELECT count(*) > 0 FROM messages WHERE run_id = ? AND (kind = 'speech' OR card_id IS NOT NULL)";
    Ok(sqlx::query_scalar(sql).bind(run).fetch_one(conn).await?)
}

pub async fn after(conn: &mut Conn, after: MessageId, limit: u32) -> Result<Vec<Message>> {
    let sql = "SELECT * FROM messages WHERE id > ? ORDER BY id LIMIT ?";
    Ok(sqlx::query_as(sql).bind(after).bind(limit).fetch_all(conn).await?)
}

pub async fn latest_id(conn: &mut Conn) -> Result<MessageId> {
    Ok(sqlx::query_scalar("SELECT coalesce(max(id), 0) FROM messages").fetch_one(conn).await?)
}

pub(crate) async fn show_card(tx: &mut Tx, id: MessageId, card: CardId) -> Result<()> {
    sqlx::query("UPDATE messages SET card_id = ? WHERE id = ?").bind(card).bind(id).execute(tx.conn()).await?;
    Ok(())
}

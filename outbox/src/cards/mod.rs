//! Cards: messages with state. This is the only place that changes that state.

mod answer;
pub mod connection;
mod draw;
mod expiry;
pub(crate) mod typed;

use nightjar_store::{ChannelName, Conn, Result, Route, RunId, SessionId, Timestamp, Topic, Tx, id_type, json_column};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use answer::{Answered, answer, withdraw, withdraw_all};
pub use draw::{draw, visible};
pub use expiry::{EXPIRY_WAIT, expire_when_due};

use crate::{DeliveryId, MessageId, NewMessage, deliveries, messages};

/// A card has been raised, closed or given its outcome.
pub const CHANGED: Topic = Topic("cards");

id_type!(CardId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
pub enum CardKind {
    /// Offers a remedy. Only its buttons, or a reply that names one, answer it.
    Notice,
    /// Takes a choice, or any text in a reply.
    Question,
    Approval,
    /// Waits for a piece of text, so the very next message answers it.
    Prompt,
    /// Waits for the owner to sign in somewhere. Like a notice, it takes no chat.
    Connection,
    /// Waits for the owner to give a browser back. Like a notice, it takes no chat.
    HandOff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
pub enum CardState {
    Open,
    Answered,
    Denied,
    Expired,
    Replaced,
    Withdrawn,
}

/// What a button means, or what was typed instead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Approve(Scope),
    Deny {
        reason: Option<String>,
    },
    /// Asks for the new text of one of these fields. The first is the usual one.
    BeginEdit(Vec<String>),
    Edit {
        field: String,
        text: String,
    },
    Text(String),
    Skip,
    Resend(DeliveryId),
    /// Sends a copy to where the card is.
    SendHere(MessageId),
    Retry(RunId),
    Show(String),
}

json_column!(Answer);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Once,
    /// For the worker or schedule that asked.
    Asker,
    Always,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    /// What choosing it means, where the label is too short to say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    pub answer: Answer,
}

impl Choice {
    pub fn new(label: impl Into<String>, answer: Answer) -> Self {
        Self { label: label.into(), detail: None, answer }
    }
}

#[derive(Clone, Debug)]
pub struct NewCard {
    pub kind: CardKind,
    pub message: NewMessage,
    pub choices: Vec<Choice>,
    /// The Session that gets an input when the card is answered or expires. Others can watch [`CHANGED`].
    pub session: Option<SessionId>,
    pub expires_at: Option<Timestamp>,
    /// The approval whose field this prompt replaces.
    pub edits: Option<CardId>,
}

impl NewCard {
    pub fn new(kind: CardKind, message: NewMessage, choices: Vec<Choice>) -> Self {
        Self { kind, message, choices, session: None, expires_at: None, edits: None }
    }

    /// A notice with one button.
    pub fn notice(message: NewMessage, label: &str, answer: Answer) -> Self {
        Self::new(CardKind::Notice, message, vec![Choice::new(label, answer)])
    }
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Card {
    pub id: CardId,
    pub kind: CardKind,
    /// What the owner types to name it.
    pub code: String,
    /// Where it was first shown.
    pub message_id: MessageId,
    pub route: Route,
    #[sqlx(json)]
    pub choices: Vec<Choice>,
    pub session_id: Option<SessionId>,
    pub edits: Option<CardId>,
    pub expires_at: Option<Timestamp>,
    pub state: CardState,
    pub answer: Option<Answer>,
    pub answered_on: Option<ChannelName>,
    /// What came of an approval.
    pub outcome: Option<String>,
}

pub async fn raise(tx: &mut Tx, card: NewCard) -> Result<CardId> {
    let route = card.message.route.clone();
    let message = messages::queue(tx, card.message).await?;
    let id: CardId = sqlx::query_scalar("SELECT coalesce(max(id), 0) + 1 FROM cards").fetch_one(tx.conn()).await?;
    sqlx::query(
        "INSERT INTO cards (id, kind, code, message_id, route, choices, session_id, edits, expires_at, state)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'open')",
    )
    .bind(id)
    .bind(card.kind)
    .bind(typed::code(id))
    .bind(message)
    .bind(route)
    .bind(sqlx::types::Json(card.choices))
    .bind(card.session)
    .bind(card.edits)
    .bind(card.expires_at)
    .execute(tx.conn())
    .await?;
    messages::show_card(tx, message, id).await?;
    tx.announce(CHANGED);
    Ok(id)
}

/// Returns `None` if `key` has been used before.
pub async fn raise_once(tx: &mut Tx, key: String, mut card: NewCard) -> Result<Option<CardId>> {
    if messages::is_used(tx, &key).await? {
        return Ok(None);
    }
    card.message.key = Some(key);
    raise(tx, card).await.map(Some)
}

pub async fn get(conn: &mut Conn, id: CardId) -> Result<Option<Card>> {
    Ok(sqlx::query_as("SELECT * FROM cards WHERE id = ?").bind(id).fetch_optional(conn).await?)
}

/// Codes come round again after many thousand cards, so this is the newest that has it.
pub async fn with_code(conn: &mut Conn, code: &str) -> Result<Option<Card>> {
    let query = sqlx::query_as("SELECT * FROM cards WHERE code = ? ORDER BY id DESC LIMIT 1");
    Ok(query.bind(code.to_ascii_uppercase()).fetch_optional(conn).await?)
}

/// The open cards of one Session, or all of them, oldest first.
pub async fn open(conn: &mut Conn, session: Option<SessionId>) -> Result<Vec<Card>> {
    let sql = "SELECT * FROM cards INDEXED BY cards_open
               WHERE state = 'open' AND (?1 IS NULL OR session_id = ?1) ORDER BY id";
    Ok(sqlx::query_as(sql).bind(session).fetch_all(conn).await?)
}

pub async fn set_outcome(tx: &mut Tx, id: CardId, outcome: &str) -> Result<()> {
    sqlx::query("UPDATE cards SET outcome = ? WHERE id = ?").bind(outcome).bind(id).execute(tx.conn()).await?;
    changed(tx, id).await
}

async fn changed(tx: &mut Tx, id: CardId) -> Result<()> {
    tx.announce(CHANGED);
    deliveries::mark_for_redraw(tx, id).await
}

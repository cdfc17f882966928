//! Every call that needed a decision: who asked, what decided, and what came of it.

use nightjar_outbox::cards::{self, CardId};
use nightjar_store::{
    ChannelName, Conn, Result, RunId, SessionId, Timestamp, Tx, id_type, inbox::Origin, text::shorten,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Proposal, grants::Holder};
use crate::{Call, ToolError, ToolResult};

id_type!(GatedCallId);

#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct GatedCall {
    pub id: GatedCallId,
    pub session_id: SessionId,
    pub run_id: RunId,
    /// Of the Run.
    pub origin: Origin,
    pub asker: Option<Holder>,
    pub tool: String,
    #[sqlx(json)]
    pub arguments: Value,
    pub proposal: Proposal,
    pub card_id: Option<CardId>,
    /// The rule or grant; in [`list`], also the card's answer.
    pub decided_by: Option<String>,
    pub outcome: Option<String>,
    pub created_at: Timestamp,
}

pub(crate) enum Decider {
    Rule(String),
    Card(CardId),
}

pub(crate) async fn record(tx: &mut Tx, call: &Call, proposal: &Proposal, decider: Decider) -> Result<GatedCallId> {
    let (rule, card) = match decider {
        Decider::Rule(rule) => (Some(rule), None),
        Decider::Card(card) => (None, Some(card)),
    };
    let query = sqlx::query_scalar(
        "INSERT INTO gated_calls
             (session_id, run_id, origin, asker, tool, arguments, proposal, card_id, decided_by, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
    );
    let query = query.bind(call.session.id).bind(call.run.id).bind(call.run.origin).bind(Holder::asking(call));
    let query = query.bind(&call.tool).bind(call.arguments.to_string()).bind(proposal).bind(card).bind(rule);
    Ok(query.bind(tx.now()).fetch_one(tx.conn()).await?)
}

pub(crate) async fn set_outcome(tx: &mut Tx, id: GatedCallId, outcome: &str) -> Result<()> {
    let query = sqlx::query_scalar("UPDATE gated_calls SET outcome = ? WHERE id = ? RETURNING card_id");
    match query.bind(outcome).bind(id).fetch_one(tx.conn()).await? {
        Some(card) => cards::set_outcome(tx, card, outcome).await,
        None => Ok(()),
    }
}

/// Gives a card's call to the Run that took its answer. An input can be taken again; a call cannot.
pub(crate) async fn claim(tx: &mut Tx, card: CardId) -> Result<Option<GatedCall>> {
    let sql = "UPDATE gated_calls SET claimed = 1 WHERE card_id = ? AND NOT claimed RETURNING *";
    Ok(sqlx::query_as(sql).bind(card).fetch_optional(tx.conn()).await?)
}

/// The calls of a Run whose cards are open, or approved and not yet acted on.
pub(crate) async fn unsettled(conn: &mut Conn, run: &crate::Run) -> Result<Vec<(GatedCallId, CardId)>> {
    let sql = "SELECT calls.id, card_id FROM gated_calls AS calls JOIN cards ON cards.id = card_id
               WHERE calls.session_id = ? AND run_id = ? AND calls.outcome IS NULL AND state IN ('open', 'answered')";
    Ok(sqlx::query_as(sql).bind(run.session_id).bind(run.id).fetch_all(conn).await?)
}

pub(crate) async fn get(conn: &mut Conn, id: GatedCallId) -> Result<GatedCall> {
    Ok(sqlx::query_as("SELECT * FROM gated_calls WHERE id = ?").bind(id).fetch_one(conn).await?)
}

pub async fn of_card(conn: &mut Conn, card: CardId) -> Result<Option<GatedCall>> {
    Ok(sqlx::query_as("SELECT * FROM gated_calls WHERE card_id = ?").bind(card).fetch_optional(conn).await?)
}

/// The newest calls of one Session, or of all, newest first.
pub async fn list(conn: &mut Conn, session: Option<SessionId>, limit: u32) -> Result<Vec<GatedCall>> {
    let sql = match session {
        Some(_) => "SELECT * FROM gated_calls WHERE session_id = ?1 ORDER BY id DESC LIMIT ?2",
        None => "SELECT * FROM gated_calls ORDER BY id DESC LIMIT ?2",
    };
    let mut calls: Vec<GatedCall> = sqlx::query_as(sql).bind(session).bind(limit).fetch_all(&mut *conn).await?;
    for call in &mut calls {
        if let Some(id) = call.card_id
            && let Some(card) = cards::get(conn, id).await?
        {
            let place = match card.answered_on {
                Some(ChannelName::App) => " (in the app)".into(),
                Some(channel) => format!(" (on {channel})"),
                None => String::new(),
            };
            let code = card.code.clone();
            call.decided_by = Some(format!("card {code}: {}{place}", cards::Card { outcome: None, ..card }.status()));
        }
    }
    Ok(calls)
}

/// Makes sure that no call is ever made for a card that exists now. Returns how many still might have been.
pub async fn abandon_unclaimed(tx: &mut Tx) -> Result<u64> {
    let sql = "UPDATE gated_calls SET claimed = 1, outcome = 'Unknown: a backup was restored.'
               WHERE NOT claimed AND card_id IN (SELECT id FROM cards WHERE state = 'open'
                   UNION SELECT origin_id FROM inputs WHERE run_id IS NULL AND origin = 'card')";
    Ok(sqlx::query(sql).execute(tx.conn()).await?.rows_affected())
}

/// A result in a few words. One that is still waiting has none yet.
pub(crate) fn outcome(result: &ToolResult) -> Option<String> {
    Some(match result {
        Ok(output) if output.waiting => return None,
        Ok(_) => "Done.".into(),
        Err(ToolError::Bound(_)) => "Not done.".into(),
        Err(ToolError::Interrupted) => "Interrupted: its outcome is unknown.".into(),
        Err(error) => format!("Failed: {}", shorten(&error.to_string(), 150)),
    })
}

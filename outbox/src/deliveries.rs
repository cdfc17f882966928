//! The state of each part of a message.

use std::collections::BTreeMap;

use nightjar_store::{ChannelName, Conn, Result, Route, Timestamp, Tx, id_type};
use serde::{Deserialize, Serialize};

use crate::{MessageId, Part, QUEUED};

id_type!(DeliveryId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
pub enum DeliveryState {
    Queued,
    Sending,
    Delivered,
    Failed,
    Unknown,
}

/// The parts for one chat leave in order, and wait for no other chat.
#[derive(Clone, Debug, PartialEq, Eq, Hash, sqlx::FromRow)]
pub struct Chat {
    pub channel: ChannelName,
    pub chat: String,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub(crate) struct Delivery {
    pub id: DeliveryId,
    pub message_id: MessageId,
    #[sqlx(flatten)]
    pub route: Route,
    pub part: Option<Part>,
    pub state: DeliveryState,
    pub attempts: u32,
    pub not_before: Timestamp,
    pub platform_id: Option<String>,
    pub trouble: Option<String>,
    pub is_last: bool,
}

pub(crate) async fn queue(
    tx: &mut Tx,
    message: MessageId,
    route: &Route,
    position: i64,
    part: Option<&Part>,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO deliveries (message_id, position, channel, chat, thread, part, state)
         VALUES (?, ?, ?, ?, ?, ?, 'queued')",
    )
    .bind(message)
    .bind(position)
    .bind(route.channel)
    .bind(&route.chat)
    .bind(&route.thread)
    .bind(part)
    .execute(tx.conn())
    .await?;
    tx.announce(QUEUED);
    Ok(())
}

pub(crate) async fn pending_chats(conn: &mut Conn) -> Result<Vec<Chat>> {
    let sql = "SELECT DISTINCT channel, chat FROM deliveries WHERE state IN ('queued', 'sending')";
    Ok(sqlx::query_as(sql).fetch_all(conn).await?)
}

pub(crate) async fn next(conn: &mut Conn, chat: &Chat) -> Result<Option<Delivery>> {
    let query = sqlx::query_as(
        "SELECT *, position = (SELECT max(position) FROM deliveries WHERE message_id = d.message_id) AS is_last
         FROM deliveries d WHERE state IN ('queued', 'sending') AND channel = ? AND chat = ?
         ORDER BY message_id, position LIMIT 1",
    );
    Ok(query.bind(chat.channel).bind(&chat.chat).fetch_optional(conn).await?)
}

pub(crate) async fn save(tx: &mut Tx, delivery: &Delivery) -> Result<()> {
    sqlx::query(
        "UPDATE deliveries SET thread = ?, part = ?, state = ?, attempts = ?, not_before = ?, platform_id = ?, trouble = ?
         WHERE id = ?",
    )
    .bind(&delivery.route.thread)
    .bind(&delivery.part)
    .bind(delivery.state)
    .bind(delivery.attempts)
    .bind(delivery.not_before)
    .bind(&delivery.platform_id)
    .bind(&delivery.trouble)
    .bind(delivery.id)
    .execute(tx.conn())
    .await?;
    Ok(())
}

/// Only the owner's word may do this.
pub(crate) async fn resend(tx: &mut Tx, id: DeliveryId) -> Result<()> {
    let sql = "UPDATE deliveries SET state = 'queued', attempts = 0 WHERE id = ? AND state = 'unknown'";
    sqlx::query(sql).bind(id).execute(tx.conn()).await?;
    tx.announce(QUEUED);
    Ok(())
}

/// How many parts are in each state other than delivered.
pub async fn undelivered(conn: &mut Conn) -> Result<BTreeMap<DeliveryState, u32>> {
    let sql = "SELECT state, count(*) FROM deliveries WHERE state != 'delivered' GROUP BY state";
    Ok(sqlx::query_as(sql).fetch_all(conn).await?.into_iter().collect())
}

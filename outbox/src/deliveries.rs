//! The state of each part of a message.

use std::collections::BTreeMap;

use nightjar_store::{ChannelName, Conn, Result, Route, Timestamp, Topic, Tx, id_type};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    MessageId, Part, QUEUED,
    cards::{Card, CardId},
};

/// A part has been sent or given up, or its card has changed.
pub const CHANGED: Topic = Topic("deliveries");

id_type!(DeliveryId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, sqlx::Type, ToSchema)]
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
    /// While it is being sent, this is when the attempt began.
    pub not_before: Timestamp,
    pub platform_id: Option<String>,
    pub platform_order: Option<i64>,
    pub shown_at: Option<Timestamp>,
    pub trouble: Option<String>,
    /// Changes of its card that the platform does not show yet.
    pub redraws: u32,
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
        "SELECT * FROM parts WHERE state IN ('queued', 'sending') AND channel = +? AND chat = +?
         ORDER BY message_id, position LIMIT 1",
    );
    Ok(query.bind(chat.channel).bind(&chat.chat).fetch_optional(conn).await?)
}

pub(crate) async fn get(conn: &mut Conn, id: DeliveryId) -> Result<Delivery> {
    Ok(sqlx::query_as("SELECT * FROM parts WHERE id = ?").bind(id).fetch_one(conn).await?)
}

pub(crate) async fn save(tx: &mut Tx, delivery: &Delivery) -> Result<()> {
    sqlx::query(
        "UPDATE deliveries SET thread = ?, part = ?, state = ?, attempts = ?, not_before = ?,
             platform_id = ?, platform_order = ?, shown_at = ?, trouble = ?
         WHERE id = ?",
    )
    .bind(&delivery.route.thread)
    .bind(&delivery.part)
    .bind(delivery.state)
    .bind(delivery.attempts)
    .bind(delivery.not_before)
    .bind(&delivery.platform_id)
    .bind(delivery.platform_order)
    .bind(delivery.shown_at)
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

pub(crate) async fn mark_for_redraw(tx: &mut Tx, card: CardId) -> Result<()> {
    let sql =
        "UPDATE deliveries SET redraws = redraws + 1 WHERE message_id IN (SELECT id FROM messages WHERE card_id = ?)";
    sqlx::query(sql).bind(card).execute(tx.conn()).await?;
    tx.announce(CHANGED);
    Ok(())
}

pub(crate) async fn to_redraw(conn: &mut Conn) -> Result<Vec<DeliveryId>> {
    Ok(sqlx::query_scalar("SELECT id FROM deliveries WHERE redraws > 0 AND state = 'delivered'")
        .fetch_all(conn)
        .await?)
}

/// A change that came while the edit was under way stays counted.
pub(crate) async fn redrawn(tx: &mut Tx, drawn: &Delivery) -> Result<()> {
    let query = sqlx::query("UPDATE deliveries SET redraws = redraws - ? WHERE id = ?");
    query.bind(drawn.redraws).bind(drawn.id).execute(tx.conn()).await?;
    tx.announce(CHANGED);
    Ok(())
}

/// The card that a platform's message shows.
pub(crate) async fn card_in(conn: &mut Conn, route: &Route, platform_id: &str) -> Result<Option<Card>> {
    let query = sqlx::query_as(
        "SELECT cards.* FROM deliveries d JOIN messages m ON m.id = d.message_id JOIN cards ON cards.id = m.card_id
         WHERE channel = ? AND chat = ? AND platform_id = ?",
    );
    Ok(query.bind(route.channel).bind(&route.chat).bind(platform_id).fetch_optional(conn).await?)
}

/// The card under which `route` is a thread, as long as nothing has been said there that an answer could be for.
pub(crate) async fn card_heading(conn: &mut Conn, route: &Route) -> Result<Option<Card>> {
    let Some(thread) = &route.thread else { return Ok(None) };
    let Some(card) = card_in(conn, route, thread).await? else { return Ok(None) };
    let query = sqlx::query_scalar(
        "SELECT EXISTS (SELECT 1 FROM deliveries WHERE message_id > ? AND channel = ? AND chat = ? AND thread = ?)",
    );
    let query = query.bind(card.message_id).bind(route.channel).bind(&route.chat).bind(thread);
    let spoken_since: bool = query.fetch_one(conn).await?;
    Ok((!spoken_since).then_some(card))
}

/// What a platform's message shows, if it is one of ours.
pub async fn part_in(conn: &mut Conn, route: &Route, platform_id: &str) -> Result<Option<Part>> {
    let query = sqlx::query_scalar("SELECT part FROM deliveries WHERE channel = ? AND chat = ? AND platform_id = ?");
    Ok(query.bind(route.channel).bind(&route.chat).bind(platform_id).fetch_optional(conn).await?.flatten())
}

/// The place in its chat of the latest part that has a receipt.
pub async fn latest_order(conn: &mut Conn, route: &Route) -> Result<Option<i64>> {
    let sql =
        "SELECT max(platform_order) FROM deliveries WHERE channel = ? AND chat = ? AND platform_order IS NOT NULL";
    Ok(sqlx::query_scalar(sql).bind(route.channel).bind(&route.chat).fetch_one(conn).await?)
}

#[derive(sqlx::FromRow)]
pub(crate) struct ShownCard {
    pub card_id: CardId,
    pub platform_order: i64,
    pub shown_at: Timestamp,
}

/// The newest part before `order` on a route, if it is an open card and nothing without a receipt may follow it.
pub(crate) async fn newest_if_open_card(conn: &mut Conn, route: &Route, order: i64) -> Result<Option<ShownCard>> {
    let query = sqlx::query_as(
        "SELECT m.card_id, d.platform_order, d.shown_at
         FROM (SELECT * FROM parts WHERE channel = +?1 AND chat = +?2 AND platform_order < ?4
               ORDER BY platform_order DESC LIMIT 1) d
         JOIN messages m ON m.id = d.message_id JOIN cards ON cards.id = m.card_id
         WHERE d.is_last AND d.thread IS +?3 AND cards.state = 'open' AND NOT EXISTS (
             SELECT 1 FROM deliveries WHERE state != 'delivered' AND state IN ('sending', 'unknown')
             AND channel = +?1 AND chat = +?2 AND (message_id > d.message_id OR state = 'sending'))",
    );
    Ok(query.bind(route.channel).bind(&route.chat).bind(&route.thread).bind(order).fetch_optional(conn).await?)
}

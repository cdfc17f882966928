//! The outbox of a restored copy, whose original went on sending and being answered.

use nightjar_store::{Result, Route, Tx};

use crate::{
    MessageId, NewMessage,
    cards::{self, CardState},
    deliveries::Delivery,
    messages, trouble,
};

/// Closes every card, doubts every part that was on its way, and tells the owner `text`.
///
/// The original gave the next ids to messages and cards of its own, whose buttons are still in the chat. `gap` ids are
/// skipped, so that pressing one of those can never answer a new card.
pub async fn settle(tx: &mut Tx, route: Route, text: String, gap: i64) -> Result<()> {
    for card in cards::open(tx, None).await? {
        cards::withdraw(tx, card.id, CardState::Withdrawn).await?;
        cards::set_outcome(tx, card.id, "A backup was restored, which does not know if this was answered.").await?;
    }

    let marker = sqlx::query_scalar(
        "INSERT INTO messages (id, kind, route, text, attachments, created_at)
         SELECT coalesce(max(id), 0) + ?, 'notice', ?, '', '[]', 0 FROM messages RETURNING id",
    );
    let marker: MessageId = marker.bind(gap).bind(&route).fetch_one(tx.conn()).await?;
    let notice = messages::queue(tx, NewMessage::notice(route.clone(), text)).await?;
    sqlx::query("DELETE FROM messages WHERE id = ?").bind(marker).execute(tx.conn()).await?;
    let marker = sqlx::query(
        "INSERT INTO cards (id, kind, code, message_id, route, choices, state)
         SELECT coalesce(max(id), 0) + ?, 'notice', '', ?, ?, '[]', 'withdrawn' FROM cards",
    );
    marker.bind(gap).bind(notice).bind(&route).execute(tx.conn()).await?;

    // In the app, a message has arrived once it is stored.
    let pending = sqlx::query_as(
        "SELECT * FROM parts WHERE state IN ('queued', 'sending') AND channel != 'app' AND message_id < ?
         ORDER BY message_id, position",
    );
    let pending: Vec<Delivery> = pending.bind(notice).fetch_all(tx.conn()).await?;
    for delivery in pending {
        let doubt = sqlx::query("UPDATE deliveries SET state = 'unknown', trouble = 'restored' WHERE id = ?");
        doubt.bind(delivery.id).execute(tx.conn()).await?;
        let message = messages::get(tx, delivery.message_id).await?;
        // A card has just been withdrawn, so there is no use in sending it again.
        if message.card_id.is_none() {
            trouble::unknown(tx, &delivery, &message).await?;
        }
    }
    Ok(())
}

use nightjar_store::{Db, Result, Timestamp, tasks};
use tokio_util::sync::CancellationToken;

use super::{CHANGED, answer::expire};

/// The purpose of the wait until the next card expires.
pub const EXPIRY_WAIT: &str = "card expiry";

/// Time running out is never consent: a card that expires does nothing but say so.
pub async fn expire_when_due(db: Db, stop: CancellationToken) {
    let mut changes = db.watch(CHANGED);
    while let Some(next) = tasks::persist(&db, &stop, &CHANGED, || expire_due(&db)).await {
        tokio::select! {
            () = stop.cancelled() => return,
            () = changes.changed() => {}
            () = db.clock().sleep_until(EXPIRY_WAIT, next.unwrap_or_default()), if next.is_some() => {}
        }
    }
}

/// Returns the earliest deadline that was open.
async fn expire_due(db: &Db) -> Result<Option<Timestamp>> {
    let earliest = sqlx::query_scalar("SELECT min(expires_at) FROM cards WHERE state = 'open'");
    let earliest: Option<Timestamp> = earliest.fetch_one(&mut *db.read().await?).await?;
    if earliest.is_some_and(|deadline| deadline <= db.clock().now()) {
        let mut tx = db.write().await?;
        let due =
            sqlx::query_as("SELECT * FROM cards WHERE state = 'open' AND expires_at <= ? ORDER BY expires_at, id");
        for card in due.bind(tx.now()).fetch_all(tx.conn()).await? {
            expire(&mut tx, &card).await?;
        }
        tx.commit().await?;
    }
    Ok(earliest)
}

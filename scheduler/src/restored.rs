//! The schedules of a restored copy, whose original went on firing them.

use nightjar_store::{Result, Tx};

use crate::{Schedule, State, firings, schedules, zone};

/// Passes over every due time up to now. Returns the schedules that had one.
///
/// Those with a single time are paused, not finished, so that the owner can still see them and have them run.
pub async fn settle(tx: &mut Tx) -> Result<Vec<Schedule>> {
    let under_way = "SELECT DISTINCT schedule_id FROM firings WHERE state IN ('queued', 'checking', 'waking')";
    for id in sqlx::query_scalar(under_way).fetch_all(tx.conn()).await? {
        firings::withdraw(tx, id).await?;
    }
    let (owners, passed) = (zone::get(tx).await?, schedules::due(tx, u32::MAX).await?);
    for Schedule { id, spec, .. } in &passed {
        let next = spec.timing.next(tx.now(), spec.zone_or(owners)).filter(|_| spec.timing.recurs());
        schedules::set_state(tx, *id, if next.is_some() { State::Active } else { State::Paused }, next).await?;
    }
    Ok(passed)
}

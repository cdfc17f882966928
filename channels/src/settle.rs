//! Reads a chat's history for a send that had no answer.

use std::time::Duration;

use nightjar_outbox::{Receipt, Sending, Settled, deliveries};
use nightjar_store::{Result, Timestamp};

use crate::{Trouble, link::Link};

/// A request that was given up may still be on its way. Only after this long does its absence prove anything.
const IN_FLIGHT: Duration = Duration::from_secs(60);
/// Far more than a clock is ever wrong by.
const CLOCK_ERROR: i64 = 24 * 3_600_000;

/// The purpose of the wait before a send that is not in the history counts as not sent.
pub const SETTLE_WAIT: &str = "settle a send";

pub(crate) enum Sighting {
    Found(Receipt),
    /// Nothing in the history could be it.
    Absent,
    Unclear,
}

impl Link {
    /// The place in the chat after which `sending` stands, if it arrived.
    pub async fn place_before(&self, sending: &Sending, order_at: fn(Timestamp) -> i64) -> Result<i64> {
        let latest = deliveries::latest_order(&mut *self.db.read().await?, &sending.route).await?;
        Ok(latest.unwrap_or_default().max(order_at(Timestamp(sending.began.0 - CLOCK_ERROR))))
    }

    pub async fn settle<F>(&self, sending: &Sending, look: impl Fn() -> F) -> Settled
    where
        F: Future<Output = Result<Sighting, Trouble>>,
    {
        let (clock, certain_at) = (self.db.clock(), sending.began + IN_FLIGHT);
        loop {
            let is_certain = clock.now() >= certain_at;
            match look().await {
                Ok(Sighting::Found(receipt)) => return Settled::Delivered(receipt),
                _ if !is_certain => clock.sleep_until(SETTLE_WAIT, certain_at).await,
                Ok(Sighting::Absent) => return Settled::NotSent,
                Ok(Sighting::Unclear) | Err(_) => return Settled::Unknown,
            }
        }
    }
}

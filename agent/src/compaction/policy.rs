//! When to compact. `cargo bench month` compares these choices with others.

use std::time::Duration;

use nightjar_model::{Price, Settings, Usage};

const USUAL_SIZE: u32 = 60_000;
const MOST_KEPT: u32 = 8_000;
/// The summary that the model is asked for, at its longest.
const SUMMARY: u32 = 1_500;
/// The owner may never return, or return while the cache still lives, so a saving must be this many times its cost.
const MARGIN: f64 = 2.0;
/// Only their proportions matter.
const TYPICAL_PRICE: Price = Price { input: 1.0, output: 5.0, cache_read: Some(0.1), cache_write: None };

/// Sizes are in tokens.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// From this size on, the Bot compacts after its reply, while nobody waits.
    pub after_reply: u32,
    /// From this size on, any Session compacts before its next call.
    pub before_call: u32,
    /// Beyond this size no request is sent.
    pub full: u32,
    /// How much of the latest turns stays word for word.
    pub keep: u32,
    cache: Option<Duration>,
    price: Price,
}

impl Policy {
    pub fn of(model: &Settings) -> Self {
        Self::within(model.context_window, model)
    }

    pub(crate) fn within(window: u32, model: &Settings) -> Self {
        let after_reply = model.compact_at.unwrap_or(USUAL_SIZE.min(window / 10 * 6)).min(window / 10 * 8);
        Self {
            after_reply,
            before_call: after_reply.saturating_mul(2).min(window / 10 * 8),
            full: window / 10 * 9,
            keep: MOST_KEPT.min(after_reply / 6),
            cache: model.cache,
            price: model.price.unwrap_or(TYPICAL_PRICE),
        }
    }

    pub fn summary(&self) -> u32 {
        SUMMARY.min(self.after_reply / 8)
    }

    /// Freeing less would only bring the next compaction at once, as when long instructions fill the window.
    pub(crate) fn frees_enough(&self, removable: u32) -> bool {
        removable >= self.after_reply / 4
    }

    /// How long after the start of a request its cache is about to end, and when it does.
    pub fn idle_span(&self) -> Option<(Duration, Duration)> {
        self.cache.map(|lifetime| (lifetime / 5 * 4, lifetime))
    }

    /// Whether a summary now, read from the cache, is cheaper than writing `removable` to it again later.
    pub fn pays_when_idle(&self, size: u32, removable: u32) -> bool {
        let dollars = |usage| self.price.dollars(usage, self.cache);
        let cost = dollars(Usage { cache_read: size, output: self.summary(), ..Usage::default() });
        dollars(Usage { cache_write: removable, ..Usage::default() }) > MARGIN * cost
    }
}

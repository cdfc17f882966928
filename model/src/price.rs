//! Tokens, and what they cost.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::settings::LONG_CACHE;

/// The tokens of one call. None is counted twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Neither read from the cache nor written to it.
    pub input: u32,
    pub cache_read: u32,
    pub cache_write: u32,
    pub output: u32,
}

impl Usage {
    pub fn prompt(&self) -> u32 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// OpenAI's count of input includes the cached tokens.
    pub(crate) fn of_openai(usage: &Value, input: &str, output: &str) -> Self {
        let (all, details) = (count(&usage[input]).unwrap_or(0), &usage[format!("{input}_details")]);
        let cache_read = count(&details["cached_tokens"]).or(count(&usage["prompt_cache_hit_tokens"])).unwrap_or(0);
        let cache_write = count(&details["cache_write_tokens"]).unwrap_or(0);
        // Gemini's thinking shows only in the total.
        let rest = count(&usage["total_tokens"]).unwrap_or(0).saturating_sub(all);
        let output = count(&usage[output]).unwrap_or(0).max(rest);
        Self { input: all.saturating_sub(cache_read).saturating_sub(cache_write), cache_read, cache_write, output }
    }
}

pub(crate) fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// By default as `input`.
    pub cache_read: Option<f64>,
    /// By default 1.25 times `input`, or twice for a cache that lives an hour.
    pub cache_write: Option<f64>,
}

/// List prices of December 2026: input, output, and a read from the cache.
const KNOWN: &[(&str, f64, f64, f64)] = &[
    ("claude-fable-5-1", 10.0, 50.0, 0.25),
    ("claude-opus-5-5", 4.0, 20.0, 0.2),
    ("claude-opus-5", 5.0, 25.0, 0.5),
    ("claude-sonnet-5-5", 2.0, 10.0, 0.1),
    ("claude-sonnet-5", 2.0, 10.0, 0.2),
    ("claude-haiku-4-5", 1.0, 5.0, 0.1),
    ("gpt-6-astra", 10.0, 50.0, 1.0),
    ("gpt-6.1-sol", 2.0, 10.0, 0.1),
    ("gpt-6.1-terra", 1.0, 5.0, 0.05),
    ("gpt-6-sol", 2.0, 10.0, 0.2),
    ("gpt-6-luna", 0.1, 0.5, 0.01),
    ("gpt-5.6", 4.0, 20.0, 0.4),
    ("gpt-5.6-sol", 4.0, 20.0, 0.4),
    ("gpt-5.5", 5.0, 30.0, 0.5),
    ("gpt-5", 1.25, 10.0, 0.125),
    ("gpt-5-mini", 0.25, 2.0, 0.025),
    // As announced for 2027.
    ("gemini-3.8-flash", 1.5, 7.5, 0.15),
    // At peak hours.
    ("deepseek-flash", 0.3, 1.2, 0.006),
];

impl Price {
    pub(crate) const FREE: Self = Self { input: 0.0, output: 0.0, cache_read: None, cache_write: None };

    /// A router's prefix and a snapshot's date do not change the price.
    pub fn known(model: &str) -> Option<Self> {
        let name = model.rsplit('/').next()?.to_lowercase().replace('.', "-");
        let is_date = |rest: &str| rest.starts_with("-20") && rest.bytes().all(|b| b.is_ascii_digit() || b == b'-');
        let names =
            |known: &str| name.strip_prefix(&known.replace('.', "-")).is_some_and(|r| r.is_empty() || is_date(r));
        let &(_, input, output, read) = KNOWN.iter().find(|(known, ..)| names(known))?;
        Some(Self { input, output, cache_read: Some(read), cache_write: None })
    }

    pub fn dollars(&self, usage: Usage, cache: Option<Duration>) -> f64 {
        let write = self.cache_write.unwrap_or(self.input * if cache == Some(LONG_CACHE) { 2.0 } else { 1.25 });
        let parts = [
            (usage.input, self.input),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write, write),
            (usage.output, self.output),
        ];
        parts.into_iter().map(|(tokens, price)| f64::from(tokens) * price).sum::<f64>() / 1e6
    }

    pub(crate) fn is_valid(&self) -> bool {
        let all = [Some(self.input), Some(self.output), self.cache_read, self.cache_write];
        all.into_iter().flatten().all(|price| price.is_finite() && price >= 0.0)
    }
}

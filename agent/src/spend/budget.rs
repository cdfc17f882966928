use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How a limit in dollars applies to a model whose price is unknown.
const UNPRICED_TOKENS_PER_DOLLAR: f64 = 400_000.0;

/// The sum of some model calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
#[serde(default)]
pub struct Spent {
    pub calls: u64,
    /// Tokens that were neither read from the cache nor written to it.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    /// Of the calls whose price is known. `None` if there are none.
    pub dollars: Option<f64>,
    /// Of the other calls, counted as [`Self::tokens`] does.
    pub unpriced_tokens: u64,
}

impl Spent {
    /// As limits count them: a token from the cache is a tenth of one.
    pub fn tokens(&self) -> u64 {
        self.input + self.cache_write + self.output + self.cache_read / 10
    }

    /// The money in words. An unknown price is never shown as zero.
    pub fn cost(&self) -> String {
        match (self.dollars, self.unpriced_tokens) {
            (None, 1..) => "price unknown".into(),
            (Some(dollars), 1..) => format!("{} and calls of unknown price", money(dollars)),
            (dollars, 0) => money(dollars.unwrap_or_default()),
        }
    }
}

impl std::ops::AddAssign for Spent {
    fn add_assign(&mut self, more: Self) {
        self.calls += more.calls;
        self.input += more.input;
        self.cache_read += more.cache_read;
        self.cache_write += more.cache_write;
        self.output += more.output;
        self.dollars = self.dollars.into_iter().chain(more.dollars).reduce(|sum, more| sum + more);
        self.unpriced_tokens += more.unpriced_tokens;
    }
}

impl fmt::Display for Spent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let read = self.input + self.cache_read + self.cache_write;
        let cached = (self.cache_read * 100).checked_div(read).unwrap_or(0);
        write!(
            f,
            "{}; {} model calls, {} tokens in ({cached}% cached), {} out",
            self.cost(),
            self.calls,
            grouped(read),
            grouped(self.output)
        )
    }
}

fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

fn money(dollars: f64) -> String {
    if dollars > 0.0 && dollars < 0.01 { format!("${dollars:.4}") } else { format!("${dollars:.2}") }
}

/// A limit on spending. It is reached when either part is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    #[serde(deserialize_with = "amount")]
    pub dollars: Option<f64>,
    pub tokens: Option<u64>,
}

fn amount<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(deserializer)? {
        Some(dollars) if !dollars.is_finite() || dollars < 0.0 => {
            Err(serde::de::Error::custom("expected zero or more"))
        }
        dollars => Ok(dollars),
    }
}

impl Budget {
    pub const UNLIMITED: Self = Self { dollars: None, tokens: None };

    pub const fn dollars(dollars: f64) -> Self {
        Self { dollars: Some(dollars), tokens: None }
    }

    /// Each raise adds as much again, and at least a dollar's worth.
    pub(super) fn raised(self, times: u32) -> Self {
        let more = |tokens: u64| tokens.max(UNPRICED_TOKENS_PER_DOLLAR as u64).saturating_mul(times.into());
        Self {
            dollars: self.dollars.map(|dollars| dollars + dollars.max(1.0) * f64::from(times)),
            tokens: self.tokens.map(|tokens| tokens.saturating_add(more(tokens))),
        }
    }

    pub fn is_reached(&self, spent: &Spent) -> bool {
        let dollars = spent.dollars.unwrap_or_default() + spent.unpriced_tokens as f64 / UNPRICED_TOKENS_PER_DOLLAR;
        self.dollars.is_some_and(|limit| dollars >= limit) || self.tokens.is_some_and(|limit| spent.tokens() >= limit)
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = self.dollars.map(|dollars| {
            let tokens = grouped((dollars * UNPRICED_TOKENS_PER_DOLLAR) as u64);
            format!("{} ({tokens} tokens where the price is unknown)", money(dollars))
        });
        let parts: Vec<_> =
            dollars.into_iter().chain(self.tokens.map(|tokens| format!("{} tokens", grouped(tokens)))).collect();
        if parts.is_empty() { f.write_str("no limit") } else { f.write_str(&parts.join(" or ")) }
    }
}

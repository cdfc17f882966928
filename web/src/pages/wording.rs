//! Values as a page words them. Templates call these as methods.

use nightjar_agent::spend::Spent;
use nightjar_store::{ChannelName, Timestamp};
use serde::Serialize;

pub(super) trait Time {
    /// A `<time>` element, which the script rewrites in the device's zone and language.
    fn tag(&self) -> String;
}

impl Time for Timestamp {
    fn tag(&self) -> String {
        let time = self.utc();
        format!("<time datetime=\"{}\">{}</time>", time.format("%FT%TZ"), time.format("%F %R UTC"))
    }
}

pub trait Word: Serialize {
    /// A state as the API spells it, with spaces.
    fn word(&self) -> String {
        serde_json::to_value(self).unwrap_or_default().as_str().unwrap_or_default().replace('_', " ")
    }

    fn title(&self) -> String {
        let word = self.word();
        word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect()
    }
}

impl<T: Serialize> Word for T {}

pub(super) fn place(channel: ChannelName) -> String {
    if channel == ChannelName::App { "in the app".into() } else { format!("on {}", channel.title()) }
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{} kB", bytes / 1000),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

pub(super) fn span(from: Timestamp, to: Timestamp) -> String {
    match to.since(from).as_secs_f64() {
        seconds @ ..60.0 => format!("{seconds:.1} s"),
        seconds @ ..5400.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

pub(super) fn compact(number: &u64) -> String {
    match *number {
        ..10_000 => number.to_string(),
        10_000..1_000_000 => format!("{}k", number / 1000),
        _ => format!("{:.1}M", *number as f64 / 1e6),
    }
}

/// The percentage of what the model read that came from the provider's cache.
pub(super) fn cached(spent: &Spent) -> u64 {
    (spent.cache_read * 100).checked_div(spent.input + spent.cache_read + spent.cache_write).unwrap_or(0)
}

pub(super) fn usage(spent: &Spent) -> String {
    let calls = count(spent.calls, "model call");
    if spent.calls == 0 { calls } else { format!("{} · {calls} · {}% cached", spent.cost(), cached(spent)) }
}

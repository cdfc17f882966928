//! Times as people and models read them.

use std::time::Duration;

use chrono_tz::Tz;
use nightjar_store::Timestamp;

pub(crate) const LOCAL_TIME: &str = "%a %-d %b %Y %R";

pub fn time(time: Timestamp, zone: Tz) -> String {
    let local = time.utc().with_timezone(&zone);
    format!("{} {}", local.format(LOCAL_TIME), local.format("%:z"))
}

/// To the second.
pub fn span(span: Duration) -> String {
    humantime::format_duration(Duration::from_secs(span.as_secs())).to_string()
}

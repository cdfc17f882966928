use std::io::{self, Write};

use nightjar_store::secret::redact;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

/// Logs to standard error. `NIGHTJAR_LOG` sets the level of Nightjar's own crates.
pub(crate) fn init() {
    let level = std::env::var("NIGHTJAR_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    // Libraries stay silent: some log addresses that hold credentials which were never configured here.
    let targets = Targets::new().with_target("nightjar", level);
    let lines = fmt::layer().with_target(false).with_writer(|| Redacted);
    tracing_subscriber::registry().with(lines).with(targets).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

/// Each write is one whole line, so no secret is split between two.
struct Redacted;

impl Write for Redacted {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A log that cannot be written, as on a full disk, must not stop the Host.
        let _ = io::stderr().write_all(redact(&String::from_utf8_lossy(line)).as_bytes());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

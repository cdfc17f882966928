use std::{
    env,
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result, bail};
use nightjar_store::secret::redact;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

/// A log file that has reached this size becomes `NAME.1`, in place of the one before.
const LARGEST_FILE: u64 = 5 << 20;

/// Logs Nightjar's own crates, as `NIGHTJAR_LOG`, `NIGHTJAR_LOG_FORMAT` and `NIGHTJAR_LOG_FILE` say.
pub(crate) fn init() -> Result<()> {
    let setting = |name| env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty());
    let level = setting("NIGHTJAR_LOG").map_or(Ok(LevelFilter::INFO), |level| level.parse());
    let level = level.ok().context("NIGHTJAR_LOG must be off, error, warn, info, debug or trace")?;
    let file = env::var_os("NIGHTJAR_LOG_FILE").filter(|path| !path.is_empty()).map(PathBuf::from);
    if let Some(path) = &file {
        open(path).with_context(|| format!("cannot write the log to {}", path.display()))?;
    }
    let lines = fmt::layer().with_target(false).with_writer(Mutex::new(Redacted(file)));
    let lines = match setting("NIGHTJAR_LOG_FORMAT").as_deref() {
        None | Some("text") => lines.boxed(),
        Some("json") => lines.json().flatten_event(true).boxed(),
        Some(_) => bail!("NIGHTJAR_LOG_FORMAT must be text or json"),
    };
    // Libraries stay silent: some log addresses that hold credentials which were never configured here.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("nightjar", level)).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(())
}

/// Writes to a file, or else to standard error. Each write is one whole line, so no secret is split between two.
struct Redacted(Option<PathBuf>);

impl Write for Redacted {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        let text = redact(&text);
        // A log that cannot be written, as on a full disk, must not stop the Host.
        let _ = match &self.0 {
            Some(path) => open(path).and_then(|mut file| file.write_all(text.as_bytes())),
            None => io::stderr().write_all(text.as_bytes()),
        };
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<File> {
    match fs::metadata(path) {
        Ok(file) if file.len() >= LARGEST_FILE => fs::rename(path, path.with_added_extension("1"))?,
        Ok(_) => {}
        Err(_) => path.parent().map_or(Ok(()), fs::create_dir_all)?,
    }
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

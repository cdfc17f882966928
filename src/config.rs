//! `config.toml`. Each section's settings live in the crate that uses them.

pub mod edit;
pub(crate) mod mcp;

use std::{collections::BTreeMap, fmt, io, ops::Range};

use chrono_tz::Tz;
use nightjar_store::{ChannelName, Home};
use serde::{Deserialize, Deserializer};

use crate::input;
pub use edit::Draft;

pub(crate) const LARGEST: usize = 256 << 10;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "zone")]
    pub(crate) timezone: Option<Tz>,
    pub default_channel: Option<ChannelName>,
    pub storage: crate::housekeeping::Settings,
    pub server: nightjar_web::Settings,
    pub model: Option<nightjar_model::Settings>,
    pub models: BTreeMap<String, nightjar_model::Settings>,
    pub limits: nightjar_agent::spend::Limits,
    pub channels: nightjar_channels::Settings,
    pub speech: Option<nightjar_channels::speech::Settings>,
    pub approvals: nightjar_agent::gate::Settings,
    pub hooks: nightjar_web::hooks::Settings,
    pub workers: nightjar_workers::Settings,
    pub projects: nightjar_workers::Projects,
    pub web: nightjar_tools::web::Settings,
    pub mcp: nightjar_tools::mcp::Servers,
    pub skills: nightjar_tools::skills::Settings,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("config.toml cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("config.toml cannot be written: {0}")]
    Unwritable(io::Error),
    #[error("config.toml, {0}")]
    Mistake(Mistake),
    #[error("config.toml: {0}")]
    Models(nightjar_model::ModelsError),
}

/// It never holds a value from the file, because any value may be a misplaced secret.
#[derive(Debug)]
pub struct Mistake {
    line: usize,
    key: Option<String>,
    pub(crate) problem: String,
}

impl Config {
    /// A home without the file has the defaults.
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        let mut config = Self::parse(&source(home)?.unwrap_or_default())?;
        config.model = config.model.or_else(nightjar_model::Settings::from_environment);
        Ok(config)
    }

    pub fn parse(source: &str) -> Result<Self, ConfigError> {
        let mistake = |error: &toml::de::Error, key| {
            ConfigError::Mistake(Mistake::new(source, error.span(), error.message(), key))
        };
        let document = toml::Deserializer::parse(source).map_err(|error| mistake(&error, None))?;
        let config: Self = serde_path_to_error::deserialize(document)
            .map_err(|error| mistake(error.inner(), Some(error.path().to_string())))?;
        nightjar_model::Models::check(config.model.as_ref(), &config.models).map_err(ConfigError::Models)?;
        Ok(config)
    }

    /// The configured zone, or else the system's.
    pub fn zone(&self) -> Tz {
        self.timezone.or_else(|| iana_time_zone::get_timezone().ok()?.parse().ok()).unwrap_or(Tz::UTC)
    }
}

fn source(home: &Home) -> Result<Option<String>, ConfigError> {
    match input::file(&home.config(), LARGEST) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(ConfigError::Unreadable),
    }
}

fn zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Tz>, D::Error> {
    let zone = Tz::from_str_insensitive(String::deserialize(deserializer)?.trim());
    zone.map(Some).map_err(|_| serde::de::Error::custom("expected an IANA time zone, such as Europe/Berlin"))
}

impl Mistake {
    fn new(source: &str, span: Option<Range<usize>>, message: &str, key: Option<String>) -> Self {
        let start = span.map_or(0, |span| span.start);
        let line = source.get(..start).unwrap_or_default().matches('\n').count() + 1;
        // A syntax error has no path, but its line usually begins with its key.
        let written_key = || Some(source.lines().nth(line - 1)?.split_once('=')?.0.trim().to_owned());
        let is_key = |key: &String| key.split('.').all(|word| word.len() <= 24 && !word.contains([':', '"', '\'']));
        let key = key.or_else(written_key).filter(is_key);
        Self { line, key, problem: without_value(message) }
    }
}

/// serde says what it found before what it expected. Only the second half is safe to show.
fn without_value(message: &str) -> String {
    let expected = message.rsplit_once(", expected ").map(|(_, expected)| expected);
    match (message.starts_with("unknown field"), expected) {
        (true, Some(expected)) => format!("unknown key; expected {expected}"),
        (true, None) => "unknown key".into(),
        (false, Some(expected)) if message.starts_with("invalid") || message.starts_with("unknown") => {
            format!("expected {expected}")
        }
        // Other parsers quote the value last.
        (false, _) => message.split(": \"").next().unwrap_or_default().into(),
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.line)?;
        self.key.iter().try_for_each(|key| write!(f, ", `{key}`"))?;
        write!(f, ": {}", self.problem)
    }
}

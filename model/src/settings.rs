use std::time::Duration;

use nightjar_store::Secret;
use serde::Deserialize;
use url::Url;

use crate::{PRESETS, Preset};

const COMPATIBLE: &str = "openai-compatible";

/// `[model]`, with a preset's defaults filled in.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings {
    pub base_url: Url,
    pub name: String,
    pub api_key: Option<Secret>,
    pub context_window: u32,
    /// The longest silence from the provider before an attempt is given up.
    pub timeout: Duration,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    provider: Option<String>,
    base_url: Option<Url>,
    name: Option<String>,
    api_key: Option<Secret>,
    context_window: Option<u32>,
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
}

impl Settings {
    /// The first preset whose key variable is set.
    pub fn from_environment() -> Option<Self> {
        let preset = PRESETS.iter().find(|preset| key_from_environment(preset).is_some())?;
        Written { provider: Some(preset.name.into()), ..Written::default() }.try_into().ok()
    }
}

fn key_from_environment(preset: &Preset) -> Option<Secret> {
    std::env::var(preset.key_variable).ok().filter(|key| !key.trim().is_empty()).map(|key| Secret::new(&key))
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let provider = written.provider.as_deref().unwrap_or(COMPATIBLE);
        let preset = PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(provider));
        if preset.is_none() && !provider.eq_ignore_ascii_case(COMPATIBLE) {
            let names: Vec<_> = PRESETS.iter().map(|preset| preset.name).collect();
            return Err(format!("`provider` must be {COMPATIBLE} or one of {}", names.join(", ")));
        }
        // A key from the environment goes only to the provider that it belongs to.
        let usual_key = preset.filter(|_| written.base_url.is_none()).and_then(key_from_environment);
        let base_url = written.base_url.or_else(|| preset?.base_url.parse().ok()).ok_or("`base_url` is missing")?;
        if !matches!(base_url.scheme(), "http" | "https") {
            return Err("`base_url` must begin with http:// or https://".into());
        }
        Ok(Self {
            base_url,
            name: written.name.or_else(|| Some(preset?.default_model.into())).ok_or("`name` is missing")?,
            api_key: written.api_key.or(usual_key).filter(|key| !key.expose().is_empty()),
            context_window: written.context_window.unwrap_or(128_000),
            timeout: written.timeout.unwrap_or(Duration::from_secs(300)),
        })
    }
}

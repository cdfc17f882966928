use std::time::Duration;

use nightjar_store::Secret;
use serde::Deserialize;
use url::Url;

use crate::{Api, PRESETS, Preset, Price, presets::Quirk};

const COMPATIBLE: &str = "openai-compatible";
const SMALLEST_WINDOW: u32 = 2048;

/// The two lifetimes that Anthropic offers.
pub(crate) const BRIEF_CACHE: Duration = Duration::from_secs(5 * 60);
pub(crate) const LONG_CACHE: Duration = Duration::from_secs(60 * 60);
/// From GPT-5.6 on. Earlier models promise none.
const OPENAI_CACHE: Duration = Duration::from_secs(30 * 60);

/// `[model]` or a `[models.NAME]`, with a preset's defaults filled in.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub struct Settings {
    pub api: Api,
    pub base_url: Url,
    pub name: String,
    pub api_key: Option<Secret>,
    pub context_window: u32,
    /// The size of context, in tokens, at which the Bot's is compacted.
    pub compact_at: Option<u32>,
    pub max_output: Option<u32>,
    /// How hard it thinks, in the provider's own word.
    pub effort: Option<String>,
    /// The longest silence from the provider before an attempt is given up.
    pub timeout: Duration,
    pub price: Option<Price>,
    /// How long the provider keeps a prompt after its last use, if that is known.
    pub cache: Option<Duration>,
    /// It can see images.
    pub images: bool,
    /// The `[models.NAME]` that describes images for it.
    pub vision: Option<String>,
    /// The `[models.NAME]` to try, in order, while it is down.
    pub fallback: Vec<String>,
    pub(crate) quirk: Option<Quirk>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    provider: Option<String>,
    base_url: Option<Url>,
    name: Option<String>,
    api_key: Option<Secret>,
    context_window: Option<u32>,
    compact_at: Option<u32>,
    max_output: Option<u32>,
    effort: Option<String>,
    #[serde(with = "humantime_serde")]
    timeout: Option<Duration>,
    price: Option<Price>,
    #[serde(with = "humantime_serde")]
    cache: Option<Duration>,
    images: Option<bool>,
    vision: Option<String>,
    fallback: Vec<String>,
}

impl Settings {
    /// The first preset whose key variable is set.
    pub fn from_environment() -> Option<Self> {
        let preset = PRESETS.iter().find(|preset| key_from_environment(preset).is_some())?;
        Written { provider: Some(preset.name.into()), ..Written::default() }.try_into().ok()
    }

    /// The provider caches a prompt only if the request says so.
    pub(crate) fn asks_for_cache(&self) -> bool {
        self.api == Api::Messages || self.quirk == Some(Quirk::CacheOnRequest) && self.name.starts_with("anthropic/")
    }

    fn usual_cache(&self) -> Option<Duration> {
        let version = || self.name.strip_prefix("gpt-")?.split('-').next()?.parse::<f64>().ok();
        let promises = self.api == Api::Responses && version().is_some_and(|version| version >= 5.6);
        self.asks_for_cache().then_some(LONG_CACHE).or(promises.then_some(OPENAI_CACHE))
    }

    fn check(&self) -> Result<(), String> {
        if !matches!(self.base_url.scheme(), "http" | "https") {
            Err("`base_url` must begin with http:// or https://".into())
        } else if self.context_window.min(self.compact_at.unwrap_or(u32::MAX)) < SMALLEST_WINDOW {
            Err(format!("`context_window` and `compact_at` are in tokens, and must be at least {SMALLEST_WINDOW}"))
        } else if self.price.is_some_and(|price| !price.is_valid()) {
            Err("a `price` must be zero or more".into())
        } else if self.asks_for_cache() && ![Some(BRIEF_CACHE), Some(LONG_CACHE)].contains(&self.cache) {
            Err("`cache` must be 5m or 1h for this provider".into())
        } else {
            Ok(())
        }
    }
}

fn key_from_environment(preset: &Preset) -> Option<Secret> {
    std::env::var(preset.key_variable).ok().filter(|key| !key.trim().is_empty()).map(|key| Secret::new(&key))
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let provider = written.provider.as_deref().unwrap_or(COMPATIBLE).trim();
        let preset = PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(provider));
        if preset.is_none() && !provider.eq_ignore_ascii_case(COMPATIBLE) {
            let names: Vec<_> = PRESETS.iter().map(|preset| preset.name).collect();
            return Err(format!("`provider` must be {COMPATIBLE} or one of {}", names.join(", ")));
        }
        // A key from the environment goes only to the provider that it belongs to.
        let usual_key = preset.filter(|_| written.base_url.is_none()).and_then(key_from_environment);
        let base_url = written.base_url.or_else(|| preset?.base_url.parse().ok()).ok_or("`base_url` is missing")?;
        let name = written.name.as_deref().or(preset.map(|preset| preset.default_model)).map(str::trim);
        let name = name.filter(|name| !name.is_empty()).ok_or("`name` is missing")?;
        let usual_price = if preset.is_some_and(Preset::is_local) { Some(Price::FREE) } else { Price::known(name) };
        let mut settings = Self {
            api: preset.map_or(Api::Chat, |preset| preset.api),
            base_url,
            name: name.into(),
            api_key: written.api_key.or(usual_key).filter(|key| !key.expose().is_empty()),
            context_window: written.context_window.unwrap_or(preset.map_or(128_000, |preset| preset.context_window)),
            compact_at: written.compact_at,
            max_output: written.max_output,
            effort: written.effort.map(|effort| effort.trim().to_lowercase()),
            timeout: written.timeout.unwrap_or(Duration::from_secs(300)),
            price: written.price.or(usual_price),
            cache: None,
            images: written.images.unwrap_or(written.vision.is_none()),
            vision: written.vision,
            fallback: written.fallback,
            quirk: preset.and_then(|preset| preset.quirk),
        };
        settings.cache = written.cache.or(settings.usual_cache());
        settings.check().map(|()| settings)
    }
}

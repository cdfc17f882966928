//! `[mcp.NAME]`

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use nightjar_store::Secret;
use reqwest::header::HeaderName;
use serde::{Deserialize, Deserializer, de::Error as _};
use sha2::{Digest, Sha256};
use url::Url;

use crate::Environment;

pub type Servers = BTreeMap<Name, Settings>;

/// It begins the names of the server's tools, and names its folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let fits = name.len() <= 48 && name.split('_').all(is_word);
        fits.then_some(Self(name)).ok_or("a server's name has up to 48 letters, digits, hyphens and single underscores")
    }
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Settings {
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub(super) env: Environment,
    pub(super) cwd: Option<PathBuf>,
    pub url: Option<Url>,
    #[serde(default)]
    pub(super) headers: BTreeMap<String, Secret>,
    /// For an authorisation server that does not register clients by itself.
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<Secret>,
    #[serde(default)]
    pub(super) scopes: Vec<String>,
    #[serde(default)]
    pub description: String,
    /// For starting, and for each call.
    #[serde(default = "usual_timeout", with = "humantime_serde")]
    pub(super) timeout: Duration,
    #[serde(default)]
    workers_only: bool,
    preset: Option<Preset>,
    /// A running browser's debugging address, or `extension`.
    pub(super) attach: Option<String>,
    /// Where the owner can see and use the browser from afar.
    pub(super) view_url: Option<Url>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Preset {
    #[serde(alias = "Playwright")]
    Playwright,
}

fn usual_timeout() -> Duration {
    Duration::from_secs(120)
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let settings = Self::deserialize(deserializer)?;
        for value in settings.headers.values() {
            // A server repeats the token without the word "Bearer".
            Secret::new(value.expose().rsplit(' ').next().unwrap_or_default());
        }
        settings.mistake().map_or(Ok(settings), |mistake| Err(D::Error::custom(mistake)))
    }
}

impl Settings {
    fn mistake(&self) -> Option<&'static str> {
        let (is_local, url) = (!self.command.is_empty(), self.url.as_ref());
        let mistakes = [
            (is_local && url.is_some(), "give `command` or `url`, not both"),
            (!is_local && url.is_none() && self.preset.is_none(), "give `command`, `url` or `preset`"),
            (
                url.is_some_and(|url| !matches!(url.scheme(), "http" | "https")),
                "`url` must begin with https:// or http://",
            ),
            (url.is_some() && (!self.env.is_empty() || self.cwd.is_some()), "`env` and `cwd` are for a `command`"),
            (
                url.is_none() && (!self.headers.is_empty() || self.client_id.is_some()),
                "`headers` and `client_id` are for a `url`",
            ),
            (
                self.headers.keys().any(|name| name.parse::<HeaderName>().is_err()),
                "a header's name has no spaces or colons",
            ),
            (self.client_secret.is_some() && self.client_id.is_none(), "`client_secret` needs a `client_id`"),
            (self.cwd.as_ref().is_some_and(|folder| folder.is_relative()), "`cwd` must begin with /"),
            (self.timeout.is_zero(), "`timeout` must be more than zero"),
            (
                !self.is_browser() && (self.attach.is_some() || self.view_url.is_some()),
                "`attach` and `view_url` are for a browser",
            ),
        ];
        mistakes.into_iter().find_map(|(is_made, mistake)| is_made.then_some(mistake))
    }

    /// Also when it was set up from Playwright's own instructions.
    pub fn is_browser(&self) -> bool {
        let is_playwright = |word: &String| word.contains("@playwright/mcp") || word.ends_with("playwright-mcp");
        self.preset.is_some() || self.command.iter().any(is_playwright)
    }

    pub fn is_for_workers(&self) -> bool {
        self.workers_only || self.is_browser()
    }

    /// Changes with whatever may change the server's tools.
    pub(super) fn identity(&self) -> String {
        let env: Vec<_> = self.env.exposed().collect();
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (name, value.expose())).collect();
        hex::encode(Sha256::digest(format!("{:?}", (&self.command, self.url.as_ref().map(Url::as_str), env, headers))))
    }
}

//! The steps of setting up, which the terminal and the browser share.
//!
//! A step is tried before it is saved. Within the Host, `Reloader::reload` then puts it in force at once.

use nightjar_store::{ChannelName, Home, Secret};

use crate::config::{Config, ConfigError, Draft, edit};

/// What is left out stays as it is in the file.
#[derive(Clone, Debug)]
pub enum Step {
    Model {
        provider: Option<String>,
        base_url: Option<String>,
        name: Option<String>,
        api_key: Option<Secret>,
    },
    /// For Slack, `token` is the bot token.
    Channel {
        name: ChannelName,
        token: Secret,
        app_token: Option<Secret>,
        owner: Option<String>,
    },
}

impl Step {
    /// The configuration that this step would give, so that its key or token can be tried first.
    pub fn preview(&self, home: &Home) -> Result<Config, ConfigError> {
        edit::preview(home, |draft| self.write(draft))
    }

    pub fn save(&self, home: &Home) -> Result<Config, ConfigError> {
        edit::save(home, |draft| self.write(draft))
    }

    pub fn write(&self, draft: &mut Draft) {
        match self {
            Self::Model { provider, base_url, name, api_key } => {
                let differs = |key, new: &Option<String>| {
                    new.is_some() && new.as_deref() != draft.get(&["model", key]).and_then(|old| old.as_str())
                };
                let (other_provider, other_server) = (differs("provider", provider), differs("base_url", base_url));
                // One provider's key must never be sent to another.
                if other_provider || other_server {
                    draft.remove(&["model", "api_key"]);
                }
                if other_provider {
                    draft.remove(&["model", "base_url"]);
                    draft.remove(&["model", "name"]);
                }
                let keys = [
                    ("provider", provider.as_deref()),
                    ("base_url", base_url.as_deref()),
                    ("name", name.as_deref()),
                    ("api_key", api_key.as_ref().map(Secret::expose)),
                ];
                set_given(draft, &["model"], &keys);
            }
            Self::Channel { name, token, app_token, owner } => {
                let keys = [
                    (if *name == ChannelName::Slack { "bot_token" } else { "token" }, Some(token.expose())),
                    ("app_token", app_token.as_ref().map(Secret::expose)),
                    ("owner", owner.as_deref()),
                ];
                set_given(draft, &["channels", &name.to_string()], &keys);
            }
        }
    }
}

fn set_given(draft: &mut Draft, section: &[&str], keys: &[(&str, Option<&str>)]) {
    for (key, value) in keys {
        if let Some(value) = value.map(str::trim).filter(|value| !value.is_empty()) {
            draft.set(&[section, &[*key]].concat(), value);
        }
    }
}

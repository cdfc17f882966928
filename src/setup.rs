//! The steps of setting up, which the terminal and the browser share.
//!
//! A step is tried before it is saved. Within the Host, `Reloader::reload` then puts it in force at once.

use std::{env, os::unix::fs::PermissionsExt};

use anyhow::{Context, Result, anyhow};
use nightjar_store::{ChannelName, Home, Secret};
use nightjar_web::Word;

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
    Search {
        provider: String,
        api_key: Option<Secret>,
        url: Option<String>,
    },
    Worker(CodingAgent),
    Zone(String),
}

/// A program that has a login of its own, and can be a worker profile through an ACP adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum CodingAgent {
    Claude,
    Codex,
}

impl CodingAgent {
    pub fn title(self) -> &'static str {
        self.names().0
    }

    pub fn is_installed(self) -> bool {
        let (_, program, adapter) = self.names();
        is_on_path(program) || is_on_path(adapter)
    }

    /// For people, its program, and its adapter.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Claude => ("Claude Code", "claude", "claude-agent-acp"),
            Self::Codex => ("Codex", "codex", "codex-acp"),
        }
    }
}

fn is_on_path(program: &str) -> bool {
    let runs = |file: std::fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).metadata().is_ok_and(runs))
}

impl Step {
    /// Tries the key or token, and saves the step only if that works. Returns what answered, in words.
    pub async fn apply(&self, home: &Home) -> Result<String> {
        let config = self.preview(home)?;
        let mut window = None;
        let answer = match self {
            Self::Model { .. } => {
                let model = config.model.context("there is no model to try")?;
                window =
                    nightjar_model::probe(&model).await?.context_window.filter(|stated| *stated < model.context_window);
                let smaller = window.map(|tokens| format!(" Its window is {tokens} tokens.")).unwrap_or_default();
                format!("{} answered with a tool call.{smaller}", model.name)
            }
            Self::Channel { name, .. } => {
                let account = config.channels.accounts().into_iter().find(|account| account.channel() == *name);
                format!(
                    "The bot on {} is {}.",
                    name.title(),
                    account.context("there is no such channel")?.check().await?.name
                )
            }
            Self::Search { provider, .. } => {
                config.web.check_search().await?;
                format!("{provider} answered a search.")
            }
            Self::Worker(agent) => {
                let (title, _, adapter) = agent.names();
                let missing =
                    || format!("{title} needs its adapter: npm install --global @agentclientprotocol/{adapter}");
                is_on_path(adapter)
                    .then(|| format!("Workers can use {title}, with its own login."))
                    .with_context(missing)?
            }
            Self::Zone(_) => format!("The time zone is {}.", config.zone()),
        };
        edit::save(home, |draft| {
            self.write(draft);
            window.inspect(|tokens| draft.set(&["model", "context_window"], i64::from(*tokens)));
        })?;
        Ok(answer)
    }

    /// The configuration that it would give.
    pub fn preview(&self, home: &Home) -> Result<Config> {
        edit::preview(home, |draft| self.write(draft)).map_err(|error| match error {
            // The mistake is then the step's, and its line is not in the file.
            ConfigError::Mistake(mistake) if Config::load(home).is_ok() => anyhow!(mistake.problem),
            error => error.into(),
        })
    }

    /// Saves the step untried.
    pub fn save(&self, home: &Home) -> Result<Config, ConfigError> {
        edit::save(home, |draft| self.write(draft))
    }

    fn write(&self, draft: &mut Draft) {
        match self {
            Self::Model { provider, base_url, name, api_key } => {
                let differs = |key, new: &Option<String>| {
                    new.is_some() && new.as_deref() != draft.get(&["model", key]).and_then(|old| old.as_str())
                };
                let (other_provider, other_server) = (differs("provider", provider), differs("base_url", base_url));
                if other_provider || other_server || differs("name", name) {
                    draft.remove(&["model", "price"]);
                }
                // One provider's key must never be sent to another, and one server's window must not cramp another.
                if other_provider || other_server {
                    draft.remove(&["model", "api_key"]);
                    draft.remove(&["model", "context_window"]);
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
            Self::Search { provider, api_key, url } => {
                let section = ["web", "search"];
                if draft.get(&["web", "search", "provider"]).and_then(|old| old.as_str()) != Some(provider) {
                    draft.remove(&section);
                }
                let api_key = api_key.as_ref().map(Secret::expose);
                set_given(
                    draft,
                    &section,
                    &[("provider", Some(provider)), ("api_key", api_key), ("url", url.as_deref())],
                );
            }
            Self::Worker(agent) => {
                let (title, profile, adapter) = agent.names();
                if draft.get(&["workers", profile, "command"]).is_none() {
                    draft.set(&["workers", profile, "description"], format!("{title}, for larger coding work"));
                    draft.set(&["workers", profile, "command"], toml_edit::Array::from_iter([adapter]));
                }
            }
            Self::Zone(zone) => draft.set(&["timezone"], zone.trim()),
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

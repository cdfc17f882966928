//! What a reader has found in another program's home, in Nightjar's terms.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use nightjar_model::PRESETS;
use nightjar_store::{ChannelName, Timestamp};
use serde_json::{Value, json};

use super::source::{self, entries, word};
use crate::config::mcp;

pub(super) const CHANNELS: [ChannelName; 3] = [ChannelName::Telegram, ChannelName::Slack, ChannelName::Discord];

#[derive(Default)]
pub(super) struct Found {
    /// Keys or whole sections of `config.toml`. A null is left out.
    pub settings: Vec<(Vec<String>, Value)>,
    /// By their names in the Bot's folder.
    pub texts: Vec<(String, String)>,
    /// Folders that hold a `SKILL.md`. The first of a name wins.
    pub skills: Vec<PathBuf>,
    pub jobs: Vec<Job>,
    /// What cannot be carried over, and why.
    pub left: Vec<String>,
}

pub(super) struct Job {
    pub name: String,
    pub when: When,
    pub zone: Option<String>,
    pub prompt: String,
    /// The channel and the chat that it reported to, as far as it names them.
    pub channel: Option<String>,
    pub chat: Option<String>,
}

pub(super) enum When {
    At(String),
    Every { seconds: u64, from: Timestamp },
    Cron(String),
}

#[derive(Default)]
pub(super) struct Model {
    pub provider: String,
    pub name: String,
    pub base_url: Option<String>,
    pub key: Option<String>,
    pub window: Option<u64>,
}

pub(super) struct Channel {
    pub name: ChannelName,
    pub token: Option<String>,
    pub app_token: Option<String>,
    pub api_url: Option<String>,
    /// Everybody who may be the owner.
    pub people: Vec<String>,
}

/// The variable in which both programs keep a provider's key.
pub(super) fn key_variable(provider: &str) -> String {
    format!("{}_API_KEY", preset_name(provider).to_uppercase().replace('-', "_"))
}

fn preset_name(provider: &str) -> &str {
    match provider {
        "google" => "gemini",
        "openai-api" => "openai",
        other => other,
    }
}

impl Found {
    pub fn set(&mut self, path: &[&str], value: Value) {
        if !value.is_null() {
            self.settings.push((path.iter().map(|key| key.to_string()).collect(), value));
        }
    }

    pub fn leave(&mut self, what: impl Into<String>) {
        self.left.push(what.into());
    }

    pub fn model(&mut self, Model { provider, name, base_url, key, window }: Model) {
        let preset = PRESETS.iter().find(|preset| preset.name == preset_name(&provider));
        let is_usual =
            |url: &String| preset.is_some_and(|preset| preset.base_url.starts_with(url.trim_end_matches('/')));
        let base_url = base_url.filter(|url| !is_usual(url));
        if preset.is_none() && base_url.is_none() {
            return self
                .leave(format!("the model {name}: the provider {provider} is not known here. Run `nightjar init`"));
        }
        if key.is_none() && base_url.is_none() && preset.is_some_and(|preset| preset.base_url.starts_with("https")) {
            return self.leave(format!(
                "the model {name}: no API key was found, and a subscription's login cannot be used. Run `nightjar init`"
            ));
        }
        let provider = preset.map_or("openai-compatible", |preset| preset.name);
        let model = json!({ "provider": provider, "base_url": base_url, "name": name, "api_key": key, "context_window": window });
        self.set(&["model"], model);
    }

    pub fn channel(&mut self, Channel { name, token, app_token, api_url, people }: Channel) {
        let Some(token) = token else { return };
        let bare = |person: &String| {
            person.rsplit(':').next().unwrap_or_default().trim_matches(['<', '@', '!', '>']).to_owned()
        };
        let mut people: Vec<_> = people.iter().map(bare).filter(|person| person != "*").collect();
        people.sort();
        people.dedup();
        let is_id = |id: &&String| match name {
            ChannelName::Slack => id.starts_with(['U', 'W']) && **id == id.to_uppercase(),
            _ => id.parse::<u64>().is_ok(),
        };
        // The owner has all the authority, so among several people none is guessed.
        let owner = people.first().filter(|_| people.len() == 1).filter(is_id);
        if owner.is_none() {
            self.leave(format!(
                "the owner on {name}: no single user id is listed. Pair with the code in `nightjar status`"
            ));
        }
        let section = match name {
            ChannelName::Slack => json!({ "bot_token": token, "app_token": app_token, "owner": owner }),
            _ => json!({ "token": token, "owner": owner, "api_url": api_url }),
        };
        self.set(&["channels", &name.to_string()], section);
    }

    pub fn servers(&mut self, servers: &Value) {
        for (name, server) in entries(servers) {
            let is_filtered = |key: &str| ["include", "exclude"].iter().any(|list| !server[key][list].is_null());
            let section = if mcp::is_off(server) {
                Err(anyhow!("it is switched off"))
            } else if is_filtered("tools") || is_filtered("toolFilter") {
                Err(anyhow!("it would lose its filter of tools. Use `nightjar mcp add`"))
            } else {
                mcp::translate(&mut server.as_object().cloned().unwrap_or_default())
            };
            match section {
                Ok(section) => self.set(&["mcp", name], section),
                Err(why) => self.leave(format!("the MCP server {name}: {why}")),
            }
        }
    }

    /// A second text of the same name is added to the first.
    pub fn text(&mut self, name: &str, path: &Path) -> Result<()> {
        let Some(text) = source::read(path)?.and_then(|text| word(&text.into())) else { return Ok(()) };
        match self.texts.iter_mut().find(|(known, _)| known == name) {
            Some((_, earlier)) => *earlier += &format!("\n{text}\n"),
            None => self.texts.push((name.into(), text + "\n")),
        }
        Ok(())
    }

    /// Looks `depth` folders deep.
    pub fn skills_in(&mut self, folder: &Path, depth: u8) {
        let is_hidden = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.'));
        for path in source::list(folder).into_iter().filter(|path| !is_hidden(path)) {
            let is_skill = |file: &PathBuf| file.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"));
            if !source::list(&path).iter().any(is_skill) {
                if depth > 1 {
                    self.skills_in(&path, depth - 1);
                }
            } else if self.skills.iter().all(|known| known.file_name() != path.file_name()) {
                self.skills.push(path);
            }
        }
    }
}

//! `mcp add`, `list` and `remove`. They edit `config.toml`, which a running Host notices by itself.

use std::{io, path::Path};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use nightjar_store::{Home, text};
use nightjar_tools::mcp::{Name, Settings};
use serde::Serialize;
use serde_json::{Map, Value, json};
use toml_edit::InlineTable;

use super::terminal::{Output, say};
use crate::config::{Config, edit};

type Definition = Map<String, Value>;

#[derive(Subcommand)]
pub(super) enum Mcp {
    /// Add a server
    #[command(after_help = "Examples:\n  nightjar mcp add files -- npx -y some-server /srv/notes\n  \
                            nightjar mcp add mail https://example.com/mcp\n  \
                            nightjar mcp add browser --preset playwright\n  \
                            nightjar mcp add '{\"mcpServers\": {…}}'")]
    Add(Add),
    /// Show the configured servers
    List(Output),
    /// Remove a server
    Remove { name: String },
}

#[derive(Args)]
pub(super) struct Add {
    /// A name; or the JSON of a server's README, as text, a file, or - for standard input
    name: String,
    /// A URL, or the JSON of one server
    source: Option<String>,
    /// A variable for the command. The value ${OTHER} is read from the Host's environment
    #[arg(long, short, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for the URL
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    #[arg(long, value_parser = ["playwright"])]
    preset: Option<String>,
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Serialize)]
struct Listed {
    name: String,
    /// Without arguments, path or query, which may hold a key.
    runs: String,
    workers_only: bool,
}

impl Mcp {
    pub fn run(self, home: &Home) -> Result<()> {
        match self {
            Self::Add(add) => save(home, add.definitions()?),
            Self::List(output) => {
                let listed = |(name, server): (&Name, &Settings)| {
                    let site = server.url.as_ref().map(|url| url.origin().ascii_serialization());
                    let runs = site.or_else(|| server.command.first().cloned()).unwrap_or("playwright".into());
                    Listed { name: name.to_string(), runs, workers_only: server.is_for_workers() }
                };
                let line = |server: &Listed| {
                    format!(
                        "{}  {}{}",
                        server.name,
                        server.runs,
                        if server.workers_only { "  (workers only)" } else { "" }
                    )
                };
                let servers: Vec<_> = Config::load(home)?.mcp.iter().map(listed).collect();
                output.list(&servers, "No MCP server is configured.", line)
            }
            Self::Remove { name } => {
                let mut found = false;
                edit::save(home, |draft| found = draft.remove(&["mcp", &name]))?;
                ensure!(found, "no server is called {name}");
                Ok(say(&format!("Removed {name}."))?)
            }
        }
    }
}

impl Add {
    fn definitions(self) -> Result<Vec<(String, Definition)>> {
        let pairs = |pairs: &[String], separator: char| {
            let pair = |pair: &String| {
                pair.split_once(separator).map(|(name, value)| (name.trim().into(), json!(value.trim())))
            };
            pairs.iter().map(pair).collect::<Option<Map<_, _>>>().with_context(|| format!("write NAME{separator}VALUE"))
        };
        let mut definitions = match self.source.as_deref() {
            None if self.command.is_empty() && self.preset.is_none() => from_json(&self.name, None)?,
            Some(source) if !source.to_lowercase().starts_with("http") => from_json(source, Some(self.name))?,
            url => vec![(self.name, url.into_iter().map(|url| ("url".into(), json!(url))).collect())],
        };
        for (_, definition) in &mut definitions {
            definition.extend((!self.command.is_empty()).then(|| ("command".into(), json!(self.command))));
            definition.extend(self.preset.as_ref().map(|preset| ("preset".into(), json!(preset))));
            for (key, given) in [("env", pairs(&self.env, '=')?), ("headers", pairs(&self.header, ':')?)] {
                definition
                    .entry(key)
                    .or_insert(json!({}))
                    .as_object_mut()
                    .context("`env` and `headers` are objects")?
                    .extend(given);
            }
        }
        Ok(definitions)
    }
}

fn from_json(source: &str, name: Option<String>) -> Result<Vec<(String, Definition)>> {
    let text = match source {
        "-" => io::read_to_string(io::stdin())?,
        _ if source.contains('{') => source.into(),
        _ => text::read(Path::new(source)).context("give a URL, JSON or a file of JSON, or a command after --")?,
    };
    // READMEs have comments and trailing commas, and often leave out the outer braces.
    let text = text.trim_start_matches('\u{feff}').trim();
    let all: Value = json5::from_str(text)
        .or_else(|error| json5::from_str(&format!("{{{text}\n}}")).map_err(|_| error))
        .context("that is not JSON")?;
    let servers =
        ["/mcpServers", "/servers", "/mcp/servers"].iter().find_map(|place| all.pointer(place)).unwrap_or(&all);
    let servers = servers.as_object().filter(|servers| !servers.is_empty()).context("that JSON names no server")?;
    if !servers.values().all(Value::is_object) {
        return Ok(vec![(name.context("give that server a name, before its JSON")?, servers.clone())]);
    }
    ensure!(name.is_none() || servers.len() == 1, "that JSON has several servers, so leave out the name");
    let plain = |own: &str| {
        own.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
    };
    let named = |(own, server): (&String, &Value)| {
        Some((name.clone().unwrap_or_else(|| plain(own)), server.as_object()?.clone()))
    };
    Ok(servers.iter().filter(|(_, server)| server["disabled"] != true).filter_map(named).collect())
}

/// Adds all of them or none.
fn save(home: &Home, definitions: Vec<(String, Definition)>) -> Result<()> {
    let (earlier, mut keys, mut report) = (edit::Draft::read(home)?, Vec::new(), Vec::new());
    ensure!(!definitions.is_empty(), "every server in that JSON is disabled");
    for (name, mut definition) in definitions {
        ensure!(!report.contains(&added(&name)) && earlier.get(&["mcp", &name]).is_none(), "{name} exists already");
        let translated = translate(&mut definition).with_context(|| format!("{name} cannot be added"))?;
        keys.extend(translated.into_iter().map(|(key, value)| (name.clone(), key, value)));
        report.push(added(&name));
        report.extend(definition.keys().map(|key| format!("Its `{key}` means nothing here, and was left out.")));
    }
    edit::save(home, |draft| keys.into_iter().for_each(|(name, key, value)| draft.set(&["mcp", &name, key], value)))?;
    Ok(say(&report.join("\n"))?)
}

fn added(name: &str) -> String {
    format!("Added {name}. It starts when it is first used.")
}

/// Takes the keys that it knows out of `definition`.
fn translate(definition: &mut Definition) -> Result<Vec<(&'static str, toml_edit::Value)>> {
    let mut take = |names: &[&str]| names.iter().find_map(|name| definition.shift_remove(*name));
    if take(&["type", "transport"]).is_some_and(|kind| kind == "sse") {
        bail!("it uses the older SSE transport. Use its streamable HTTP address, which usually ends in /mcp");
    }
    take(&["disabled"]);
    let mut keys: Vec<(_, toml_edit::Value)> = Vec::new();
    let mut words = match take(&["command"]) {
        // Some give a whole command line here.
        Some(Value::String(line)) if !line.starts_with('/') => {
            shlex::split(&line).context("`command` has an open quote")?
        }
        command => strings(command),
    };
    words.extend(strings(take(&["args"])));
    ensure!(!words.iter().any(|word| word.contains("${")), "its command has a ${{…}}. Write the value in its place");
    keys.extend((!words.is_empty()).then(|| ("command", words.into_iter().collect())));
    for names in [&["url", "serverUrl", "httpUrl"][..], &["cwd"], &["description"], &["preset"]] {
        keys.extend(strings(take(names)).pop().map(|value| (names[0], value.into())));
    }
    ensure!(!keys.is_empty(), "it has neither a `command` nor a `url`");
    for key in ["env", "headers"] {
        let mut table = InlineTable::new();
        for (name, value) in take(&[key]).as_ref().and_then(Value::as_object).into_iter().flatten() {
            table.insert(name, secret(name, &strings(Some(value.clone())).concat())?);
        }
        keys.extend((!table.is_empty()).then(|| (key, table.into())));
    }
    Ok(keys)
}

fn strings(value: Option<Value>) -> Vec<String> {
    match value.unwrap_or_default() {
        Value::Null => Vec::new(),
        Value::Array(items) => items.into_iter().flat_map(|item| strings(Some(item))).collect(),
        Value::String(text) => vec![text],
        other => vec![other.to_string()],
    }
}

fn secret(name: &str, value: &str) -> Result<toml_edit::Value> {
    let variable =
        value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).map(|name| name.trim_start_matches("env:"));
    match variable.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')) {
        Some(variable) => Ok(InlineTable::from_iter([("env", variable)]).into()),
        None if value.contains("${") => {
            bail!("{name} has a ${{…}} that is not one whole variable. Write the value in its place")
        }
        None => Ok(value.into()),
    }
}

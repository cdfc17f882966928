//! `mcp add`, `list` and `remove`. They edit `config.toml`, which a running Host notices by itself.

use std::{io, path::Path};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use nightjar_store::Home;
use nightjar_tools::mcp::{Name, Settings};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::terminal::{Output, say};
use crate::{
    config::{
        Config, LARGEST, edit,
        mcp::{Definition, is_off, translate},
    },
    input,
};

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
        "-" => input::text(io::stdin(), LARGEST).context("the JSON cannot be read")?,
        _ if source.contains('{') => source.into(),
        _ => input::file(Path::new(source), LARGEST)
            .context("give a URL, JSON or a file of JSON, or a command after --")?,
    };
    // READMEs have comments and trailing commas, and often leave out the outer braces.
    let text = text.trim_start_matches('\u{feff}').trim();
    let all: Value = input::json5(text)
        .or_else(|error| input::json5(&format!("{{{text}\n}}")).map_err(|_| error))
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
    Ok(servers.iter().filter(|(_, server)| !is_off(server)).filter_map(named).collect())
}

/// Adds all of them or none.
fn save(home: &Home, definitions: Vec<(String, Definition)>) -> Result<()> {
    let (earlier, mut sections, mut report) = (edit::Draft::read(home)?, Map::new(), Vec::new());
    ensure!(!definitions.is_empty(), "every server in that JSON is disabled");
    for (name, mut definition) in definitions {
        ensure!(!sections.contains_key(&name) && earlier.get(&["mcp", &name]).is_none(), "{name} exists already");
        let section = translate(&mut definition).with_context(|| format!("{name} cannot be added"))?;
        report.push(format!("Added {name}. It starts when it is first used."));
        report.extend(definition.keys().map(|key| format!("Its `{key}` means nothing here, and was left out.")));
        sections.insert(name, section);
    }
    edit::save(home, |draft| sections.iter().for_each(|(name, section)| draft.set_json(&["mcp", name], section)))?;
    Ok(say(&report.join("\n"))?)
}

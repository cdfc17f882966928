//! An OpenClaw home. Much has moved from files into SQLite, and both generations are read.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nightjar_store::{ChannelName, Timestamp};
use serde_json::Value;

use super::{
    found::{CHANNELS, Channel, Found, Job, Model, When, key_variable},
    source::{self, Database, Variables, entries, number, word, words},
};

const DEEPEST_INCLUDE: u8 = 10;
const MOST_INCLUDES: u8 = 100;

struct Reader<'a> {
    root: &'a Path,
    config: Value,
    variables: Variables,
    state: Database,
    /// The id of the agent that becomes the Bot, and its settings.
    agent: (String, Value),
    found: Found,
}

pub(super) async fn read(root: &Path) -> Result<Found> {
    let path = root.join("openclaw.json");
    ensure!(path.is_file(), "{} is not an OpenClaw home: it has no openclaw.json", root.display());
    let mut config = source::json(&path)?;
    include(&mut config, root, 0, &mut 0)?;
    let mut variables = Variables::read(&root.join(".env"))?;
    variables.fill_from(&config["env"]);
    variables.fill_from(&config["env"]["vars"]);
    variables.expand(&mut config)?;

    let mut found = Found::default();
    let listed = config["agents"]["list"].as_array().into_iter().flatten();
    let mut agents: Vec<_> = listed.filter_map(|agent| Some((word(&agent["id"])?, agent.clone()))).collect();
    agents.extend(entries(&config["agents"]["entries"]).map(|(id, agent)| (id.clone(), agent.clone())));
    agents.sort_by_key(|(id, agent)| (agent["default"] != true, id != "main"));
    agents.iter().skip(1).for_each(|(id, _)| found.leave(format!("the agent {id}: a Host has one Bot")));
    let agent = agents.into_iter().next().unwrap_or(("main".into(), Value::Null));
    found.set(&["timezone"], word(&config["agents"]["defaults"]["userTimezone"]).into());
    found.servers(&config["mcp"]["servers"]);

    let state = Database::open(&root.join("state/openclaw.sqlite")).await?;
    let mut reader = Reader { root, config, variables, state, agent, found };
    reader.model().await?;
    reader.channels().await?;
    reader.files()?;
    reader.jobs().await?;
    reader.found.leave("past conversations, plugins and hooks");
    Ok(reader.found)
}

/// Replaces each `$include` with what its files hold. Later files win, and the keys beside it win over all.
fn include(value: &mut Value, folder: &Path, depth: u8, count: &mut u8) -> Result<()> {
    let Value::Object(fields) = value else { return Ok(()) };
    let files = fields.remove("$include").unwrap_or_default();
    fields.values_mut().try_for_each(|field| include(field, folder, depth, count))?;
    for file in words(&files).iter().rev() {
        *count += 1;
        ensure!(
            depth < DEEPEST_INCLUDE && *count <= MOST_INCLUDES,
            "`$include` goes in a circle, or too far, at {file}"
        );
        let path = source::locate(folder, ".openclaw", file);
        ensure!(path.is_file(), "{} is included, but is not there", path.display());
        let mut included = source::json(&path)?;
        include(&mut included, path.parent().unwrap_or(folder), depth + 1, count)?;
        fill(value, included);
    }
    Ok(())
}

/// Adds what `value` lacks.
fn fill(value: &mut Value, from: Value) {
    match (value, from) {
        (Value::Object(fields), Value::Object(more)) => {
            more.into_iter().for_each(|(key, field)| fill(fields.entry(key).or_insert(Value::Null), field));
        }
        (value, from) if value.is_null() || entries(value).count() == 0 && value.is_object() => *value = from,
        _ => {}
    }
}

impl Reader<'_> {
    fn locate(&self, written: &Value) -> Option<PathBuf> {
        Some(source::locate(self.root, ".openclaw", &word(written)?))
    }

    /// The agent's own setting, or else the default for all.
    fn of_agent(&self, key: &str) -> &Value {
        Some(&self.agent.1[key]).filter(|own| !own.is_null()).unwrap_or(&self.config["agents"]["defaults"][key])
    }

    fn workspace(&self) -> PathBuf {
        self.locate(self.of_agent("workspace")).filter(|path| path.is_dir()).unwrap_or(self.root.join("workspace"))
    }

    /// A string, or a reference to one. A reference that would run a command is not followed.
    async fn secret(&mut self, written: &Value) -> Result<Option<String>> {
        let Some(id) = word(&written["id"]) else { return Ok(word(written).filter(|text| !text.contains("${"))) };
        let provider = &self.config["secrets"]["providers"][written["provider"].as_str().unwrap_or_default()];
        Ok(match (written["source"].as_str(), self.locate(&provider["path"])) {
            (Some("env"), _) => self.variables.get(&id),
            (Some("file"), Some(file)) if id.starts_with('/') => source::json(&file)?.pointer(&id).and_then(word),
            (Some("file"), Some(file)) => word(&source::read(&file)?.into()),
            (Some("store"), _) => {
                let sql = "SELECT json_group_object(name, value) FROM secret_store_entries
                           WHERE scope_kind = 'team' AND deleted_at_ms IS NULL";
                self.state.rows(sql).await?.first().and_then(|store| word(&store[&id]))
            }
            _ => None,
        })
    }

    async fn model(&mut self) -> Result<()> {
        let written = self.of_agent("model").clone();
        let Some(reference) = word(&written).or_else(|| word(&written["primary"])) else { return Ok(()) };
        let Some((provider, name)) = reference.split_once('/') else {
            self.found.leave(format!("the model {reference}: it names no provider. Run `nightjar init`"));
            return Ok(());
        };
        let custom = self.config["models"]["providers"][provider].clone();
        let mut key = self.secret(&custom["apiKey"]).await?;
        for profile in self.auth_profiles().await? {
            if key.is_none() && profile["provider"] == provider && profile["type"] == "api_key" {
                key = self.secret(profile.get("keyRef").unwrap_or(&profile["key"])).await?;
            }
        }
        let key = key.or_else(|| self.variables.get(&key_variable(provider)));
        let listed = custom["models"].as_array().into_iter().flatten().find(|model| model["id"] == name);
        let window = listed.and_then(|model| number(&model["contextWindow"]));
        let (provider, base_url) = match (custom["api"].as_str(), word(&custom["baseUrl"])) {
            (Some("anthropic-messages"), url) => ("anthropic", url.map(|url| with_version(&url))),
            (Some("ollama"), url) => ("ollama", url.map(|url| with_version(&url))),
            (Some("openai-responses"), url) => ("openai", url),
            (_, url) => (provider, url),
        };
        self.found.model(Model { provider: provider.into(), name: name.into(), base_url, key, window });
        if !words(&written["fallbacks"]).is_empty() {
            self.found.leave("the fallback models: add them under [models.NAME], and name them in `fallback`");
        }
        Ok(())
    }

    async fn auth_profiles(&mut self) -> Result<Vec<Value>> {
        let folder = self.root.join("agents").join(&self.agent.0).join("agent");
        let mut own = Database::open(&folder.join("openclaw-agent.sqlite")).await?;
        let mut stores = own.rows("SELECT store_json FROM auth_profile_store").await?;
        let shared = "SELECT value_json FROM config_machine_state WHERE state_key = 'authProfiles.store'";
        stores.extend(self.state.rows(shared).await?);
        stores.push(source::json(&folder.join("auth-profiles.json"))?);
        Ok(stores.iter().flat_map(|store| entries(&store["profiles"])).map(|(_, profile)| profile.clone()).collect())
    }

    async fn channels(&mut self) -> Result<()> {
        for name in CHANNELS {
            let channel = self.channel(name).await?;
            if channel.token.is_none() && self.config["channels"][name.to_string()].is_object() {
                self.found.leave(format!("the channel {name}: it is switched off, or its token cannot be read"));
            }
            self.found.channel(channel);
        }
        for (name, _) in entries(&self.config["channels"]).filter(|(name, _)| *name != "defaults") {
            if CHANNELS.iter().all(|known| known.to_string() != *name) {
                self.found.leave(format!("the channel {name}: there is no such channel here"));
            }
        }
        Ok(())
    }

    async fn channel(&mut self, name: ChannelName) -> Result<Channel> {
        let shared = self.config["channels"][name.to_string()].clone();
        let token_key = if name == ChannelName::Discord { "token" } else { "botToken" };
        let mut accounts: Vec<_> = entries(&shared["accounts"]).map(|(id, _)| id.clone()).collect();
        accounts.extend(shared.get(token_key).or(shared.get("tokenFile")).map(|_| "default".into()));
        let preferred = word(&shared["defaultAccount"]).unwrap_or("default".into());
        let id = accounts.iter().min_by_key(|id| **id != preferred).unwrap_or(&preferred);
        for other in accounts.iter().filter(|other| *other != id) {
            self.found.leave(format!("the account {other} on {name}: a channel has one account"));
        }
        let mut account = shared["accounts"][id].clone();
        fill(&mut account, shared.clone());

        let variable = |ending| self.variables.get(&format!("{}_{ending}", name.to_string().to_uppercase()));
        let (usual_token, usual_app_token) = (variable("BOT_TOKEN"), variable("APP_TOKEN"));
        let in_file = self.locate(&account["tokenFile"]).map(|file| source::read(&file)).transpose()?.flatten();
        let token = word(&in_file.into()).or(self.secret(&account[token_key]).await?).or(usual_token);
        let app_token = self.secret(&account["appToken"]).await?.or(usual_app_token);

        let mut people = words(&self.config["commands"]["ownerAllowFrom"]);
        people.retain(|person| person.starts_with(&format!("{name}:")));
        if people.is_empty() {
            people = [words(&account["allowFrom"]), words(&account["dm"]["allowFrom"])].concat();
            let sql = "SELECT json_array(channel_key, account_id, entry) FROM channel_pairing_allow_entries";
            let paired = self.state.rows(sql).await?;
            let here = paired.iter().filter(|row| row[0] == name.to_string() && row[1] == *id);
            people.extend(here.filter_map(|row| word(&row[2])));
            for file in [format!("{name}-{id}-allowFrom.json"), format!("{name}-allowFrom.json")] {
                people.extend(words(&source::json(&self.root.join("credentials").join(file))?["allowFrom"]));
            }
        }
        let token = token.filter(|_| account["enabled"] != false);
        Ok(Channel { name, token, app_token, api_url: word(&account["apiRoot"]), people })
    }

    fn files(&mut self) -> Result<()> {
        let workspace = self.workspace();
        for name in ["AGENTS.md", "SOUL.md", "USER.md", "MEMORY.md"] {
            self.found.text(name, &workspace.join(name))?;
        }
        self.found.text("SOUL.md", &workspace.join("IDENTITY.md"))?;
        for path in source::list(&workspace.join("memory")) {
            if let Some(name) = path.file_name().and_then(|name| name.to_str()).filter(|name| name.ends_with(".md")) {
                self.found.text(&format!("drafts/{name}"), &path)?;
            }
        }
        let workshop = self.root.join("agents").join(&self.agent.0).join("agent/workshop-skills");
        let mut folders = vec![workspace.join("skills"), workspace.join(".agents/skills")];
        folders.extend(self.root.parent().map(|user| user.join(".agents/skills")));
        folders.extend([self.root.join("skills"), workshop]);
        let extra = self.config["skills"]["load"]["extraDirs"].as_array().into_iter().flatten();
        folders.extend(extra.filter_map(|folder| self.locate(folder)));
        folders.iter().for_each(|folder| self.found.skills_in(folder, 2));
        Ok(())
    }

    async fn jobs(&mut self) -> Result<()> {
        let mut jobs = self.state.rows("SELECT job_json FROM cron_jobs ORDER BY sort_order").await?;
        jobs.extend(source::json(&self.root.join("cron/jobs.json"))?["jobs"].as_array().cloned().unwrap_or_default());
        let sql = "SELECT json_group_object(job_id, content) FROM cron_job_scratch";
        let checklists = self.state.rows(sql).await?.pop().unwrap_or_default();
        for written in &jobs {
            let name = word(&written["name"]).or_else(|| word(&written["id"])).unwrap_or_default();
            let is_others = word(&written["agentId"]).is_some_and(|id| id != self.agent.0);
            match job(name.clone(), written, &checklists) {
                _ if is_others => self.found.leave(format!("the schedule {name}: it is another agent's")),
                Ok(job) => self.found.jobs.push(job),
                Err(why) => self.found.leave(format!("the schedule {name}: {why}")),
            }
        }
        if let Some(prompt) = source::read(&self.workspace().join("HEARTBEAT.md"))?.and_then(checklist) {
            let every =
                word(&self.of_agent("heartbeat")["every"]).and_then(|span| humantime::parse_duration(&span).ok());
            let when = When::Every { seconds: every.map_or(1800, |span| span.as_secs()), from: Timestamp(0) };
            self.found.jobs.push(Job { name: "Heartbeat".into(), when, zone: None, prompt, channel: None, chat: None });
        }
        Ok(())
    }
}

fn with_version(url: &str) -> String {
    format!("{}/v1", url.trim_end_matches('/').trim_end_matches("/v1"))
}

/// A heartbeat's prompt. A checklist of nothing but headings and comments has none.
fn checklist(text: String) -> Option<String> {
    let has_work = text.lines().any(|line| !line.trim().is_empty() && !line.starts_with(['#', '`', '<']));
    has_work
        .then(|| format!("Go through this list, and stay quiet unless something needs the owner.\n\n{}", text.trim()))
}

fn job(name: String, job: &Value, checklists: &Value) -> Result<Job, &'static str> {
    let (schedule, payload) = (&job["schedule"], &job["payload"]);
    let prompt = match payload["kind"].as_str() {
        Some("heartbeat") => word(&checklists[job["id"].as_str().unwrap_or_default()])
            .and_then(checklist)
            .ok_or("it has no checklist")?,
        _ if !job["declarationKey"].is_null() => return Err("it is OpenClaw's own housekeeping"),
        Some("agentTurn" | "systemEvent") if job["trigger"].is_null() => {
            word(&payload["message"]).or_else(|| word(&payload["text"])).unwrap_or_default()
        }
        _ => return Err("it runs a command or a script. Ask the Bot for a schedule with a check"),
    };
    if job["delivery"]["mode"] == "webhook" {
        return Err("it reports to a webhook");
    }
    let time = |value: &Value| value.as_i64().map(Timestamp);
    let mut zone = word(&schedule["tz"]);
    let when = match schedule["kind"].as_str() {
        Some("at") => {
            zone = zone.or(Some("UTC".into()));
            time(&schedule["atMs"]).map(|at| at.utc().to_rfc3339()).or_else(|| word(&schedule["at"])).map(When::At)
        }
        Some("every") => number(&schedule["everyMs"]).map(|millis| When::Every {
            seconds: millis / 1000,
            from: time(&schedule["anchorMs"]).or(time(&job["createdAtMs"])).unwrap_or_default(),
        }),
        Some("cron") => word(&schedule["expr"]).map(|expression| {
            // A sixth field, the first, counts seconds.
            match expression.split_whitespace().collect::<Vec<_>>()[..] {
                [second, ref rest @ ..] if rest.len() == 5 && second.parse::<u8>().is_ok() => {
                    When::Cron(rest.join(" "))
                }
                _ => When::Cron(expression.clone()),
            }
        }),
        _ => None,
    };
    let channel = word(&job["delivery"]["channel"]).filter(|channel| channel != "last");
    let when = when.ok_or("it waits for an event, not a time. Use a webhook")?;
    Ok(Job { name, when, zone, prompt, channel, chat: word(&job["delivery"]["to"]) })
}

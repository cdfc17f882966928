//! A Hermes home.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use nightjar_store::{ChannelName, Timestamp};
use serde_json::Value;

use super::{
    found::{CHANNELS, Channel, Found, Job, Model, When, key_variable},
    source::{self, Variables, entries, number, word, words},
};

pub(super) fn read(root: &Path) -> Result<Found> {
    let path = root.join("config.yaml");
    let yaml = source::read(&path)?
        .with_context(|| format!("{} is not a Hermes home: it has no config.yaml", root.display()))?;
    // With the parser's own budget, ten lines of aliases take hundreds of megabytes.
    let budget = serde_saphyr::budget! { max_nodes: 50_000, max_total_scalar_bytes: source::LARGEST_TEXT };
    let options = serde_saphyr::options! { budget: budget };
    // The parser's own message quotes the lines around the mistake, which may hold a key.
    let mut config: Value = serde_saphyr::from_str_with_options(&yaml, options).map_err(|error| {
        let line = error.location().map_or(1, |at| at.line());
        anyhow!("{} is not valid YAML, at line {line}, or is too large or deep there", path.display())
    })?;
    let mut variables = Variables::read(&root.join(".env"))?;
    // `hermes config set` puts the names that it does not know here, and Hermes reads them as variables.
    variables.fill_from(&config);
    variables.expand(&mut config)?;

    let mut found = Found::default();
    found.set(&["timezone"], variables.get("HERMES_TIMEZONE").or_else(|| word(&config["timezone"])).into());
    model(&mut found, &config, &variables);
    for name in CHANNELS {
        found.channel(channel(root, name, &config, &variables)?);
    }
    for (name, _) in entries(&config["platforms"]).filter(|(_, platform)| platform["enabled"] == true) {
        if CHANNELS.iter().all(|known| known.to_string() != *name) {
            found.leave(format!("the channel {name}: there is no such channel here"));
        }
    }
    found.servers(&config["mcp_servers"]);

    found.text("SOUL.md", &root.join("SOUL.md"))?;
    for name in ["MEMORY.md", "USER.md"] {
        found.text(name, &root.join("memories").join(name))?;
    }
    found.texts.iter_mut().for_each(|(_, text)| *text = text.replace("\n§\n", "\n\n"));
    skills(&mut found, root, &config)?;
    let jobs = source::json(&root.join("cron/jobs.json"))?;
    for written in jobs["jobs"].as_array().or(jobs.as_array()).into_iter().flatten() {
        let name = word(&written["name"]).or_else(|| word(&written["id"])).unwrap_or_default();
        match job(name.clone(), written) {
            Ok(job) => found.jobs.push(job),
            Err(why) => found.leave(format!("the schedule {name}: {why}")),
        }
    }

    if root.join("state.db").exists() {
        found.leave("past conversations");
    }
    for profile in source::list(&root.join("profiles")) {
        found.leave(format!("the profile {}: import that folder into a home of its own", profile.display()));
    }
    Ok(found)
}

fn model(found: &mut Found, config: &Value, variables: &Variables) {
    let written = &config["model"];
    let Some(name) = [written, &written["default"], &written["model"]].into_iter().find_map(word) else { return };
    let mut base_url = word(&written["base_url"]);
    let provider = word(&written["provider"]).filter(|provider| provider != "auto").map(|name| name.to_lowercase());
    let is_custom = base_url.as_ref().is_some_and(|url| !url.starts_with("https://openrouter.ai/"));
    let provider = provider.unwrap_or(if is_custom { "custom" } else { "openrouter" }.into());
    let mut key = word(&written["api_key"]).or_else(|| variables.get(&key_variable(&provider)));
    let is_named = |custom: &&Value| {
        word(&custom["name"]).is_some_and(|name| provider.trim_start_matches("custom:") == name.to_lowercase())
    };
    if let Some(custom) = config["custom_providers"].as_array().into_iter().flatten().find(is_named) {
        base_url = base_url.or_else(|| word(&custom["base_url"]));
        key = key.or_else(|| word(&custom["api_key"])).or_else(|| variables.get(&word(&custom["key_env"])?));
    }
    let name = if provider == "anthropic" { name.trim_start_matches("anthropic/").into() } else { name };
    found.model(Model { provider, name, base_url, key, window: number(&written["context_length"]) });
    if config["fallback_providers"].as_array().is_some_and(|list| !list.is_empty()) {
        found.leave("the fallback models: add them under [models.NAME], and name them in `fallback`");
    }
}

fn channel(root: &Path, name: ChannelName, config: &Value, variables: &Variables) -> Result<Channel> {
    let platform = &config["platforms"][name.to_string()];
    let variable = |ending| variables.get(&format!("{}_{ending}", name.to_string().to_uppercase()));
    let mut people = words(&variable("ALLOWED_USERS").or_else(|| variables.get("GATEWAY_ALLOWED_USERS")).into());
    for folder in ["platforms/pairing", "pairing"] {
        let paired = source::json(&root.join(folder).join(format!("{name}-approved.json")))?;
        people.extend(entries(&paired).map(|(person, _)| person.clone()));
    }
    let token = variable("BOT_TOKEN").or_else(|| word(&platform["token"])).filter(|_| platform["enabled"] != false);
    let api_url = word(&platform["extra"]["base_url"]).map(|url| url.trim_end_matches("/bot").into());
    Ok(Channel { name, token, app_token: variable("APP_TOKEN"), api_url, people })
}

fn skills(found: &mut Found, root: &Path, config: &Value) -> Result<()> {
    found.skills_in(&root.join("skills"), 3);
    let manifest = source::read(&root.join("skills/.bundled_manifest"))?.unwrap_or_default();
    let stock: Vec<_> = manifest.lines().filter_map(|line| line.trim().split(':').next()).collect();
    let before = found.skills.len();
    found.skills.retain(|skill| !stock.iter().any(|name| !name.is_empty() && skill.ends_with(name)));
    if before > found.skills.len() {
        found.leave(format!("the skills that came with Hermes ({})", before - found.skills.len()));
    }
    for folder in words(&config["skills"]["external_dirs"]) {
        found.skills_in(&source::locate(root, ".hermes", &folder), 3);
    }
    Ok(())
}

fn job(name: String, job: &Value) -> Result<Job, &'static str> {
    let schedule = &job["schedule"];
    if word(&job["script"]).is_some() || job["no_agent"] == true {
        return Err("it runs a script. Ask the Bot for a schedule with a check");
    }
    if !words(&job["context_from"]).is_empty() {
        return Err("it reads the output of another job");
    }
    if job["state"] == "completed" {
        return Err("it has finished");
    }
    if schedule["kind"] != "once" && !job["repeat"]["times"].is_null() {
        return Err("it ends after a number of runs, which a schedule here cannot");
    }
    let from = serde_json::from_value(job["next_run_at"].clone()).unwrap_or(Timestamp(0));
    let when = match schedule["kind"].as_str() {
        Some("once") => word(&schedule["run_at"]).map(When::At),
        Some("interval") => {
            number(&schedule["minutes"]).map(|minutes| When::Every { seconds: minutes.saturating_mul(60), from })
        }
        Some("cron") => word(&schedule["expr"]).map(When::Cron),
        _ => None,
    };
    let mut prompt = word(&job["prompt"]).unwrap_or_default();
    for skill in words(&job["skills"]) {
        prompt += &format!("\nUse the skill {skill}.");
    }
    let target = words(&job["deliver"]).into_iter().next().unwrap_or_default();
    let (channel, chat) = match target.split(':').collect::<Vec<_>>()[..] {
        ["origin"] => (word(&job["origin"]["platform"]), word(&job["origin"]["chat_id"])),
        ["local"] => (Some(ChannelName::App.to_string()), None),
        ["all" | ""] | [] => (None, None),
        [channel, ref rest @ ..] => (Some(channel.into()), rest.first().map(|chat| chat.to_string())),
    };
    Ok(Job { name, when: when.ok_or("its timing is of an unknown kind")?, zone: None, prompt, channel, chat })
}

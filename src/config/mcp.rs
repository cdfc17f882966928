//! An MCP server as READMEs and other programs write it, turned into an `[mcp.NAME]` section.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

pub(crate) type Definition = Map<String, Value>;

pub(crate) fn is_off(server: &Value) -> bool {
    server["disabled"] == true || server["enabled"] == false
}

/// Takes the keys that it knows out of `definition`.
pub(crate) fn translate(definition: &mut Definition) -> Result<Value> {
    let mut take = |name: &str| definition.shift_remove(name).unwrap_or_default();
    if [take("type"), take("transport")].iter().any(|kind| kind == "sse") {
        bail!("it uses the older SSE transport. Use its streamable HTTP address, which usually ends in /mcp");
    }
    take("disabled");
    take("enabled");
    let mut words = match take("command") {
        // Some give a whole command line here.
        Value::String(line) if !line.starts_with('/') => shlex::split(&line).context("`command` has an open quote")?,
        command => strings(command),
    };
    let arguments = strings(take("args"));
    ensure!(arguments.is_empty() || !words.is_empty(), "it has `args`, but no `command`");
    words.extend(arguments);
    ensure!(!words.iter().any(|word| word.contains("${")), "its command has a ${{…}}. Write the value in its place");
    let mut section = Map::from_iter((!words.is_empty()).then(|| ("command".into(), json!(words))));
    for names in [&["url", "serverUrl", "httpUrl"][..], &["cwd"], &["description"], &["preset"]] {
        let value = names.iter().find_map(|name| strings(take(name)).pop());
        section.extend(value.map(|value| (names[0].into(), value.into())));
    }
    ensure!(!section.is_empty(), "it has neither a `command` nor a `url`");
    for key in ["env", "headers"] {
        for (name, value) in take(key).as_object().into_iter().flatten() {
            section.entry(key).or_insert(json!({}))[name] = secret(name, &strings(value.clone()).concat())?;
        }
    }
    Ok(section.into())
}

fn strings(value: Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.into_iter().flat_map(strings).collect(),
        Value::String(text) => vec![text],
        other => vec![other.to_string()],
    }
}

fn secret(name: &str, value: &str) -> Result<Value> {
    let variable =
        value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).map(|name| name.trim_start_matches("env:"));
    match variable.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')) {
        Some(variable) => Ok(json!({ "env": variable })),
        None if value.contains("${") => {
            bail!("{name} has a ${{…}} that is not one whole variable. Write the value in its place")
        }
        None => Ok(value.into()),
    }
}

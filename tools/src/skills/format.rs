//! `SKILL.md`: YAML between two lines of dashes, and then instructions.

use std::collections::BTreeSet;

use nightjar_store::text::shorten;
use serde_json::{Value, json};

const LONGEST_DESCRIPTION: usize = 1024;
const MOST_VARIABLES: usize = 16;
const MOST_VALUES: usize = 10_000;
/// Aliases of aliases make gigabytes of a few lines.
const MOST_REPEATED: usize = 100;

/// Where a skill may name its variables: our own place, and those of other programs.
const VARIABLES: [&str; 4] = [
    "/metadata/env",
    "/metadata/openclaw/requires/env",
    "/metadata/clawdbot/requires/env",
    "/required_environment_variables",
];

#[derive(Debug, Default)]
pub(super) struct Head {
    pub description: String,
    pub variables: BTreeSet<String>,
    pub network: bool,
}

/// The front matter and the instructions, whose lines end in LF.
pub(super) fn parse(text: &str) -> Result<(Head, String), String> {
    let mut lines = text.trim_start().lines();
    let is_fence = |line: &str| line.trim_end() == "---";
    let opened = lines.next().is_some_and(is_fence);
    let lines: Vec<_> = lines.collect();
    let end = lines.iter().position(|line| is_fence(line)).filter(|_| opened);
    let end = end.ok_or("it must begin with a name and a description between two lines of ---")?;
    let yaml = read_yaml(&lines[..end])?;
    let Value::Object(fields) = yaml else { return Err("its front matter must be lines of `key: value`".into()) };
    let head: Value = fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();

    let description = head["description"].as_str().map(str::trim).filter(|text| !text.is_empty());
    let description = shorten(description.ok_or("its front matter has no `description`")?, LONGEST_DESCRIPTION);
    let variables: BTreeSet<_> = VARIABLES.iter().filter_map(|place| head.pointer(place)).flat_map(names).collect();
    let is_name = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if variables.len() > MOST_VARIABLES || !variables.iter().all(is_name) {
        return Err(format!("it may declare {MOST_VARIABLES} variables, named with letters, digits and _"));
    }
    let declared = &head["metadata"]["network"];
    let network = match declared.as_str().map_or_else(|| declared.to_string(), str::to_lowercase).as_str() {
        "true" | "yes" => true,
        "false" | "no" => false,
        // A key is of use only with the service that it opens.
        "null" => !variables.is_empty(),
        _ => return Err("`network` under `metadata` must be true or false".into()),
    };
    Ok((Head { description, variables, network }, lines[end + 1..].join("\n").trim().into()))
}

fn read_yaml(lines: &[&str]) -> Result<Value, String> {
    let read = |lines: Vec<String>| {
        let mut options = serde_saphyr::options! { budget: serde_saphyr::budget! { max_nodes: MOST_VALUES } };
        options.alias_limits.max_total_replayed_events = MOST_REPEATED;
        // The empty line stands for the dashes, so that an error's line number is the file's.
        serde_saphyr::from_str_with_options::<Value>(&format!("\n{}", lines.join("\n")), options)
    };
    read(lines.iter().map(ToString::to_string).collect()).or_else(|error| {
        // "description: Use when: …" is not YAML, but other programs take it and so many skills have it.
        let quote = |line: &&str| match line.split_once(':') {
            Some((key, value)) if key.eq_ignore_ascii_case("description") => format!("{key}: {}", json!(value.trim())),
            _ => line.to_string(),
        };
        let why = || format!("its front matter is not YAML: {}", error.to_string().lines().next().unwrap_or_default());
        read(lines.iter().map(quote).collect()).map_err(|_| why())
    })
}

fn names(declared: &Value) -> Vec<String> {
    match declared {
        Value::String(text) => text.split([' ', ',']).filter(|name| !name.is_empty()).map(Into::into).collect(),
        Value::Array(items) => items.iter().flat_map(names).collect(),
        Value::Object(fields) => fields.get("name").map(names).unwrap_or_default(),
        _ => Vec::new(),
    }
}

pub(super) fn write(name: &str, description: &str, instructions: &str) -> String {
    // A JSON string is a YAML string.
    format!("---\nname: {name}\ndescription: {}\n---\n\n{}\n", json!(description.trim()), instructions.trim())
}

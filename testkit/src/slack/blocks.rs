//! A message's content, by Slack's Block Kit reference.

use std::collections::HashSet;

use serde_json::Value;

use crate::chat::{Shown, list, text};

const INVALID: &str = "invalid_blocks";

/// How a message that is posted or updated with these parameters is shown, or Slack's code for refusing it.
pub(super) fn read(parameters: &Value, longest_text: usize) -> Result<Shown, &'static str> {
    let (fallback, blocks) = (text(&parameters["text"]), list(&parameters["blocks"]));
    if fallback.chars().count() > longest_text {
        return Err("msg_too_long");
    }
    // Slack would take it, and ring everybody's phone.
    assert!(!fallback.contains("<!") && !fallback.contains("<@"), "a live mention in {fallback:?}");
    let mut shown = Shown { parameters: parameters.clone(), ..Shown::default() };
    for block in blocks {
        match text(&block["type"]) {
            "rich_text" => shown.text += &visible(block)?,
            "actions" => shown.buttons.extend(buttons(list(&block["elements"]))?),
            _ => return Err(INVALID),
        }
    }
    match blocks.len() {
        0 if fallback.is_empty() => Err("no_text"),
        0 => Ok(Shown { text: html_escape::decode_html_entities(fallback).into(), ..shown }),
        1..=50 => Ok(shown),
        _ => Err(INVALID),
    }
}

/// The text that a reader sees of a `rich_text` block, or why it is refused.
pub fn visible(block: &Value) -> Result<String, &'static str> {
    let mut lines = Vec::new();
    for container in list(&block["elements"]) {
        let kinds = ["rich_text_section", "rich_text_quote", "rich_text_preformatted"];
        if !kinds.contains(&text(&container["type"])) || list(&container["elements"]).is_empty() {
            return Err(INVALID);
        }
        lines.push(list(&container["elements"]).iter().map(element).collect::<Result<String, _>>()?);
    }
    if lines.is_empty() { Err(INVALID) } else { Ok(lines.join("\n")) }
}

fn element(element: &Value) -> Result<&str, &'static str> {
    let mut styles = element["style"].as_object().into_iter().flatten();
    let is_styled_well =
        styles.all(|(name, set)| ["bold", "italic", "strike", "code"].contains(&&**name) && set.is_boolean());
    match (text(&element["type"]), text(&element["text"])) {
        _ if !is_styled_well => Err(INVALID),
        ("text", "") => Err(INVALID),
        ("text", words) => Ok(words),
        ("link", _) if text(&element["url"]).is_empty() => Err(INVALID),
        ("link", "") => Ok(text(&element["url"])),
        ("link", label) => Ok(label),
        (kind @ ("broadcast" | "user" | "usergroup"), _) => panic!("a live mention of a {kind}"),
        _ => Err(INVALID),
    }
}

fn buttons(elements: &[Value]) -> Result<Vec<(String, String)>, &'static str> {
    let mut ids = HashSet::new();
    let button = |button: &Value| {
        let (label, value) = (text(&button["text"]["text"]), text(&button["value"]));
        let is_plain = button["type"] == "button" && button["text"]["type"] == "plain_text";
        let fits = (1..=75).contains(&label.chars().count()) && value.len() <= 2000 && elements.len() <= 25;
        let is_distinct = ids.insert(button["action_id"].to_string());
        (is_plain && fits && is_distinct).then(|| (label.into(), value.into())).ok_or(INVALID)
    };
    elements.iter().map(button).collect()
}

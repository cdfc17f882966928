//! Telegram's HTML, by the "Formatting options" section of the Bot API's page.

const TAGS: [&str; 16] = [
    "b",
    "strong",
    "i",
    "em",
    "u",
    "ins",
    "s",
    "strike",
    "del",
    "span",
    "tg-spoiler",
    "a",
    "tg-emoji",
    "code",
    "pre",
    "blockquote",
];

/// The text that a reader sees, or why the markup is refused.
pub fn visible(markup: &str) -> Result<String, String> {
    let (mut text, mut open, mut rest) = (String::new(), Vec::new(), markup);
    while let Some((before, after)) = rest.split_once('<') {
        text += &html_escape::decode_html_entities(before);
        let (tag, after) = after.split_once('>').ok_or("Unclosed start tag")?;
        rest = after;
        if let Some(name) = tag.strip_prefix('/') {
            if open.pop() != Some(name) {
                return Err(format!("Unmatched end tag \"{name}\""));
            }
            continue;
        }
        let name = tag.split(' ').next().unwrap_or_default();
        let inside_code =
            matches!((open.last(), name), (Some(&"code"), _)) || (open.contains(&"pre") && name != "code");
        if !TAGS.contains(&name) || inside_code || (name == "blockquote" && open.contains(&name)) {
            return Err(format!("Unsupported start tag \"{name}\""));
        }
        open.push(name);
    }
    match open.pop() {
        Some(name) => Err(format!("Can't find end tag corresponding to start tag \"{name}\"")),
        None => Ok(text + &html_escape::decode_html_entities(rest)),
    }
}

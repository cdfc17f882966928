//! Telegram's MarkdownV2, by the "Formatting options" section of the Bot API's page. A block of code keeps the name of
//! its language, and expandable quotations and custom emoji are refused.

const RESERVED: &str = "_*[]()~`>#+-=|{}.!";
/// What begins an entity and what ends it. A mark comes before a shorter one that it begins with.
const ENTITIES: [(&str, &str); 8] =
    [("```", "```"), ("`", "`"), ("__", "__"), ("_", "_"), ("||", "||"), ("*", "*"), ("~", "~"), ("[", "]")];

/// The text that a reader sees, or why the markup is refused.
pub fn visible(markup: &str) -> Result<String, String> {
    let (mut text, mut ends, mut rest) = (String::new(), Vec::<&str>::new(), markup);
    while let Some(character) = rest.chars().next() {
        let (end, after) = (ends.last().copied().unwrap_or_default(), &rest[character.len_utf8()..]);
        let (in_address, in_code) = (end == ")", end.starts_with('`'));
        let mut show = |character| text.extend((!in_address).then_some(character));
        rest = if character == '\\' && after.starts_with(|next: char| next.is_ascii()) {
            show(after.as_bytes()[0].into());
            &after[1..]
        } else if let Some(after) = rest.strip_prefix(end).filter(|_| !end.is_empty()) {
            ends.pop();
            let address = after.strip_prefix('(').filter(|_| end == "]");
            ends.extend(address.map(|_| ")"));
            address.unwrap_or(after)
        } else if in_address || in_code || !RESERVED.contains(character) {
            show(character);
            after
        } else if let Some((begin, end)) = ENTITIES.iter().find(|(begin, _)| rest.starts_with(begin)) {
            ends.push(end);
            &rest[begin.len()..]
        } else if character == '>' && (text.is_empty() || text.ends_with('\n')) {
            after
        } else {
            return Err(format!("Character '{character}' is reserved and must be escaped with the preceding '\\'"));
        };
    }
    if ends.is_empty() { Ok(text) } else { Err("Can't find end of the entity".into()) }
}

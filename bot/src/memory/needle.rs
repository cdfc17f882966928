//! A text to forget, and how it is cut out of a stored value without breaking what the Host parses.

use serde_json::Value;

/// A shorter text could be part of an id or a state by chance, so it is removed only where people's words stand.
const UNMISTAKABLE: usize = 20;
/// Columns and keys whose values are people's words even when they are a single word.
const WORDS: [&str; 22] = [
    "text",
    "plain",
    "title",
    "brief",
    "prompt",
    "name",
    "label",
    "value",
    "reason",
    "show",
    "prose",
    "just_now",
    "destination",
    "summary",
    "old_text",
    "new_text",
    "key",
    "arguments",
    "input",
    "thinking",
    "reasoning_content",
    "permission",
];
/// Those whose values the Host parses or sends back as they are.
pub(super) const NEVER: [&str; 6] = ["tools", "route", "cron", "by", "signature", "encrypted_content"];

/// In lower case.
pub(super) struct Needle(String);

impl Needle {
    pub fn new(text: &str) -> Self {
        Self(text.to_ascii_lowercase())
    }

    /// The longest part of it that no escaping can have changed.
    pub fn plain(&self) -> &str {
        self.0.split(|c: char| !c.is_ascii_alphanumeric()).max_by_key(|run| run.len()).unwrap_or_default()
    }

    /// Each of these returns whether it found any.
    pub fn remove_from_column(&self, text: &mut String, column: &str, mark: &str) -> bool {
        self.remove_from_field(text, column, false, mark)
    }

    /// A field may itself be JSON, where the text is escaped and must not be taken for part of the structure.
    fn remove_from_field(&self, text: &mut String, name: &str, in_arguments: bool, mark: &str) -> bool {
        let is_words = in_arguments || WORDS.contains(&name);
        let is_arguments = in_arguments || name == "arguments";
        match serde_json::from_str::<Value>(text).ok().filter(|_| text.starts_with(['{', '[', '"'])) {
            Some(mut json) => {
                let found = self.remove_from_json(&mut json, name, is_arguments || is_words, mark);
                if found {
                    *text = json.to_string();
                }
                // What a person typed need only look like JSON.
                found | (is_words && !is_arguments && self.remove(text, mark))
            }
            None => {
                (is_words || self.0.len() >= UNMISTAKABLE || text.contains(char::is_whitespace))
                    && self.remove(text, mark)
            }
        }
    }

    fn remove_from_json(&self, json: &mut Value, name: &str, in_arguments: bool, mark: &str) -> bool {
        match json {
            Value::String(text) => self.remove_from_field(text, name, in_arguments, mark),
            Value::Number(number) if in_arguments && number.to_string().contains(&self.0) => {
                *json = mark.into();
                true
            }
            Value::Array(values) => {
                values.iter_mut().fold(false, |found, v| self.remove_from_json(v, name, in_arguments, mark) | found)
            }
            Value::Object(fields) => {
                let (is_call, mut found) = (fields.contains_key("arguments"), false);
                let is_kept = |name: &str| NEVER.contains(&name) || is_call && name == "name";
                for (name, value) in fields.iter_mut().filter(|(name, _)| in_arguments || !is_kept(name)) {
                    found |=
                        self.remove_from_json(value, name, in_arguments || name == "input" && value.is_object(), mark);
                }
                // A platform's markup escapes the text in its own way, and the plain form can be sent instead.
                if let Some(markup) = fields.get_mut("markup").filter(|_| found) {
                    markup.take();
                }
                found
            }
            _ => false,
        }
    }

    pub fn remove(&self, text: &mut String, mark: &str) -> bool {
        let places: Vec<_> = text.to_ascii_lowercase().match_indices(&self.0).map(|(at, _)| at).collect();
        places.iter().rev().for_each(|at| text.replace_range(*at..at + self.0.len(), mark));
        !places.is_empty()
    }
}

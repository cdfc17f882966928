//! The one way in which Nightjar writes `config.toml`. It changes only the keys that it is given.

use std::{fs::File, io};

use nightjar_store::Home;
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::{Config, ConfigError, Mistake};

/// The file as its owner wrote it, comments included. A path is a list of keys: `["channels", "slack", "owner"]`.
pub struct Draft {
    document: DocumentMut,
    crlf: bool,
}

/// The configuration that `change` would give. Nothing is written.
pub fn preview(home: &Home, change: impl FnOnce(&mut Draft)) -> Result<Config, ConfigError> {
    let mut draft = Draft::read(home)?;
    change(&mut draft);
    Config::parse(&draft.text())
}

/// Replaces the file if the result of `change` is valid. A running Host notices by itself.
pub fn save(home: &Home, change: impl FnOnce(&mut Draft)) -> Result<Config, ConfigError> {
    home.create().map_err(|error| ConfigError::Unwritable(io::Error::other(error)))?;
    // Held until the file is replaced, so that neither of two edits at once is lost.
    let folder = File::open(home.path()).map_err(ConfigError::Unwritable)?;
    folder.lock().map_err(ConfigError::Unwritable)?;
    let saved = Draft::read(home).and_then(|mut draft| {
        change(&mut draft);
        // What could not be read back is not written.
        let text = crate::input::text(draft.text().as_bytes(), super::LARGEST).map_err(ConfigError::Unwritable)?;
        let config = Config::parse(&text)?;
        nightjar_store::text::replace(&home.config(), &text).map_err(ConfigError::Unwritable)?;
        Ok(config)
    });
    let _ = folder.unlock();
    saved
}

impl Draft {
    pub fn read(home: &Home) -> Result<Self, ConfigError> {
        let source = super::source(home)?.unwrap_or_default();
        let document = source.parse().map_err(|error: toml_edit::TomlError| {
            ConfigError::Mistake(Mistake::new(&source, error.span(), error.message(), None))
        })?;
        Ok(Self { document, crlf: source.contains("\r\n") })
    }

    pub fn get(&self, path: &[&str]) -> Option<&Item> {
        path.iter().try_fold(self.document.as_item(), |item, key| item.get(key))
    }

    /// The names in every `{ env = "NAME" }`.
    pub fn variables(&self) -> Vec<String> {
        fn within(item: &Item) -> Vec<String> {
            let entries = item.as_table_like().into_iter().flat_map(|table| table.iter());
            let names = entries.flat_map(|(key, item)| match item.as_str() {
                Some(name) if key == "env" => vec![name.into()],
                _ => within(item),
            });
            names.collect()
        }
        within(self.document.as_item())
    }

    /// Makes the sections that are missing. A key that exists keeps its place and its comments.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let Some((key, sections)) = path.split_last() else { return };
        let (section, mut value) = (self.section(sections), value.into());
        let Some(section) = section else { return };
        match section.get_mut(key) {
            Some(Item::Value(old)) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            _ => drop(section.insert(key, Item::Value(value))),
        }
    }

    /// An object becomes a section, and a null in it is left out.
    pub fn set_json(&mut self, path: &[&str], json: &serde_json::Value) {
        let entries = match json.as_object() {
            Some(fields) => fields.iter().map(|(key, field)| ([path, &[key.as_str()]].concat(), field)).collect(),
            None => vec![(path.to_vec(), json)],
        };
        for (path, json) in entries {
            if let Some(value) =
                toml::Value::try_from(json).ok().and_then(|value| value.to_string().parse::<Value>().ok())
            {
                self.set(&path, value);
            }
        }
    }

    /// Removes a key or a whole section, and says whether it was there.
    pub fn remove(&mut self, path: &[&str]) -> bool {
        let Some((key, sections)) = path.split_last().filter(|_| self.get(path).is_some()) else { return false };
        self.section(sections).and_then(|section| section.remove(key)).is_some()
    }

    /// `None` if a value stands where a section should, which no valid file has.
    fn section(&mut self, path: &[&str]) -> Option<&mut dyn TableLike> {
        let mut item = self.document.as_item_mut();
        for key in path {
            let mut table = Table::new();
            table.set_implicit(true);
            let new = if item.is_inline_table() { Item::Value(table.into_inline_table().into()) } else { table.into() };
            item = item.as_table_like_mut()?.entry(key).or_insert(new);
        }
        item.as_table_like_mut()
    }

    fn text(&self) -> String {
        let text = self.document.to_string();
        if self.crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
    }
}

//! Reading another program's home, which is never changed.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nightjar_store::{Conn, snapshot};
use serde_json::Value;
use tempfile::TempDir;

use crate::input;

pub(super) const LARGEST_TEXT: usize = 4 << 20;

/// `None` if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<String>> {
    let text = path.is_file().then(|| input::file(path, LARGEST_TEXT)).transpose();
    Ok(text.with_context(|| path.display().to_string())?.map(|text| text.replace("\r\n", "\n").replace('\r', "\n")))
}

/// JSON or JSON5, or null if there is no such file.
pub(super) fn json(path: &Path) -> Result<Value> {
    let Some(text) = read(path)? else { return Ok(Value::Null) };
    input::json5(&text).with_context(|| path.display().to_string())
}

/// A string that is not blank, or a number as it is written.
pub(super) fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Also one that is written as `120.0` or `"120"`.
pub(super) fn number(value: &Value) -> Option<u64> {
    word(value)?.trim_end_matches(".0").parse().ok()
}

/// The words of a list, or of one string that holds them with commas between.
pub(super) fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().filter_map(word).collect(),
        one => word(one).unwrap_or_default().split(',').filter_map(|part| word(&part.into())).collect(),
    }
}

pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The paths in a folder, in order.
pub(super) fn list(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// A path from the other program's settings. A home that was copied here still names its old place, `…/usual/…`.
pub(super) fn locate(root: &Path, usual: &str, written: &str) -> PathBuf {
    let written = written.replace('\\', "/");
    let moved = written.split_once(&format!("/{usual}/")).map(|(_, inner)| root.join(inner));
    let own = || written.strip_prefix("~/").zip(std::env::home_dir()).map(|(inner, user)| user.join(inner));
    moved.filter(|path| path.exists()).or_else(own).unwrap_or_else(|| root.join(&written))
}

/// A `.env` file, before this process's own variables.
#[derive(Default)]
pub(super) struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn read(path: &Path) -> Result<Self> {
        let assignment = |line: &str| {
            let line = line.trim();
            let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
            let value = value.trim();
            let quoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.split_once(*quote));
            let value = quoted.map_or_else(
                || value.split([' ', '\t']).take_while(|word| !word.starts_with('#')).collect::<Vec<_>>().join(" "),
                |(inner, _)| inner.into(),
            );
            (!name.starts_with('#')).then(|| (name.trim().to_owned(), value))
        };
        Ok(Self(read(path)?.unwrap_or_default().lines().filter_map(assignment).collect()))
    }

    /// Takes the names that the file does not have from an object.
    pub fn fill_from(&mut self, object: &Value) {
        for (name, value) in entries(object).filter(|(name, _)| name.to_uppercase() == **name) {
            let value = Some(words(value).join(",")).filter(|_| value.is_array()).or_else(|| word(value));
            self.0.entry(name.clone()).or_insert(value.unwrap_or_default());
        }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned().or_else(|| std::env::var(name).ok()).and_then(|value| word(&value.into()))
    }

    /// Replaces each `${NAME}` that has a value, at any depth.
    pub fn expand(&self, value: &mut Value) -> Result<()> {
        let (mut left, mut added) = (vec![value], 0);
        while let Some(value) = left.pop() {
            match value {
                Value::Array(items) => left.extend(items),
                Value::Object(fields) => left.extend(fields.values_mut()),
                Value::String(text) => {
                    let mut pieces = text.split("${");
                    let mut whole = pieces.next().unwrap_or_default().to_owned();
                    for piece in pieces {
                        let filled = piece.split_once('}').and_then(|(name, rest)| Some(self.get(name)? + rest));
                        added += filled.as_ref().map_or(0, String::len);
                        ensure!(
                            added <= LARGEST_TEXT,
                            "the settings' variables expand to more than {LARGEST_TEXT} bytes"
                        );
                        whole += &filled.unwrap_or_else(|| format!("${{{piece}"));
                    }
                    *text = whole;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A copy, because even a reader leaves files beside a database.
pub(super) struct Database(Option<(Conn, TempDir)>);

impl Database {
    pub async fn open(path: &Path) -> Result<Self> {
        if !path.is_file() {
            return Ok(Self(None));
        }
        let scratch = tempfile::tempdir()?;
        let (copy, log) = (scratch.path().join("copy"), PathBuf::from(format!("{}-wal", path.display())));
        fs::copy(path, &copy).with_context(|| path.display().to_string())?;
        if log.is_file() {
            fs::copy(log, scratch.path().join("copy-wal"))?;
        }
        Ok(Self(Some((snapshot::inspect(&copy).await?, scratch))))
    }

    /// The rows of a query whose one column is JSON. A table that this version lacks has none.
    pub async fn rows(&mut self, sql: &'static str) -> Result<Vec<Value>> {
        let Some((conn, _)) = &mut self.0 else { return Ok(Vec::new()) };
        match sqlx::query_scalar::<_, String>(sql).fetch_all(conn).await {
            Err(error) if error.to_string().contains("no such table") => Ok(Vec::new()),
            rows => rows?.iter().map(|row| Ok(serde_json::from_str(row)?)).collect(),
        }
    }
}

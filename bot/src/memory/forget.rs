//! Removing a piece of text from everything that the Host keeps.
//!
//! It goes through every table that the database has, so that a new one cannot be overlooked.

use nightjar_store::{EntryId, Error, Result, Tx, history};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{QueryBuilder, Sqlite, types::Json};
use utoipa::ToSchema;

use super::{Memory, MemoryError};

const GONE: &str = "[forgotten]";
/// In bytes. Less would be found in nearly everything.
const SHORTEST: usize = 4;
const LONGEST: usize = 16 << 10;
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
const NEVER: [&str; 6] = ["tools", "route", "cron", "by", "signature", "encrypted_content"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Forgotten {
    pub records: usize,
    pub files: usize,
}

impl Memory {
    /// Letter case does not matter, for the letters A to Z.
    pub async fn forget(&self, text: &str) -> Result<Forgotten, MemoryError> {
        let needle = Needle(text.trim().to_ascii_lowercase());
        if !(SHORTEST..=LONGEST).contains(&needle.0.len()) {
            return Err(MemoryError::Refused(format!("the text to forget must have {SHORTEST} to {LONGEST} bytes")));
        }
        let (_writing, mut forgotten) = (self.writing.lock().await, Forgotten::default());
        for file in self.files() {
            let mut text = self.read(&file)?;
            if needle.remove(&mut text, GONE) {
                self.replace(&file, text).await?;
                forgotten.files += 1;
            }
        }
        let mut tx = self.db.write().await?;
        forgotten.records = needle.remove_everywhere(&mut tx).await?;
        tx.commit().await?;
        // Even if nothing was found: this may be a second try, after a crash on this line.
        if !self.db.purge().await? {
            return Err(MemoryError::Refused(
                "it is forgotten, but a reader kept the old pages on disk. Run this again".into(),
            ));
        }
        Ok(forgotten)
    }
}

/// In lower case.
struct Needle(String);

impl Needle {
    async fn remove_everywhere(&self, tx: &mut Tx) -> Result<usize> {
        let sql = "SELECT t.name, c.name FROM pragma_table_list t, pragma_table_info(t.name) c
                   WHERE t.schema = 'main' AND t.type = 'table' AND t.strict AND NOT t.wr AND c.type = 'TEXT'";
        let (columns, mut count): (Vec<(String, String)>, _) = (sqlx::query_as(sql).fetch_all(tx.conn()).await?, 0);
        for (table, column) in columns.iter().filter(|(_, column)| !NEVER.contains(&column.as_str())) {
            let rows = self.remove_from_column(tx, table, column).await?;
            count += rows.len();
            match (table.as_str(), column.as_str()) {
                _ if rows.is_empty() => {}
                ("entries", _) => history::reindex(tx, &Vec::from_iter(rows.into_iter().map(EntryId))).await?,
                // A part may hold half of the text, or the text as Markdown left it.
                ("messages", "text") => {
                    let sql = "UPDATE deliveries SET part = json_object('text', json_object('plain', ?))
                               WHERE message_id IN (SELECT value FROM json_each(?)) AND state = 'delivered' AND part -> 'text' IS NOT NULL";
                    sqlx::query(sql).bind(GONE).bind(Json(rows)).execute(tx.conn()).await?;
                }
                _ => {}
            }
        }
        if count > 0 {
            nightjar_agent::history_changed(tx).await?;
        }
        Ok(count)
    }

    async fn remove_from_column(&self, tx: &mut Tx, table: &str, column: &str) -> Result<Vec<i64>, Error> {
        // The one part of it that no escaping can have changed.
        let plain = self.0.split(|c: char| !c.is_ascii_alphanumeric()).max_by_key(|run| run.len()).unwrap_or_default();
        // An approved call runs only if it proposes what was shown. With another mark there, it never will.
        let mark = if column == "proposal" { "[removed]" } else { GONE };
        let (mut changed, mut last) = (Vec::new(), i64::MIN);
        loop {
            let mut select =
                QueryBuilder::<Sqlite>::new(format!(r#"SELECT rowid, "{column}" FROM "{table}" WHERE rowid > "#));
            select.push_bind(last).push(format!(r#" AND instr(lower("{column}"), "#)).push_bind(plain);
            let rows: Vec<(i64, String)> =
                select.push(") ORDER BY rowid LIMIT 500").build_query_as().fetch_all(tx.conn()).await?;
            let Some((newest, _)) = rows.last() else { return Ok(changed) };
            last = *newest;
            for (row, mut text) in rows {
                if self.remove_from_field(&mut text, column, false, mark) {
                    let mut update =
                        QueryBuilder::<Sqlite>::new(format!(r#"UPDATE OR IGNORE "{table}" SET "{column}" = "#));
                    update.push_bind(text).push(" WHERE rowid = ").push_bind(row).build().execute(tx.conn()).await?;
                    changed.push(row);
                }
            }
        }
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

    fn remove(&self, text: &mut String, mark: &str) -> bool {
        let places: Vec<_> = text.to_ascii_lowercase().match_indices(&self.0).map(|(at, _)| at).collect();
        places.iter().rev().for_each(|at| text.replace_range(*at..at + self.0.len(), mark));
        !places.is_empty()
    }
}

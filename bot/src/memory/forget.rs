//! Removing a piece of text from everything that the Host keeps.
//!
//! It goes through every table that the database has, so that a new one cannot be overlooked.

use std::ops::RangeInclusive;

use nightjar_store::{Conn, EntryId, Result, Tx, history};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, types::Json};
use utoipa::ToSchema;

use super::{
    Memory, MemoryError,
    needle::{NEVER, Needle},
};

const GONE: &str = "[forgotten]";
/// In bytes. Less would be found in nearly everything.
const SHORTEST: usize = 4;
const LONGEST: usize = 16 << 10;
/// The large tables, and which of their rows may yet change. Older rows are searched without holding up a reply.
const UNSETTLED: [(&str, &str); 6] = [
    ("entries", "false"),
    ("messages", "false"),
    ("model_calls", "false"),
    ("inputs", "held_until IS NOT NULL"),
    ("deliveries", "state IN ('queued', 'sending')"),
    ("runs", "outcome IS NULL"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Forgotten {
    pub records: usize,
    pub files: usize,
}

impl Memory {
    /// Letter case does not matter, for the letters A to Z.
    pub async fn forget(&self, text: &str) -> Result<Forgotten, MemoryError> {
        if !(SHORTEST..=LONGEST).contains(&text.trim().len()) {
            return Err(MemoryError::Refused(format!("the text to forget must have {SHORTEST} to {LONGEST} bytes")));
        }
        let (needle, mut forgotten) = (Needle::new(text.trim()), Forgotten::default());
        let searches = search_settled_rows(&mut *self.db.read().await?, &needle).await?;
        let (_writing, _busy) = (self.writing.lock().await, self.db.declare_busy());
        for file in self.files() {
            let mut text = self.read(&file)?;
            if needle.remove(&mut text, GONE) {
                self.replace(&file, text).await?;
                forgotten.files += 1;
            }
        }
        let mut tx = self.db.write().await?;
        for search in searches {
            forgotten.records += search.finish(&mut tx, &needle).await?;
        }
        if forgotten.records > 0 {
            nightjar_agent::history_changed(&mut tx).await?;
        }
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

/// The search of one column.
struct Search {
    table: String,
    column: String,
    /// The first row that has not been looked at.
    next: i64,
    found: Vec<i64>,
}

async fn search_settled_rows(conn: &mut Conn, needle: &Needle) -> Result<Vec<Search>> {
    let sql = "SELECT t.name, c.name FROM pragma_table_list t, pragma_table_info(t.name) c
               WHERE t.schema = 'main' AND t.type = 'table' AND t.strict AND NOT t.wr AND c.type = 'TEXT'";
    let (columns, mut searches): (Vec<(String, String)>, _) =
        (sqlx::query_as(sql).fetch_all(&mut *conn).await?, Vec::new());
    for (table, column) in columns.into_iter().filter(|(_, column)| !NEVER.contains(&column.as_str())) {
        let mut search = Search { table, column, next: i64::MIN, found: Vec::new() };
        if let Some((table, unsettled)) = UNSETTLED.iter().find(|(table, _)| *table == search.table) {
            let sql = format!(
                "SELECT coalesce((SELECT min(+rowid) - 1 FROM {table} WHERE {unsettled}), max(rowid), 0) FROM {table}"
            );
            let last: i64 = sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut *conn).await?;
            search.look_through(conn, needle, 0..=last).await?;
            search.next = last + 1;
        }
        searches.push(search);
    }
    Ok(searches)
}

impl Search {
    async fn look_through(&mut self, conn: &mut Conn, needle: &Needle, rows: RangeInclusive<i64>) -> Result<()> {
        let (Self { table, column, .. }, (mut first, last)) = (&*self, rows.into_inner());
        let sql = format!(
            r#"SELECT rowid, "{column}" FROM "{table}"
               WHERE rowid BETWEEN ? AND ? AND instr(lower("{column}"), ?) ORDER BY rowid LIMIT 500"#
        );
        loop {
            let query = sqlx::query_as(AssertSqlSafe(sql.clone())).bind(first).bind(last).bind(needle.plain());
            let candidates: Vec<(i64, String)> = query.fetch_all(&mut *conn).await?;
            let Some((newest, _)) = candidates.last() else { return Ok(()) };
            first = newest + 1;
            for (row, mut text) in candidates {
                if needle.remove_from_column(&mut text, &self.column, GONE) {
                    self.found.push(row);
                }
            }
        }
    }

    /// Looks through the rest, and changes all that it has found. Returns how many rows that is.
    async fn finish(mut self, tx: &mut Tx, needle: &Needle) -> Result<usize> {
        self.look_through(tx, needle, self.next..=i64::MAX).await?;
        let Self { table, column, found, .. } = self;
        // An approved call runs only if it proposes what was shown. With another mark there, it never will.
        let mark = if column == "proposal" { "[removed]" } else { GONE };
        for row in &found {
            let select = AssertSqlSafe(format!(r#"SELECT "{column}" FROM "{table}" WHERE rowid = ?"#));
            let text: Option<Option<String>> = sqlx::query_scalar(select).bind(row).fetch_optional(tx.conn()).await?;
            let Some(mut text) = text.flatten() else { continue };
            needle.remove_from_column(&mut text, &column, mark);
            let update = AssertSqlSafe(format!(r#"UPDATE OR IGNORE "{table}" SET "{column}" = ? WHERE rowid = ?"#));
            sqlx::query(update).bind(text).bind(row).execute(tx.conn()).await?;
        }
        match (table.as_str(), column.as_str()) {
            _ if found.is_empty() => {}
            ("entries", _) => history::reindex(tx, &Vec::from_iter(found.iter().copied().map(EntryId))).await?,
            // A part may hold half of the text, or the text as Markdown left it.
            ("messages", "text") => {
                let sql = "UPDATE deliveries SET part = json_object('text', json_object('plain', ?))
                           WHERE message_id IN (SELECT value FROM json_each(?))
                               AND state = 'delivered' AND part -> 'text' IS NOT NULL";
                sqlx::query(sql).bind(GONE).bind(Json(&found)).execute(tx.conn()).await?;
            }
            _ => {}
        }
        Ok(found.len())
    }
}

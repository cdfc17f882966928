//! Search over every transcript. The index is brought up to date a little later, never on a reply's path.

use std::{collections::HashMap, time::Duration};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    Conn, Db, EntryId, Result, SessionId, Tx, tasks,
    transcript::{self, Entry, Record},
};

/// The purpose of the wait before new entries are indexed.
pub const INDEX_WAIT: &str = "history index";
/// A tool result that begins so only repeats the past, and is not indexed.
pub const QUOTATION: &str = "From the history:";

const INDEX_DELAY: Duration = Duration::from_secs(60);
/// Entries in one transaction, which a reply may have to wait for.
const BATCH: u32 = 100;
const LONGEST_INDEXED: usize = 64 << 10;
const MOST_TERMS: usize = 12;
/// Of each word, only so many of the newest entries are ranked. That keeps a search as fast in any size of history.
const NEWEST: usize = 100;
const MOST_STEPS: i64 = 20_000;

#[derive(Debug, sqlx::FromRow)]
pub struct Hit {
    pub session_id: SessionId,
    #[sqlx(flatten)]
    pub record: Record,
}

/// Indexes what has been appended, a minute after it was, until `stop`.
pub async fn keep_up(db: Db, stop: CancellationToken) {
    let mut appended = db.watch(transcript::CHANGED);
    let work = async {
        loop {
            appended.changed().await;
            db.clock().sleep(INDEX_WAIT, INDEX_DELAY).await;
            appended = db.watch(transcript::CHANGED);
            tasks::persist(&db, &stop, &INDEX_WAIT, || catch_up(&db)).await;
        }
    };
    stop.run_until_cancelled(work).await;
}

pub async fn catch_up(db: &Db) -> Result<()> {
    let sql = "SELECT * FROM entries WHERE id > (SELECT last_entry FROM history_progress) ORDER BY id LIMIT ?";
    while sqlx::query(sql).bind(1).fetch_optional(&mut *db.read().await?).await?.is_some() {
        let mut tx = db.write().await?;
        let records: Vec<Record> = sqlx::query_as(sql).bind(BATCH).fetch_all(tx.conn()).await?;
        index(&mut tx, &records).await?;
        let done = sqlx::query("UPDATE history_progress SET last_entry = coalesce(?, last_entry)");
        done.bind(records.last().map(|record| record.id)).execute(tx.conn()).await?;
        tx.commit().await?;
    }
    Ok(())
}

async fn index(tx: &mut Tx, records: &[Record]) -> Result<()> {
    let row = |record: &Record| {
        let text = words(&record.entry);
        (record.id, pieces(&text[..text.floor_char_boundary(LONGEST_INDEXED)], Singles::Always).join(" "))
    };
    let rows: Vec<_> = records.iter().map(row).filter(|(_, words)| !words.is_empty()).collect();
    let sql = "INSERT INTO history (rowid, words) SELECT value ->> 0, value ->> 1 FROM json_each(?)";
    sqlx::query(sql).bind(sqlx::types::Json(rows)).execute(tx.conn()).await?;
    Ok(())
}

/// Indexes entries whose text has changed, and leaves no trace of the old text in the index.
pub async fn reindex(tx: &mut Tx, ids: &[EntryId]) -> Result<()> {
    let ids = sqlx::types::Json(ids);
    sqlx::query("DELETE FROM history WHERE rowid IN (SELECT value FROM json_each(?))")
        .bind(ids)
        .execute(tx.conn())
        .await?;
    let sql = "SELECT * FROM entries
               WHERE id IN (SELECT value FROM json_each(?)) AND id <= (SELECT last_entry FROM history_progress)";
    let records: Vec<Record> = sqlx::query_as(sql).bind(ids).fetch_all(tx.conn()).await?;
    index(tx, &records).await?;
    // A deletion only masks a row, until the index is merged.
    sqlx::query("INSERT INTO history (history) VALUES ('optimize')").execute(tx.conn()).await?;
    Ok(())
}

/// What an entry says, as it is searched and shown.
pub fn words(entry: &Entry) -> String {
    fn strings(value: &Value, all: &mut Vec<String>) {
        match value {
            Value::String(text) => all.push(text.clone()),
            Value::Array(values) => values.iter().for_each(|value| strings(value, all)),
            Value::Object(values) => values.values().for_each(|value| strings(value, all)),
            _ => {}
        }
    }
    let mut all =
        Vec::from_iter(Some(entry.text()).filter(|t| !t.is_empty() && !t.starts_with(QUOTATION)).map(String::from));
    if let Entry::Reply(reply) = entry {
        let arguments = reply.calls.iter().filter_map(|call| serde_json::from_str(&call.arguments).ok());
        arguments.for_each(|arguments| strings(&arguments, &mut all));
    }
    all.join("\n")
}

#[derive(PartialEq)]
enum Singles {
    Always,
    WhenAlone,
}

/// Words. Chinese, Japanese and Korean are not split by spaces, so there each pair of characters is one.
fn pieces(text: &str, singles: Singles) -> Vec<&str> {
    let is_unspaced = |c: char| matches!(c, '\u{3005}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}');
    let mut pieces = Vec::new();
    for word in text.split(|c: char| !c.is_alphanumeric()) {
        pieces.extend(word.split(is_unspaced).filter(|piece| !piece.is_empty()));
        for run in word.split(|c| !is_unspaced(c)) {
            let edges: Vec<_> = run.char_indices().map(|(at, _)| at).chain([run.len()]).collect();
            pieces.extend(edges.windows(3).map(|edges| &run[edges[0]..edges[2]]));
            if singles == Singles::Always || edges.len() == 2 {
                pieces.extend(edges.windows(2).map(|edges| &run[edges[0]..edges[1]]));
            }
        }
    }
    pieces
}

/// The words of a query that are looked for: any text gives some, or none.
pub fn terms(query: &str) -> Vec<String> {
    let mut terms: Vec<_> = pieces(query, Singles::WhenAlone).into_iter().map(str::to_lowercase).collect();
    terms.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    terms.dedup();
    terms.truncate(MOST_TERMS);
    terms
}

/// The best entries before `before`: those with every word, then those with the rarest, the newest first.
pub async fn search(conn: &mut Conn, query: &str, before: Option<EntryId>, limit: usize) -> Result<Vec<Hit>> {
    let quoted: Vec<_> = terms(query).iter().map(|term| format!("\"{term}\"")).collect();
    let end: i64 = sqlx::query_scalar("SELECT last_entry + 1 FROM history_progress").fetch_one(&mut *conn).await?;
    let end = before.map_or(end, |before| before.0.min(end));
    let (mut scores, mut widest) = (HashMap::<i64, f64>::new(), 0);
    for word in &quoted {
        let ids = newest(conn, word, end).await?;
        // How far apart its hits are says how rare a word is.
        let span = end - ids.get(NEWEST - 1).unwrap_or(&0);
        let weight = (1.0 + span as f64 / ids.len() as f64).ln();
        ids.into_iter().for_each(|id| *scores.entry(id).or_default() += weight);
        widest = widest.max(span);
    }
    // Finding the entries with every word takes a step for each entry with the rarest.
    if quoted.len() > 1 && end * NEWEST as i64 <= MOST_STEPS * widest {
        scores.extend(newest(conn, &quoted.join(" "), end).await?.into_iter().map(|id| (id, f64::MAX)));
    }
    let mut ranked: Vec<_> = scores.into_iter().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
    let best: Vec<_> = ranked.into_iter().take(limit).map(|(id, _)| id).collect();
    let sql = "SELECT entries.* FROM json_each(?) AS best JOIN entries ON entries.id = best.value ORDER BY best.key";
    Ok(sqlx::query_as(sql).bind(sqlx::types::Json(best)).fetch_all(conn).await?)
}

async fn newest(conn: &mut Conn, expression: &str, end: i64) -> Result<Vec<i64>> {
    let sql = "SELECT rowid FROM history WHERE history MATCH ? AND rowid < ? ORDER BY rowid DESC LIMIT ?";
    Ok(sqlx::query_scalar(sql).bind(expression).bind(end).bind(NEWEST as u32).fetch_all(conn).await?)
}

/// An entry with the few before and after it in its transcript.
pub async fn around(conn: &mut Conn, id: EntryId, each_side: u32) -> Result<Vec<Hit>> {
    let sql = "WITH own AS (SELECT session_id FROM entries WHERE id = ?1)
               SELECT * FROM (SELECT * FROM entries WHERE session_id = (SELECT * FROM own) AND id < ?1 ORDER BY id DESC LIMIT ?2)
               UNION ALL
               SELECT * FROM (SELECT * FROM entries WHERE session_id = (SELECT * FROM own) AND id >= ?1 ORDER BY id LIMIT ?2 + 1)
               ORDER BY id";
    Ok(sqlx::query_as(sql).bind(id).bind(each_side).fetch_all(conn).await?)
}

//! A long past, without living through it: the rows that a real Host wrote in one day, repeated.
//!
//! Tables and references are read from the schema, so a new table is repeated too.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
};

use nightjar::MIGRATIONS;
use nightjar_scheduler::firings;
use nightjar_store::{Conn, Db, Home, history, snapshot, transcript::Record};
use sha2::{Digest, Sha256};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, FromRow,
    sqlite::{SqliteConnectOptions, SqliteRow},
};

/// A word that each repeat replaces by one of its own, from `day00001` for yesterday, so that some words are rare.
pub const TODAY: &str = "day00000";

/// What a home held when a day began. None of that is repeated.
pub struct Day {
    home: Home,
    last_ids: BTreeMap<String, i64>,
    files: BTreeSet<PathBuf>,
}

/// The ids that the day took in one table.
#[derive(Clone, Copy)]
struct Ids {
    after: i64,
    count: i64,
}

#[derive(FromRow)]
struct Column {
    name: String,
    is_text: bool,
    is_key: bool,
    /// It is the last column of a unique index.
    is_unique: bool,
    /// The table that gives out the id: for a worker's, that of Sessions.
    refers_to: Option<String>,
}

impl Day {
    /// The Bot must have answered once.
    pub async fn begin(home: &Home) -> Self {
        let mut conn = snapshot::inspect(&home.database()).await.unwrap();
        Self { home: home.clone(), last_ids: last_ids(&mut conn).await, files: stored_files(home) }
    }

    /// Makes what has happened since then happen on each of the last `days` days. The Host must be stopped.
    /// The Bot's context holds only the last of them, as if the others had been compacted.
    pub async fn repeat(self, days: u32) {
        let db = Db::join(&self.home, &MIGRATIONS).await.unwrap();
        history::catch_up(&db).await.unwrap();
        db.close().await;

        let file = SqliteConnectOptions::new().filename(self.home.database()).foreign_keys(false);
        let mut conn = file.connect().await.unwrap();
        let script = self.script(&mut conn, days).await;
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut conn).await.unwrap();
        let dangling: Vec<(String,)> = rows(&mut conn, "SELECT DISTINCT \"table\" FROM pragma_foreign_key_check").await;
        assert!(dangling.is_empty(), "these tables refer to rows that do not exist: {dangling:?}");
        conn.close().await.unwrap();
        self.repeat_files(days);
    }

    async fn script(&self, conn: &mut Conn, days: u32) -> String {
        let taken = |(table, last): (String, i64)| {
            let after = self.last_ids[&table];
            (table, Ids { after, count: last - after })
        };
        let ids: BTreeMap<_, _> = last_ids(conn).await.into_iter().map(taken).collect();
        let mut statements = vec![format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000; BEGIN;
             CREATE TEMP TABLE days AS WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {days})
             SELECT i AS nth, {days} - 1 - i AS ago, format('day%05d', {days} - 1 - i) AS word FROM n"
        )];
        // What they wrote during the day is repeated with the rest.
        let triggers: Vec<(String, String)> =
            rows(conn, "SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'").await;
        statements.extend(triggers.iter().map(|(name, _)| format!("DROP TRIGGER {name}")));

        for (table, Ids { after, .. }) in ids.iter().filter(|(_, ids)| ids.count > 0) {
            let values: Vec<_> = columns(conn, table).await.iter().map(|it| it.repeated(table, &ids)).collect();
            statements.push(format!(
                "CREATE TEMP TABLE day AS SELECT * FROM {table} WHERE rowid > {after};
                 DELETE FROM {table} WHERE rowid > {after};
                 INSERT INTO {table} SELECT {} FROM days CROSS JOIN day;
                 DROP TABLE day",
                values.join(", ")
            ));
        }

        let Ids { after, count } = ids["entries"];
        let records: Vec<Record> = rows(conn, &format!("SELECT * FROM entries WHERE id > {after}")).await;
        let words: Vec<_> = records.iter().map(|record| (record.id, history::words(&record.entry))).collect();
        statements.push(format!(
            "CREATE TEMP TABLE day AS SELECT value ->> 0 AS id, value ->> 1 AS words FROM json_each('{words}');
             DELETE FROM history WHERE rowid > {after};
             INSERT INTO history (rowid, words) SELECT id + nth * {count}, replace(words, '{TODAY}', word)
             FROM days CROSS JOIN day WHERE words != '';
             UPDATE history_progress SET last_entry = (SELECT max(id) FROM entries);
             UPDATE contexts SET head = json_set(head, '$.after', max(head ->> 'after', {after}) + {earlier})
             WHERE session_id = 1;
             DELETE FROM firings WHERE id IN (SELECT id FROM (
                 SELECT id, row_number() OVER (PARTITION BY schedule_id ORDER BY id DESC) AS age FROM firings
             ) WHERE age > {kept})",
            words = serde_json::to_string(&words).unwrap().replace('\'', "''"),
            earlier = count * i64::from(days - 1),
            kept = firings::KEPT,
        ));
        statements.extend(triggers.into_iter().map(|(_, definition)| definition));
        statements.join(";\n") + ";\nCOMMIT; PRAGMA journal_mode = WAL;"
    }

    /// The folders fill as they would, but the repeated rows all name the first day's files.
    fn repeat_files(&self, days: u32) {
        for file in stored_files(&self.home).difference(&self.files) {
            let content = fs::read(file).unwrap();
            for ago in 1..days {
                let content = [&content[..], &ago.to_be_bytes()].concat();
                let name: String = Sha256::digest(&content).iter().map(|byte| format!("{byte:02x}")).collect();
                fs::write(file.with_file_name(name), content).unwrap();
            }
        }
    }
}

impl Column {
    /// Its value on the `nth` day, which is `ago` days ago.
    fn repeated(&self, table: &str, ids: &BTreeMap<String, Ids>) -> String {
        let shifted = |id: &str, table: &str| {
            let Ids { after, count } = ids.get(table).unwrap_or_else(|| panic!("what does {id} refer to?"));
            format!("iif({id} > {after}, {id} + nth * {count}, {id})")
        };
        let column = format!("day.\"{}\"", self.name);
        if let Some(target) = self.refers_to.as_deref().or(self.is_key.then_some(table)) {
            return shifted(&column, target);
        }
        match (table, self.name.as_str()) {
            (_, "origin_id") => {
                let origins = [("schedule", "schedules"), ("worker", "sessions"), ("card", "cards")];
                let cases = origins.map(|(origin, table)| format!("WHEN '{origin}' THEN {}", shifted(&column, table)));
                format!("CASE origin {} ELSE {column} END", cases.join(" "))
            }
            ("entries", "entry") => {
                format!(
                    "json_replace(replace(entry, '{TODAY}', word), '$.input', {})",
                    shifted("entry ->> 'input'", "inputs")
                )
            }
            ("firings", "runs") => {
                format!("(SELECT json_group_array({}) FROM json_each(runs))", shifted("value", "runs"))
            }
            // Before whatever a platform sends later, be its order a count or a time.
            ("deliveries", "platform_order") => format!("{column} - ago * 1000000"),
            (_, name) if self.is_text && (self.is_unique || name == "platform_id") => {
                format!("iif(ago, {column} || '-' || word, {column})")
            }
            _ if self.is_text => format!("replace({column}, '{TODAY}', word)"),
            (_, name) if name.ends_with("_at") => format!("{column} - ago * 86400000"),
            (_, name) => {
                name.strip_suffix("_id").map_or(column.clone(), |thing| shifted(&column, &format!("{thing}s")))
            }
        }
    }
}

async fn columns(conn: &mut Conn, table: &str) -> Vec<Column> {
    let sql = format!(
        "SELECT c.name, c.type = 'TEXT' AS is_text, c.pk AS is_key,
             EXISTS (SELECT 1 FROM pragma_index_list('{table}') i, pragma_index_info(i.name) part
                     WHERE i.\"unique\" AND part.name = c.name
                         AND part.seqno = (SELECT max(seqno) FROM pragma_index_info(i.name))) AS is_unique,
             (SELECT coalesce(further.\"table\", key.\"table\") FROM pragma_foreign_key_list('{table}') key
              LEFT JOIN pragma_foreign_key_list(key.\"table\") further ON further.\"from\" = 'id'
              WHERE key.\"from\" = c.name) AS refers_to
         FROM pragma_table_info('{table}') c"
    );
    rows(conn, &sql).await
}

/// Of each table with numbered rows. The others have a row for each channel, server or model, and stay as they are.
async fn last_ids(conn: &mut Conn) -> BTreeMap<String, i64> {
    let numbered = "SELECT t.name FROM pragma_table_list t, pragma_table_info(t.name) c
                    WHERE t.strict AND c.pk AND c.type = 'INTEGER'";
    let mut last_ids = BTreeMap::new();
    for (table,) in rows::<(String,)>(conn, numbered).await {
        let last: Vec<(i64,)> = rows(conn, &format!("SELECT coalesce(max(rowid), 0) FROM {table}")).await;
        last_ids.insert(table, last[0].0);
    }
    last_ids
}

async fn rows<T: for<'r> FromRow<'r, SqliteRow> + Send + Unpin>(conn: &mut Conn, sql: &str) -> Vec<T> {
    sqlx::query_as(AssertSqlSafe(sql.to_owned())).fetch_all(conn).await.unwrap()
}

fn stored_files(home: &Home) -> BTreeSet<PathBuf> {
    let folders = [home.path().join("blobs"), home.workspace().join("received")];
    folders.iter().flat_map(fs::read_dir).flatten().map(|file| file.unwrap().path()).collect()
}

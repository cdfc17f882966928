//! Copies of the database. A copy is marked, so that a Host which starts on it knows that time has passed elsewhere.

use std::{
    fs::{self, File},
    path::Path,
};

use sqlx::{ConnectOptions, Connection, sqlite::SqliteConnectOptions};

use crate::{Conn, Error, Home, Result, Timestamp, Tx};

/// How many schemas' snapshots are kept.
const KEPT: usize = 3;

/// Opens a database file of any schema, also beside a running Host.
pub async fn inspect(path: &Path) -> Result<Conn> {
    fs::metadata(path).map_err(Error::file(path))?;
    Ok(SqliteConnectOptions::new().filename(path).read_only(true).disable_statement_logging().connect().await?)
}

/// The first thing that SQLite finds wrong with a database.
pub async fn damage(conn: &mut Conn) -> Option<String> {
    complaint(conn, "PRAGMA integrity_check(1)").await
}

/// Several times quicker, because it does not compare the indexes with their tables.
pub async fn plain_damage(conn: &mut Conn) -> Option<String> {
    complaint(conn, "PRAGMA quick_check(1)").await
}

async fn complaint(conn: &mut Conn, check: &'static str) -> Option<String> {
    match sqlx::query_scalar::<_, String>(check).fetch_one(conn).await {
        Ok(verdict) => (verdict != "ok").then_some(verdict),
        Err(error) => Some(error.to_string()),
    }
}

/// Writes the database as it is at one instant. Writers are not held up, and `to` appears whole or not at all.
pub async fn write(conn: &mut Conn, to: &Path, now: Timestamp) -> Result<()> {
    let folder = to.parent().unwrap_or(Path::new("."));
    let partial = tempfile::NamedTempFile::new_in(folder).map_err(Error::file(folder))?;
    sqlx::query("VACUUM INTO ?").bind(partial.path().to_string_lossy()).execute(conn).await?;
    let mut copy = SqliteConnectOptions::new().filename(partial.path()).disable_statement_logging().connect().await?;
    // A copy of a copy keeps the earlier time.
    let mark = sqlx::query("CREATE TABLE IF NOT EXISTS copy_mark AS SELECT ? AS taken_at");
    mark.bind(now).execute(&mut copy).await?;
    copy.close().await?;
    partial.as_file().sync_all().map_err(Error::file(to))?;
    partial.persist(to).map_err(|error| Error::file(to)(error.error))?;
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(Error::file(folder))
}

/// Named by schema, so that an upgrade which fails again and again cannot push the older ones out.
pub(crate) async fn before_migration(conn: &mut Conn, home: &Home, schema: i64, now: Timestamp) -> Result<()> {
    let folder = home.snapshots();
    fs::create_dir_all(&folder).map_err(Error::file(&folder))?;
    write(conn, &folder.join(format!("schema-{schema:04}.db")), now).await?;
    let mut all: Vec<_> = fs::read_dir(&folder).map_err(Error::file(&folder))?.flatten().collect();
    all.retain(|entry| entry.file_name().to_string_lossy().starts_with("schema-"));
    all.sort_by_key(|entry| std::cmp::Reverse(entry.file_name()));
    all.iter().skip(KEPT).try_for_each(|old| fs::remove_file(old.path()).map_err(Error::file(old.path())))
}

/// When this database was copied, if it is a copy on which no Host has started yet.
pub async fn taken_at(conn: &mut Conn) -> Result<Option<Timestamp>> {
    let is_marked = sqlx::query("SELECT 1 FROM sqlite_schema WHERE name = 'copy_mark'");
    match is_marked.fetch_optional(&mut *conn).await? {
        Some(_) => Ok(sqlx::query_scalar("SELECT taken_at FROM copy_mark").fetch_optional(conn).await?),
        None => Ok(None),
    }
}

pub async fn unmark(tx: &mut Tx) -> Result<()> {
    sqlx::query("DROP TABLE copy_mark").execute(tx.conn()).await?;
    Ok(())
}

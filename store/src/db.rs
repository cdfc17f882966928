use std::{
    collections::HashMap,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use sqlx::{
    ConnectOptions, Sqlite, SqliteExecutor, SqlitePool, Transaction,
    migrate::Migrator,
    pool::PoolConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::sync::watch;

use crate::{Blobs, Clock, Error, Home, Result, Timestamp, snapshot};

/// A query on a reply's path writes `= +?`. With a bare `?`, SQLite may plan for the value, and so compile it each time.
pub type Conn = sqlx::SqliteConnection;

/// Something to look at again after a commit. A topic carries no data, so a restart cannot miss any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Topic(pub &'static str);

/// One writer, a few readers, and the clock that stamps their rows.
#[derive(Clone)]
pub struct Db(Arc<Shared>);

struct Shared {
    writer: SqlitePool,
    readers: SqlitePool,
    blobs: Blobs,
    clock: Clock,
    topics: Mutex<HashMap<Topic, watch::Sender<()>>>,
    busy: Arc<()>,
}

impl Db {
    /// For whoever holds the home's lock. It creates the database, or upgrades it after taking a snapshot.
    pub async fn open(home: &Home, migrations: &Migrator, clock: Clock) -> Result<Self> {
        let db = Self::unconnected(home, clock);
        // Asked of a reader, so that a newer database is refused without a byte of it changing.
        let applied = applied(&db.0.readers, migrations).await?;
        if !is_current(&applied, migrations) {
            let mut conn = db.0.writer.acquire().await?;
            if let Some((schema, _)) = applied.last() {
                snapshot::before_migration(&mut conn, home, *schema, db.clock().now()).await?;
            }
            migrations.run_direct(None, &mut *conn, false).await.map_err(Error::Migration)?;
        }
        Ok(db)
    }

    /// For a command beside a Host that may be running. It never migrates, and that Host hears none of its topics.
    pub async fn join(home: &Home, migrations: &Migrator) -> Result<Self> {
        std::fs::metadata(home.database()).map_err(Error::file(home.database()))?;
        let db = Self::unconnected(home, Clock::System);
        let applied = applied(&db.0.readers, migrations).await?;
        if is_current(&applied, migrations) { Ok(db) } else { Err(Error::OtherSchema) }
    }

    fn unconnected(home: &Home, clock: Clock) -> Self {
        let file = SqliteConnectOptions::new().filename(home.database()).disable_statement_logging();
        let readers = pool(3, file.clone().read_only(true));
        // Platforms are acknowledged right after a commit, so a commit must survive a power cut.
        let durable = file.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
        let writer = pool(1, durable.create_if_missing(true));
        let blobs = Blobs(home.path().join("blobs"));
        Self(Arc::new(Shared { writer, readers, blobs, clock, topics: Mutex::default(), busy: Arc::default() }))
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    pub fn blobs(&self) -> &Blobs {
        &self.0.blobs
    }

    pub async fn read(&self) -> Result<PoolConnection<Sqlite>> {
        Ok(self.0.readers.acquire().await?)
    }

    /// There is one writer: never wait for the network, or for a second transaction, while holding it.
    pub async fn write(&self) -> Result<Tx> {
        let inner = self.0.writer.begin_with("BEGIN IMMEDIATE").await?;
        Ok(Tx { inner, db: self.clone(), now: self.clock().now(), topics: Vec::new() })
    }

    /// Watch first and read second, and no commit is missed.
    pub fn watch(&self, topic: Topic) -> Watch {
        Watch(self.sender(topic).subscribe())
    }

    /// Announces a change that is not a commit, such as new settings.
    pub fn announce(&self, topic: Topic) {
        self.sender(topic).send_replace(());
    }

    /// Until the result is dropped, a writer that takes minutes is not a sign of a hang.
    pub fn declare_busy(&self) -> impl Send + use<> {
        self.0.busy.clone()
    }

    pub fn is_busy(&self) -> bool {
        Arc::strong_count(&self.0.busy) > 1
    }

    /// Rewrites the file and empties the log, so that nothing deleted is left in either. `false` means that a reader
    /// kept the log from being emptied.
    pub async fn purge(&self) -> Result<bool> {
        let mut conn = self.0.writer.acquire().await?;
        sqlx::query("VACUUM").execute(&mut *conn).await?;
        let busy: bool = sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut *conn).await?;
        Ok(!busy)
    }

    pub async fn close(&self) {
        // The writer goes last: only it can fold the write-ahead log into the database file.
        self.0.readers.close().await;
        self.0.writer.close().await;
    }

    fn sender(&self, topic: Topic) -> watch::Sender<()> {
        self.0.topics.lock().unwrap_or_else(PoisonError::into_inner).entry(topic).or_default().clone()
    }
}

fn pool(size: u32, options: SqliteConnectOptions) -> SqlitePool {
    // With no lifetimes the pool runs no timer, and an idle Host sleeps.
    SqlitePoolOptions::new()
        .max_connections(size)
        .idle_timeout(None)
        .max_lifetime(None)
        .test_before_acquire(false)
        .acquire_timeout(Duration::from_secs(600))
        .connect_lazy_with(options)
}

/// The newest migration that a database has had. One from a newer Nightjar is an error.
pub async fn schema(conn: &mut Conn, migrations: &Migrator) -> Result<Option<i64>> {
    Ok(applied(conn, migrations).await?.last().map(|(version, _)| *version))
}

/// Versions and checksums.
async fn applied(database: impl SqliteExecutor<'_>, migrations: &Migrator) -> Result<Vec<(i64, Vec<u8>)>> {
    let query = sqlx::query_as("SELECT version, checksum FROM _sqlx_migrations ORDER BY version");
    // A database that cannot answer is new or damaged. The migrator finds out which.
    let applied: Vec<(i64, Vec<u8>)> = query.fetch_all(database).await.unwrap_or_default();
    let known = migrations.iter().map(|migration| migration.version).max().unwrap_or(0);
    match applied.last() {
        Some(&(found, _)) if found > known => Err(Error::NewerSchema { found, known }),
        _ => Ok(applied),
    }
}

fn is_current(applied: &[(i64, Vec<u8>)], migrations: &Migrator) -> bool {
    let embedded = migrations.iter().map(|migration| (migration.version, &*migration.checksum));
    embedded.eq(applied.iter().map(|(version, checksum)| (*version, checksum.as_slice())))
}

/// A write transaction. Dropping it rolls it back.
pub struct Tx {
    inner: Transaction<'static, Sqlite>,
    db: Db,
    now: Timestamp,
    topics: Vec<Topic>,
}

impl Tx {
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn conn(&mut self) -> &mut Conn {
        &mut self.inner
    }

    /// Wakes the topic's watchers once this transaction has committed.
    pub fn announce(&mut self, topic: Topic) {
        if !self.topics.contains(&topic) {
            self.topics.push(topic);
        }
    }

    pub async fn commit(self) -> Result<()> {
        let Self { inner, db, topics, .. } = self;
        // In a task of its own, so that a cancelled caller cannot leave a commit unannounced.
        let commit = tokio::spawn(async move {
            inner.commit().await?;
            topics.into_iter().for_each(|topic| db.announce(topic));
            Ok(())
        });
        commit.await.unwrap_or(Err(Error::Stopping))
    }
}

impl Deref for Tx {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.inner
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.inner
    }
}

pub struct Watch(watch::Receiver<()>);

impl Watch {
    /// Resolves once the topic has been announced since the last call.
    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

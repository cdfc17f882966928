//! Unpacks a backup beside what a home holds, checks it, and only then moves it into place.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use nightjar_store::{Home, Timestamp, snapshot};
use sqlx::Connection;

use super::DATABASE;
use crate::MIGRATIONS;

const SQLITE: &[u8] = b"SQLite format 3\0";

/// Takes a backup, or a snapshot of the database alone. Returns the folder that holds whatever it replaced.
pub async fn restore(home: &Home, from: &Path, replace: bool, now: Timestamp) -> Result<Option<PathBuf>> {
    let mut file = File::open(from).with_context(|| from.display().to_string())?;
    let _lock = home.lock()?;
    let mut start = Vec::new();
    (&file).take(SQLITE.len() as u64).read_to_end(&mut start)?;
    file.rewind()?;
    let is_snapshot = start == SQLITE;

    let mut in_the_way = names(home.path())?;
    in_the_way.retain(|name| match name.to_string_lossy() {
        name if is_snapshot => name.starts_with(DATABASE),
        name => !["host.lock", "lost+found", "replaced-"].iter().any(|kept| name.starts_with(kept)),
    });
    if !in_the_way.is_empty() && !replace {
        bail!(
            "{} is not empty. Restore into another folder with --home, or add --replace to move what it holds aside",
            home.path().display()
        );
    }

    let unpacked = tempfile::tempdir_in(home.path())?;
    let database = unpacked.path().join(DATABASE);
    let read = if is_snapshot { fs::copy(from, &database).map(drop) } else { unpack(file, unpacked.path()) };
    let checked = async { check(read.map(|()| &database)?, now).await };
    checked.await.with_context(|| format!("{} cannot be restored, and nothing was changed", from.display()))?;

    let aside = home.path().join(format!("replaced-{}", now.utc().format("%Y%m%dT%H%M%S%.3fZ")));
    if !in_the_way.is_empty() {
        fs::create_dir(&aside)?;
    }
    // All of the old leaves before any of the new arrives, so no database ever meets the log of another.
    in_the_way.iter().try_for_each(|name| fs::rename(home.path().join(name), aside.join(name)))?;
    for name in names(unpacked.path())?.iter().filter(|name| *name != "host.lock") {
        fs::rename(unpacked.path().join(name), home.path().join(name))?;
    }
    rustix::fs::sync();
    Ok((!in_the_way.is_empty()).then_some(aside))
}

fn names(folder: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

fn unpack(file: File, into: &Path) -> io::Result<()> {
    // The library refuses entries that lead outside the folder.
    let mut archive = tar::Archive::new(GzDecoder::new(file));
    archive.unpack(into)?;
    // The checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

async fn check(database: &Path, now: Timestamp) -> Result<()> {
    ensure!(database.symlink_metadata().is_ok_and(|file| file.is_file()), "it holds no database");
    let mut conn = snapshot::inspect(database).await?;
    if let Some(damage) = snapshot::damage(&mut conn).await {
        bail!("its database is damaged: {damage}");
    }
    ensure!(nightjar_store::schema(&mut conn, &MIGRATIONS).await?.is_some(), "its database is not Nightjar's");
    if snapshot::taken_at(&mut conn).await?.is_some() {
        return Ok(conn.close().await?);
    }
    // Somebody copied this one by hand. It is just as stale, so it gets the same mark.
    let marked = database.with_extension("marked");
    snapshot::write(&mut conn, &marked, now).await?;
    conn.close().await?;
    for ending in ["db-wal", "db-shm"] {
        let _ = fs::remove_file(database.with_extension(ending));
    }
    Ok(fs::rename(marked, database)?)
}

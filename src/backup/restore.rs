//! Unpacks a backup beside what a home holds, checks it, and only then moves it into place.

use std::{
    cell::Cell,
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Seek},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use nightjar_store::{Home, Timestamp, snapshot, text::shorten};
use sqlx::Connection;

use super::DATABASE;
use crate::MIGRATIONS;

const SQLITE: &[u8] = b"SQLite format 3\0";
const LARGEST_HEADER: u64 = 1 << 20;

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
    let read = if is_snapshot {
        fs::copy(from, &database).map(drop).map_err(Into::into)
    } else {
        unpack(file, unpacked.path())
    };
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

fn unpack(mut file: File, into: &Path) -> Result<()> {
    let disk = rustix::fs::statvfs(into)?;
    survey(&file, disk.f_bavail.saturating_mul(disk.f_frsize))?;
    file.rewind()?;
    // The library refuses to write through a link that leads outside the folder.
    Ok(tar::Archive::new(GzDecoder::new(file)).unpack(into)?)
}

/// Reads the archive through and writes nothing, so that one which would fill the disk or memory does not get to.
fn survey(file: &File, free: u64) -> Result<()> {
    let allowance = Cell::new(LARGEST_HEADER);
    let unzipped = GzDecoder::new(file);
    ensure!(unzipped.header().is_some(), "it is neither a backup (.tar.gz) nor a database");
    let (mut archive, mut needed) = (tar::Archive::new(Metered(unzipped, &allowance)), 0_u64);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let stays = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(stays, "{:?} would lie outside the home", shorten(&path.to_string_lossy(), 200));
        // Even an empty file takes a block.
        needed = needed.saturating_add(entry.size().max(4096));
        ensure!(needed <= free, "it needs more than the {} MB that are free", free / 1_000_000);
        allowance.set(entry.size() + LARGEST_HEADER);
        io::copy(&mut entry, &mut io::sink())?;
        allowance.set(LARGEST_HEADER);
    }
    // The checksum is at the very end.
    Ok(io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)?)
}

/// Fails once its allowance is spent. The library would hold a name of any length in memory.
struct Metered<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(read as u64);
        self.1.set(left.ok_or_else(|| io::Error::other("it has more than 1 MiB between two files"))?);
        Ok(read)
    }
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

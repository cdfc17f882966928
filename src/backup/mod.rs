//! A home as one file: a gzipped tar whose first entry is the database.

mod restore;
pub(crate) mod resume;

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use cap_std::{ambient_authority, fs::Dir};
use flate2::{Compression, write::GzEncoder};
use nightjar_store::{Home, Timestamp, snapshot};

pub use restore::restore;

const DATABASE: &str = "nightjar.db";
/// At the top of a home: what belongs to one running Host, or can be made again.
const LEFT_OUT: &[&str] = &["host.lock", "client.json", "snapshots", "logs", "tmp", "caches", "lost+found"];
const LEFT_OUT_BY_START: &[&str] = &[DATABASE, "replaced-", ".tmp"];

type Archive<'a> = tar::Builder<GzEncoder<&'a File>>;

/// Safe while the Host runs. The file is private, and appears whole or not at all. Returns its size.
pub async fn write(home: &Home, to: &Path, now: Timestamp) -> Result<u64> {
    let to = std::path::absolute(to)?;
    ensure!(to.symlink_metadata().is_err(), "{} exists already; choose another name", to.display());
    let folder = to.parent().context("that is not a file's name")?;
    let folder = folder.canonicalize().with_context(|| folder.display().to_string())?;
    let mut conn = snapshot::inspect(&home.database()).await.context("there is nothing to back up")?;
    ensure!(!folder.starts_with(home.path().canonicalize()?), "a backup cannot lie inside the home that it is of");

    // The database first: a blob is stored before any row names it, so none that the copy names is missed.
    let scratch = tempfile::tempdir_in(home.path())?;
    let database = scratch.path().join(DATABASE);
    snapshot::write(&mut conn, &database, now).await?;
    let partial = tempfile::NamedTempFile::new_in(&folder).with_context(|| folder.display().to_string())?;
    let mut archive = Archive::new(GzEncoder::new(partial.as_file(), Compression::fast()));
    archive.append_path_with_name(&database, DATABASE)?;
    for entry in fs::read_dir(home.path())? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let is_transient = LEFT_OUT_BY_START.iter().any(|start| name.to_string_lossy().starts_with(start));
        if !is_transient && !LEFT_OUT.iter().any(|other| name == *other) {
            // A link at the top is the owner's, as to a folder of dotfiles, and is followed.
            let added = if path.is_dir() {
                Dir::open_ambient_dir(&path, ambient_authority())
                    .and_then(|dir| add_folder(&mut archive, dir, name.as_ref()))
            } else if path.is_file() {
                File::open(&path).and_then(|file| add_file(&mut archive, file, name.as_ref()))
            } else {
                Ok(())
            };
            unless_gone(added).with_context(|| path.display().to_string())?;
        }
    }
    archive.into_inner()?.finish()?.sync_all()?;
    let size = partial.persist_noclobber(&to)?.metadata()?.len();
    File::open(folder)?.sync_all()?;
    Ok(size)
}

/// Workers write these folders, so no link in them is followed, and a `Dir` cannot be led outside by one.
fn add_folder(archive: &mut Archive, folder: Dir, name: &Path) -> io::Result<()> {
    archive.append_data(&mut header(tar::EntryType::Directory, 0o700), name, io::empty())?;
    for entry in folder.entries()? {
        let entry = entry?;
        let (kind, name) = (entry.file_type()?, name.join(entry.file_name()));
        unless_gone(if kind.is_symlink() {
            let target = folder.read_link_contents(entry.file_name());
            target.and_then(|target| archive.append_link(&mut header(tar::EntryType::Symlink, 0o777), name, target))
        } else if kind.is_dir() {
            entry.open_dir().and_then(|inner| add_folder(archive, inner, &name))
        } else if kind.is_file() {
            entry.open().and_then(|file| add_file(archive, file.into_std(), &name))
        } else {
            Ok(())
        })?;
    }
    Ok(())
}

fn add_file(archive: &mut Archive, file: File, name: &Path) -> io::Result<()> {
    let (metadata, mut header) = (file.metadata()?, tar::Header::new_gnu());
    header.set_metadata(&metadata);
    // A file that grows or shrinks meanwhile must still fill exactly its place in the archive.
    archive.append_data(&mut header, name, file.chain(io::repeat(0)).take(metadata.len()))
}

fn header(kind: tar::EntryType, mode: u32) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(0);
    header
}

/// A running worker may remove a file between its being listed and its being opened.
fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

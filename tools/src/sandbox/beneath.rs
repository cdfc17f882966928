//! Opens files for the Host in places that a worker can change at any moment.
//!
//! A path is resolved, checked, and then opened one name at a time without following a link. So what is opened is
//! what was checked, or nothing.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Component, Path},
};

use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, RawMode},
    io::Errno,
};

use super::{Access, Policy, SandboxError};

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
/// Passes through a folder that may be entered but not listed.
#[cfg(target_os = "linux")]
const PASSING: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASSING: OFlags = OFlags::RDONLY;

impl Policy {
    /// Reads a regular file of at most `limit` bytes.
    pub fn read(&self, path: impl AsRef<Path>, limit: u64) -> Result<Vec<u8>, SandboxError> {
        let (path, mut bytes) = (self.check(path, Access::Read)?, Vec::new());
        let file = open_without_links(&path).map_err(SandboxError::file(&path))?;
        if file.metadata().map_err(SandboxError::file(&path))?.len() > limit {
            return Err(SandboxError::TooLarge(path, limit));
        }
        // It may be growing.
        file.take(limit).read_to_end(&mut bytes).map_err(SandboxError::file(&path))?;
        Ok(bytes)
    }

    /// Makes or replaces a file, whole or not at all, and makes the folders above it.
    pub fn write(&self, path: impl AsRef<Path>, bytes: &[u8]) -> Result<(), SandboxError> {
        self.replace(path.as_ref(), bytes, None)
    }

    /// Writes likewise, with the content and mode of a file that the policy need not cover.
    pub fn copy(&self, from: &Path, to: &Path) -> Result<(), SandboxError> {
        let file = File::open(from).map_err(SandboxError::file(from))?;
        let mode = fs::fstat(&file).map_err(SandboxError::file(from))?.st_mode;
        self.replace(to, file, Some(mode))
    }

    fn replace(&self, path: &Path, content: impl Read, mode: Option<RawMode>) -> Result<(), SandboxError> {
        let path = self.check(path, Access::Write)?;
        let written = Folder::holding(&path, true).and_then(|(folder, name)| folder.replace(name, content, mode));
        written.map_err(SandboxError::file(&path))
    }
}

/// Opens the regular file at an absolute path, and fails if the path holds a link.
pub fn open_without_links(path: &Path) -> io::Result<File> {
    Folder::holding(path, false).and_then(|(folder, name)| folder.file(name))
}

pub(crate) struct Folder(pub(super) OwnedFd);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Entry {
    File,
    Folder,
}

impl Folder {
    /// `path` is absolute, and fails if it holds a link.
    pub fn at(path: &Path, create: bool) -> io::Result<Self> {
        let mut folder = Self(fs::open("/", PASSING | OFlags::DIRECTORY | NO_LINK, Mode::empty())?);
        for part in path.components().skip(1) {
            let Component::Normal(name) = part else { return Err(Errno::NOENT.into()) };
            if create && fs::statat(&folder.0, name, AtFlags::SYMLINK_NOFOLLOW).is_err() {
                // If this fails, so does the next step.
                let _ = fs::mkdirat(&folder.0, name, Mode::from_raw_mode(0o777));
            }
            folder = folder.child(name)?;
        }
        Ok(folder)
    }

    pub(super) fn holding(path: &Path, create: bool) -> io::Result<(Self, &OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
        // Or the folders before a `..` would be made, and the write would then fail.
        if parent.components().any(|part| part == Component::ParentDir) {
            return Err(Errno::NOENT.into());
        }
        Ok((Self::at(parent, create)?, name))
    }

    pub fn child(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self(fs::openat(&self.0, name, PASSING | OFlags::DIRECTORY | NO_LINK, Mode::empty())?))
    }

    pub fn file(&self, name: &OsStr) -> io::Result<File> {
        // Opening a pipe would otherwise wait for a writer.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | NO_LINK;
        let file = fs::openat(&self.0, name, flags, Mode::empty())?;
        regular(&fs::fstat(&file)?)?;
        Ok(file.into())
    }

    /// Its files and folders, in order. Links are left out.
    pub fn entries(&self) -> io::Result<Vec<(OsString, Entry)>> {
        let listed = fs::openat(&self.0, ".", OFlags::RDONLY | OFlags::DIRECTORY | NO_LINK, Mode::empty())?;
        let mut entries = Vec::new();
        for entry in fs::Dir::new(listed)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let stated = || fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok();
            let known = Some(entry.file_type()).filter(|kind| *kind != FileType::Unknown);
            match known.or_else(|| stated().map(|stat| FileType::from_raw_mode(stat.st_mode))) {
                Some(FileType::RegularFile) => entries.push((name.into(), Entry::File)),
                Some(FileType::Directory) if name != "." && name != ".." => entries.push((name.into(), Entry::Folder)),
                _ => {}
            }
        }
        entries.sort();
        Ok(entries)
    }

    pub(super) fn create(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_LINK;
        Ok(fs::openat(&self.0, name, flags, Mode::from_raw_mode(0o666))?.into())
    }

    fn replace(&self, name: &OsStr, mut content: impl Read, mode: Option<RawMode>) -> io::Result<()> {
        let earlier = fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok();
        earlier.as_ref().map(regular).transpose()?;
        let draft = format!(".nightjar-{:016x}", rand::random::<u64>());
        let mut file = self.create(&draft)?;
        let mut finish = || {
            if let Some(mode) = mode.or(earlier.map(|earlier| earlier.st_mode)) {
                fs::fchmod(&file, Mode::from_raw_mode(mode & 0o777))?;
            }
            io::copy(&mut content, &mut file)?;
            file.sync_data()?;
            Ok(fs::renameat(&self.0, &draft, &self.0, name)?)
        };
        finish().inspect_err(|_| {
            let _ = fs::unlinkat(&self.0, &draft, AtFlags::empty());
        })
    }
}

fn regular(stat: &fs::Stat) -> io::Result<()> {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Ok(()),
        FileType::Directory => Err(Errno::ISDIR.into()),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use crate::{Error, Result};

/// The folder that holds everything a Host knows.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// Held by the one Host of a home. The system releases it however the process ends.
#[derive(Debug)]
pub struct HomeLock(File);

impl Home {
    pub fn at(path: impl AsRef<Path>) -> Result<Self> {
        std::path::absolute(&path).map(Self).map_err(Error::file(path.as_ref()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("nightjar.db")
    }

    /// Shared by the Bot and its workers.
    pub fn workspace(&self) -> PathBuf {
        self.0.join("workspace")
    }

    pub fn checkouts(&self) -> PathBuf {
        self.0.join("checkouts")
    }

    pub fn skills(&self) -> PathBuf {
        self.0.join("bot/skills")
    }

    /// Copies of the database, each from just before a migration.
    pub fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    /// Where the running Host tells local clients its address and their token.
    pub fn client_access(&self) -> PathBuf {
        self.0.join("client.json")
    }

    /// Creates the folder if need be, and makes it private.
    pub fn create(&self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(Error::file(&self.0))?;
        fs::set_permissions(&self.0, Permissions::from_mode(0o700)).map_err(Error::file(&self.0))
    }

    /// Creates the folder and takes it.
    pub fn lock(&self) -> Result<HomeLock> {
        self.create()?;
        let path = self.0.join("host.lock");
        let file = File::create(&path).map_err(Error::file(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(HomeLock(file)),
            Err(TryLockError::WouldBlock) => Err(Error::HomeInUse(self.0.clone())),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }
}

impl Drop for HomeLock {
    fn drop(&mut self) {
        // A child between fork and exec shares the file, and would otherwise keep it locked for a moment.
        let _ = self.0.unlock();
    }
}

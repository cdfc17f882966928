use std::{io, path::PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("database: {0}")]
    Database(sqlx::Error),
    /// The disk is full, failing or busy. Nothing was committed, and the same write may succeed later.
    #[error("the database cannot be written: {0}")]
    Unwritable(sqlx::Error),
    #[error("the database was written by a newer Nightjar (schema {found}; this one knows {known}). Upgrade Nightjar")]
    NewerSchema { found: i64, known: i64 },
    #[error("the database is from another version of Nightjar. Restart the Host with this one first")]
    OtherSchema,
    #[error("the database could not be upgraded: {0}")]
    Migration(sqlx::migrate::MigrateError),
    #[error("another Nightjar is already running on {0}. Stop it first")]
    HomeInUse(PathBuf),
    #[error("{path}: {cause}")]
    File { path: PathBuf, cause: io::Error },
    #[error("the Host is stopping")]
    Stopping,
}

impl Error {
    /// For `map_err`: names the file that an I/O error is about.
    pub fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const BUSY: u32 = 5;
        const IO: u32 = 10;
        const FULL: u32 = 13;
        let extended_code = error.as_database_error().and_then(|e| e.code()?.parse::<u32>().ok());
        match extended_code.map(|code| code & 0xff) {
            Some(BUSY | IO | FULL) => Self::Unwritable(error),
            _ => Self::Database(error),
        }
    }
}

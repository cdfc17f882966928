//! Files, named by their SHA-256, so that what was shown or queued cannot change afterwards.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Attachment {
    pub sha256: String,
    pub name: String,
    pub size: u64,
}

#[derive(Clone, Debug)]
pub struct Blobs(pub(crate) PathBuf);

impl Blobs {
    /// On return the bytes are durable, so a transaction may refer to them.
    pub async fn put(&self, name: &str, content: impl Read + Send + 'static) -> Result<Attachment> {
        let folder = self.0.clone();
        let stored = tokio::task::spawn_blocking(move || store(&folder, content).map_err(Error::file(&folder)));
        let (sha256, size) = stored.await.unwrap_or(Err(Error::Stopping))?;
        Ok(Attachment { sha256, name: name.into(), size })
    }

    pub fn path(&self, attachment: &Attachment) -> PathBuf {
        self.0.join(&attachment.sha256)
    }
}

fn store(folder: &Path, mut content: impl Read) -> io::Result<(String, u64)> {
    fs::create_dir_all(folder)?;
    let mut hashing = Hashing { file: tempfile::NamedTempFile::new_in(folder)?, sum: Sha256::new() };
    let size = io::copy(&mut content, &mut hashing)?;
    let sha256 = hex::encode(hashing.sum.finalize());
    hashing.file.as_file().sync_all()?;
    hashing.file.persist(folder.join(&sha256))?;
    File::open(folder)?.sync_all()?;
    Ok((sha256, size))
}

struct Hashing {
    file: tempfile::NamedTempFile,
    sum: Sha256,
}

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&written| self.sum.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

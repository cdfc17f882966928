//! The credentials that the command line keeps in its home folder.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use nightjar_store::{Home, Secret};
use nightjar_web::devices::DeviceId;
use serde::{Deserialize, Serialize, Serializer};

/// How a client reaches a running Host. Whoever can read the home folder is the owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientAccess {
    pub url: String,
    /// A local one is new at every start, so one that has been sent to another program on the port is worth nothing.
    #[serde(serialize_with = "exposed")]
    pub token: Secret,
}

impl ClientAccess {
    pub fn read(home: &Home) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(home.client_access())?)?)
    }

    pub(crate) fn publish(&self, home: &Home) -> io::Result<()> {
        write_private(home, &home.client_access(), self).map(drop)
    }
}

/// A Host on another machine, as `nightjar connect` found it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Remote {
    pub access: ClientAccess,
    pub host_id: String,
    pub device: DeviceId,
    /// One more certificate to trust, as PEM.
    pub certificate: Option<String>,
}

impl Remote {
    pub fn path(home: &Home) -> PathBuf {
        home.path().join("remote.json")
    }

    pub fn read(home: &Home) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(home)).ok()?).ok()
    }

    pub fn save(&self, home: &Home) -> io::Result<()> {
        write_private(home, &Self::path(home), self)?.sync_all()
    }
}

fn exposed<S: Serializer>(secret: &Secret, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose())
}

fn write_private(home: &Home, path: &Path, value: &impl Serialize) -> io::Result<fs::File> {
    let mut file = tempfile::NamedTempFile::new_in(home.path())?;
    file.write_all(&serde_json::to_vec(value)?)?;
    Ok(file.persist(path)?)
}

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
};

use nightjar_store::{Home, Secret};
use serde::Deserialize;

/// How a client on this machine reaches the running Host. Whoever can read the home folder is the owner.
#[derive(Clone, Debug, Deserialize)]
pub struct ClientAccess {
    pub url: String,
    /// New at every start, so one that has been sent to another program on the same port is worth nothing.
    pub token: Secret,
}

impl ClientAccess {
    pub fn read(home: &Home) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(home.client_access())?)?)
    }

    pub(crate) fn publish(&self, home: &Home) -> io::Result<()> {
        let json = serde_json::json!({ "url": self.url, "token": self.token.expose() });
        let mut file =
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(home.client_access())?;
        file.write_all(json.to_string().as_bytes())
    }
}

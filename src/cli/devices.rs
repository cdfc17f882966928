//! `link`, `connect`, `disconnect` and `devices`.

use std::{
    fs,
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use nightjar_store::{Home, Secret, text};
use nightjar_web::{
    crosses_a_network_unencrypted,
    devices::{Device, DeviceId},
    sign_in::{Link, SignIn, SignedIn},
};
use url::Url;

use super::{
    client::{self, Client},
    terminal::{Output, local_time, qr_code, say},
};
use crate::{ClientAccess, access::Remote};

/// Standard output gets only the URL, unless it is a terminal.
pub(super) async fn link(client: Client) -> Result<()> {
    let Link { url, .. } = client.post("links", &()).await?;
    if io::stdout().is_terminal() {
        say(&format!("{}\nThis link signs in one device, within ten minutes:", qr_code(&url)))?;
    }
    Ok(say(&url)?)
}

#[derive(clap::Args)]
pub(super) struct Connect {
    /// What `nightjar link` printed on the Host
    link: String,
    /// What to call this device [default: Terminal on HOSTNAME]
    #[arg(long)]
    name: Option<String>,
    /// Also trust this certificate (PEM), for a Host that has signed its own
    #[arg(long, value_name = "FILE")]
    certificate: Option<PathBuf>,
    /// Accept that the credential crosses a network unencrypted
    #[arg(long)]
    allow_plain_http: bool,
}

impl Connect {
    pub async fn run(self, home: Home) -> Result<()> {
        ensure!(!home.database().exists(), "{} has a Host of its own. Name another with --home", home.path().display());
        let not_a_link = "that is not a sign-in link. Copy all that `nightjar link` printed, in quotes";
        let link = Url::parse(self.link.trim()).ok().context(not_a_link)?;
        let (host_id, code) = link.fragment().and_then(|fragment| fragment.split_once('.')).context(not_a_link)?;
        ensure!(
            self.allow_plain_http || !crosses_a_network_unencrypted(&link),
            "that link is plain HTTP. If the network itself is encrypted, add --allow-plain-http"
        );
        let certificate = self.certificate.map(|file| text::read(&file).with_context(|| file.display().to_string()));
        let certificate = certificate.transpose()?;
        // Before the link is used up: the folder must be there, and private.
        let _lock = home.lock()?;
        let (http, url) = (client::http(certificate.as_deref())?, link.origin().ascii_serialization());
        client::check_host(&http, &url, host_id).await?;
        let sign_in = SignIn { code: code.into(), name: self.name.unwrap_or_else(usual_name) };
        let response = client::accepted(http.post(format!("{url}/link")).json(&sign_in).send().await?).await?;
        let SignedIn { device, token, .. } = response.json().await?;
        let access = ClientAccess { url, token: Secret::new(&token) };
        let remote = Remote { access, host_id: host_id.into(), device, certificate };
        remote.save(&home)?;
        Ok(say(&format!("Connected to {} as “{}”. Try `nightjar chat`.", remote.access.url, sign_in.name))?)
    }
}

fn usual_name() -> String {
    let output = std::process::Command::new("uname").arg("-n").output();
    let machine = output.map(|output| format!(" on {}", String::from_utf8_lossy(&output.stdout).trim()));
    text::shorten(&format!("Terminal{}", machine.unwrap_or_default()), 50)
}

pub(super) async fn disconnect(home: Home) -> Result<()> {
    let remote = Remote::read(&home).context("this home is not connected to another machine")?;
    let revoked = Client::new(home.clone())?.delete(&format!("devices/{}", remote.device)).await;
    fs::remove_file(Remote::path(&home))?;
    revoked.with_context(|| format!("the credential is deleted here, but device {} was not revoked", remote.device))?;
    Ok(say("Disconnected.")?)
}

#[derive(clap::Subcommand)]
pub(super) enum Devices {
    /// List the devices that are signed in
    List(Output),
    /// Sign a device out
    Revoke { id: DeviceId },
}

impl Devices {
    pub async fn run(self, client: Client) -> Result<()> {
        match self {
            Self::List(output) => {
                let devices: Vec<Device> = client.get("devices").await?;
                output.list(&devices, "No device is signed in. `nightjar link` adds one.", |device| {
                    format!("{}  {}  last seen {}", device.id, device.name, local_time(device.last_seen_at))
                })
            }
            Self::Revoke { id } => {
                client.delete(&format!("devices/{id}")).await?;
                Ok(say("Revoked.")?)
            }
        }
    }
}

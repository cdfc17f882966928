use std::{net::SocketAddr, path::PathBuf};

use serde::Deserialize;
use url::{Host, Url};

/// `[server]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Settings {
    pub listen: SocketAddr,
    /// The address that other devices use.
    pub public_url: Option<Url>,
    pub tls: Option<Tls>,
    /// Accepts that credentials cross a network unencrypted.
    pub allow_plain_http: bool,
}

/// PEM files. A relative path begins in the home folder.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Default for Settings {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 7878).into(), public_url: None, tls: None, allow_plain_http: false }
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let settings = Self::deserialize(deserializer)?;
        settings.mistake().map_or(Ok(settings), |mistake| Err(serde::de::Error::custom(mistake)))
    }
}

impl Settings {
    /// Plain HTTP is served beyond this machine.
    pub fn is_exposed(&self) -> bool {
        self.tls.is_none() && !self.listen.ip().is_loopback()
            || self.public_url.as_ref().is_some_and(crosses_a_network_unencrypted)
    }

    fn mistake(&self) -> Option<&'static str> {
        let url = self.public_url.as_ref();
        let is_origin = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
        if url.is_some_and(|url| !is_origin(url) || !matches!(url.scheme(), "http" | "https")) {
            return Some("`public_url` must be an address without a path, such as https://bot.example.com");
        }
        if self.tls.is_some() && url.is_none_or(|url| url.scheme() != "https") {
            return Some("`tls` needs a `public_url` that begins with https:// and has the certificate's name");
        }
        (self.is_exposed() && !self.allow_plain_http).then_some(
            "this would serve plain HTTP beyond this machine. Use `tls`, or listen on 127.0.0.1 behind an HTTPS \
             proxy, or set `allow_plain_http = true`",
        )
    }
}

pub fn crosses_a_network_unencrypted(url: &Url) -> bool {
    url.scheme() != "https" && !is_loopback(url)
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

//! Which addresses may be reached: public ones, and private ones that the configuration lists.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde::Deserialize;
use url::{Host, Url};

use super::{FetchError, Web};

/// The blocks of IANA's special-purpose registry that are not globally reachable, then multicast and all above it.
const SPECIAL_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let within =
                |&(block, bits): &([u8; 4], u32)| (address.to_bits() ^ u32::from_be_bytes(block)) >> (32 - bits) == 0;
            !SPECIAL_V4.iter().any(within)
        }
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried = |high: u16, low: u16| is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => carried(high, low),
        // Teredo and other protocols' blocks, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// A private name or address that may be reached, on one port or on all.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Listed {
    host: String,
    port: Option<u16>,
}

impl TryFrom<String> for Listed {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str = "expected a name or an address, such as nas.local or 192.168.1.5:8080";
        let text = text.trim().rsplit("://").next().unwrap_or_default().trim_end_matches('/');
        let url = Url::parse(&format!("http://{text}")).ok().filter(|url| url.path() == "/").ok_or(EXPECTED)?;
        // The parser drops a port that is the scheme's own.
        Ok(Self { host: host(&url).into(), port: url.port().or(text.ends_with(":80").then_some(80)) })
    }
}

/// A final dot makes no other site.
pub(super) fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

impl Web {
    /// Refuses what can be refused without a name lookup, which would itself carry the name to a stranger.
    pub fn screen(&self, url: &Url) -> Result<(), FetchError> {
        match url.host().filter(|_| matches!(url.scheme(), "http" | "https")).ok_or(FetchError::Scheme)? {
            Host::Ipv4(address) => self.admit(url, address.into()),
            Host::Ipv6(address) => self.admit(url, address.into()),
            Host::Domain(_) => Ok(()),
        }
    }

    /// The addresses of `url`, if every one of them may be reached.
    pub(crate) async fn resolve(&self, url: &Url) -> Result<Vec<SocketAddr>, FetchError> {
        self.screen(url)?;
        let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let found = tokio::net::lookup_host((name, url.port_or_known_default().unwrap_or_default())).await;
        let addresses: Vec<_> = found.map_err(|_| FetchError::UnknownHost(name.into()))?.collect();
        addresses.iter().try_for_each(|address| self.admit(url, address.ip()))?;
        Ok(addresses)
    }

    fn admit(&self, url: &Url, address: IpAddr) -> Result<(), FetchError> {
        let covers = |listed: &Listed| {
            listed.host == host(url) && (listed.port.is_none() || listed.port == url.port_or_known_default())
        };
        let admitted = is_public(address) || self.settings.get().private.iter().any(covers);
        admitted.then_some(()).ok_or_else(|| FetchError::Private(host(url).into()))
    }
}

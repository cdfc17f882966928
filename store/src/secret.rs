//! Secrets, and the one place that keeps them out of text.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    fmt,
    path::PathBuf,
    sync::{PoisonError, RwLock},
};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de::Error as _};

/// Shorter values are placeholders, such as a local server's `none`, and would match ordinary words.
const SHORTEST_REDACTED: usize = 12;

/// Every secret that this process has seen. It is global because the log is.
static KNOWN: RwLock<Vec<Secret>> = RwLock::new(Vec::new());

/// The files that they were read from, which the sandbox keeps closed.
static FILES: RwLock<BTreeSet<PathBuf>> = RwLock::new(BTreeSet::new());

/// A key or token. In the configuration it is a string, `{ env = "NAME" }` or `{ file = "PATH" }`.
#[derive(Clone)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(value: &str) -> Self {
        let secret = Self(value.trim().into());
        let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
        if secret.expose().len() >= SHORTEST_REDACTED && !known.contains(&secret) {
            known.push(secret.clone());
        }
        secret
    }

    /// 256 random bits, in hexadecimal.
    pub fn random() -> Self {
        Self::new(&format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>()))
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        subtle::ConstantTimeEq::ct_eq(self.expose().as_bytes(), other.expose().as_bytes()).into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, deny_unknown_fields)]
        #[serde(expecting = "expected a string in quotes, {{ env = \"NAME\" }} or {{ file = \"PATH\" }}")]
        enum Source {
            Inline(String),
            Env { env: String },
            File { file: PathBuf },
        }
        // The errors name neither variable nor path: people paste the secret itself there.
        let value = match Source::deserialize(deserializer)? {
            Source::Inline(value) => value,
            Source::Env { env } => {
                std::env::var(env).map_err(|_| D::Error::custom("that environment variable is not set"))?
            }
            Source::File { file } => {
                let value = crate::text::read(&file)
                    .map_err(|cause| D::Error::custom(format!("that file cannot be read: {cause}")))?;
                FILES.write().unwrap_or_else(PoisonError::into_inner).insert(file);
                value
            }
        };
        if value.trim().contains(char::is_control) {
            return Err(D::Error::custom("a secret must be one line of text"));
        }
        Ok(Self::new(&value))
    }
}

pub fn files() -> BTreeSet<PathBuf> {
    FILES.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Replaces every known secret in `text`.
pub fn redact(text: &str) -> Cow<'_, str> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    known.iter().map(Secret::expose).fold(Cow::Borrowed(text), |text, secret| {
        if text.contains(secret) { text.replace(secret, "[secret]").into() } else { text }
    })
}

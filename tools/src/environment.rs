//! The `env` of an MCP server or an ACP agent.

use std::{collections::BTreeMap, env, path::PathBuf};

use nightjar_store::Secret;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;
use url::Url;

use crate::sandbox::Policy;

const TELLING: [&str; 8] = ["KEY", "TOKEN", "SECRET", "PASS", "PWD", "AUTH", "CREDENTIAL", "COOKIE"];

/// It is never stored, since it holds keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment(BTreeMap<String, Variable>);

/// A secret is cut out of every text, which would ruin those that name a configured folder, site or model.
#[derive(Clone, Debug, PartialEq)]
enum Variable {
    Plain(String),
    Secret(Secret),
}

impl Environment {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn exposed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, variable)| match variable {
            Variable::Plain(value) => (name.as_str(), value.as_str()),
            Variable::Secret(secret) => (name.as_str(), secret.expose()),
        })
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.exposed().find_map(|(known, value)| (known == name).then_some(value))
    }

    pub fn over(&self, policy: Policy) -> Policy {
        self.exposed().fold(policy, |policy, (name, value)| policy.env(name, value))
    }

    /// On its `PATH`, or else the Host's. Relative folders are passed over: they may lead into a worker's.
    pub fn find_program(&self, name: impl AsRef<std::path::Path>) -> Option<PathBuf> {
        let path = self.get("PATH").map(Into::into).or_else(|| env::var_os("PATH")).unwrap_or_default();
        env::split_paths(&path).map(|folder| folder.join(&name)).find(|path| path.is_absolute() && path.is_file())
    }
}

impl<'de> Deserialize<'de> for Environment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = |(name, value): (String, Value)| {
            let mistake = |why| D::Error::custom(format!("{name}: {why}"));
            let variable = match value {
                Value::String(text) if is_plain(&name, &text) => Variable::Plain(text),
                Value::Number(_) | Value::Bool(_) => Variable::Plain(value.to_string()),
                secret => Variable::Secret(Secret::deserialize(secret).map_err(mistake)?),
            };
            Ok((name, variable))
        };
        BTreeMap::deserialize(deserializer)?.into_iter().map(read).collect::<Result<_, _>>().map(Self)
    }
}

/// A path, a bare site, a model, several lines, or words without a digit, under a name that does not say otherwise.
fn is_plain(name: &str, value: &str) -> bool {
    let name = name.to_uppercase().replace("AUTHOR_", "");
    let is_site = Url::parse(value).is_ok_and(|url| url.origin().ascii_serialization() == value.trim_end_matches('/'));
    let is_words = !value.contains(|c: char| c.is_ascii_digit() || c == ':') || value.trim().contains('\n');
    let is_harmless = value.starts_with('/') || is_site || is_words || name.ends_with("MODEL");
    is_harmless && !TELLING.iter().any(|word| name.contains(word))
}

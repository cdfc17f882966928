use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::MemoryError;

/// A file in `bot/`. No name can lead out of that folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum File {
    Agents,
    Soul,
    User,
    #[default]
    Memory,
    Draft(String),
}

impl File {
    /// Those that are part of every request, in their order there.
    pub(super) const STANDING: [Self; 4] = [Self::Agents, Self::Soul, Self::User, Self::Memory];

    /// In bytes.
    pub fn largest(&self) -> usize {
        if matches!(self, Self::Draft(_)) { 128 << 10 } else { 24 << 10 }
    }

    /// The model obeys it, so only the owner may change it.
    pub(super) fn instructs(&self) -> bool {
        matches!(self, Self::Agents | Self::Soul | Self::User)
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.to_string().eq_ignore_ascii_case(name)
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agents => f.write_str("AGENTS.md"),
            Self::Soul => f.write_str("SOUL.md"),
            Self::User => f.write_str("USER.md"),
            Self::Memory => f.write_str("MEMORY.md"),
            Self::Draft(name) => write!(f, "drafts/{name}"),
        }
    }
}

impl FromStr for File {
    type Err = MemoryError;

    fn from_str(name: &str) -> Result<Self, MemoryError> {
        let is_plain = |name: &&str| {
            (1..=100).contains(&name.len())
                && !name.starts_with('.')
                && name.chars().all(|c| c.is_alphanumeric() || " ._-".contains(c))
        };
        let draft = name.strip_prefix("drafts/").filter(is_plain).map(|name| Self::Draft(name.into()));
        draft.or(Self::STANDING.into_iter().find(|file| file.is_named(name))).ok_or_else(|| {
            MemoryError::Refused(
                "a file is MEMORY.md, AGENTS.md, SOUL.md, USER.md, or drafts/NAME with a name of letters, digits, \
                 spaces, dots and dashes"
                    .into(),
            )
        })
    }
}

impl TryFrom<String> for File {
    type Error = MemoryError;

    fn try_from(name: String) -> Result<Self, MemoryError> {
        name.parse()
    }
}

impl From<File> for String {
    fn from(file: File) -> Self {
        file.to_string()
    }
}

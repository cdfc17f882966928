use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a permission is for. Each names its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A tool's name.
    Tool,
    /// A host name.
    Site,
    /// A command that has the network.
    Network,
    /// A file or folder beyond the sandbox.
    Path,
    /// A command that runs outside the sandbox.
    Unsandboxed,
    /// A skill, with the secrets that it is given.
    Skill,
    /// An MCP server that drives a browser.
    Browser,
    /// A folder that is not a configured project.
    Project,
    /// An ACP agent, and what it asks to do.
    Agent,
    /// The command of a schedule's check.
    Check,
    /// `unattended`: setting a schedule going without the owner.
    Schedule,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Something that can be granted, written `kind:subject`. A grant covers exactly that subject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(transparent)]
#[sqlx(transparent)]
pub struct Permission(String);

impl Permission {
    pub fn new(kind: Kind, subject: &str) -> Self {
        Self(format!("{kind}:{subject}"))
    }

    pub fn tool(name: &str) -> Self {
        Self::new(Kind::Tool, name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

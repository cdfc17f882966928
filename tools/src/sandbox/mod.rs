//! Runs commands, and opens files, under a [`Policy`].
//!
//! Every process ends with the command that started it, with its [`Processes`], and with the Host.

mod beneath;
mod command;
mod keeper;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
mod output;
mod policy;
mod processes;
#[cfg(target_os = "linux")]
mod syscalls;
mod toolchains;

use std::{io, path::PathBuf, sync::LazyLock};

pub use beneath::open_without_links;
pub(crate) use beneath::{Entry, Folder};
pub use command::Command;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(not(target_os = "linux"))]
use macos as platform;
pub use output::{Captured, Ending, Output};
pub(crate) use policy::Rules;
pub use policy::{Access, Policy};
pub use processes::{Process, Processes};

/// What a machine can enforce.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Unavailable,
    /// With seccomp. `version` is that of Landlock's interface.
    Landlock {
        version: i32,
        namespaces: Namespaces,
    },
    Seatbelt,
}

/// How a command gets processes, mounts and a network of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespaces {
    Unavailable,
    Privileged,
    ThroughUser,
}

impl Isolation {
    /// Found by trying, the first time that it is asked.
    pub fn of_this_machine() -> Self {
        static FOUND: LazyLock<Isolation> = LazyLock::new(platform::probe);
        *FOUND
    }

    pub fn is_available(self) -> bool {
        self != Self::Unavailable
    }

    /// What is not enforced, in words for the owner.
    pub fn gaps(self) -> Vec<&'static str> {
        match self {
            Self::Unavailable => vec!["there is no sandbox (it needs Landlock, of Linux 5.19), so every command asks"],
            Self::Seatbelt => vec!["tests cannot listen on loopback", "a process that calls setsid is not ended"],
            Self::Landlock { version, namespaces } => {
                let shared = namespaces == Namespaces::Unavailable;
                let gaps = [
                    (shared, "without user namespaces, tests cannot listen on loopback"),
                    (shared, "without user namespaces, a command can change the modes and times of your files"),
                    (shared && version < 6, "before Linux 6.12, a command can signal your other processes"),
                    (version < 9, "this kernel cannot tell Unix sockets apart, so a command gets none"),
                ];
                gaps.into_iter().filter_map(|(applies, gap)| applies.then_some(gap)).collect()
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("this machine has no sandbox")]
    Unavailable,
    #[error("{program} could not be started in {}: {cause}", .folder.display())]
    Start { program: String, folder: PathBuf, cause: io::Error },
    #[error("refused: {} is part of the Host's own configuration, database and secrets", .0.display())]
    State(PathBuf),
    #[error("refused: {} is outside the folders that may be {}", .0.display(), .1.participle())]
    Outside(PathBuf, Access),
    #[error("{} is larger than {} MiB. Use Shell", .0.display(), .1 >> 20)]
    TooLarge(PathBuf, u64),
    #[error("{}: {cause}", .path.display())]
    File { path: PathBuf, cause: io::Error },
}

impl SandboxError {
    pub(crate) fn file<E: Into<io::Error>>(path: impl Into<PathBuf>) -> impl FnOnce(E) -> Self {
        move |cause| Self::File { path: path.into(), cause: cause.into() }
    }
}

impl From<SandboxError> for nightjar_agent::ToolError {
    fn from(error: SandboxError) -> Self {
        Self::Failed(error.to_string())
    }
}

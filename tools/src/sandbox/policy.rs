//! What a command or a file tool may reach. The kernel's rules and the file tools' checks are both drawn from it.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

use nightjar_store::{Home, secret};

use super::{Folder, Isolation, Processes, SandboxError, toolchains::Toolchains};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    pub(super) fn participle(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "written",
        }
    }
}

/// Opens the system and toolchains for reading, and the working and temporary folders for writing.
///
/// To open a folder does not open Nightjar's state or the user's home if they lie beneath it. A folder inside either
/// is opened by naming it. Paths are resolved as they are named, so name none that a worker could replace by a link.
#[derive(Clone, Debug)]
pub struct Policy {
    working: PathBuf,
    temporary: PathBuf,
    state: PathBuf,
    opened: Vec<(PathBuf, Access)>,
    pub(super) network: bool,
    pub(super) sandboxed: bool,
    pub(super) environment: BTreeMap<OsString, OsString>,
    pub(super) processes: Processes,
    isolation: Option<Isolation>,
}

impl Policy {
    /// `name`, such as `worker-7`, names the temporary folder. That is also `$HOME`, and lasts until it is removed.
    pub fn new(home: &Home, name: &str, working: impl AsRef<Path>) -> Self {
        let (state, working) = (real(home.path()), real(working.as_ref()));
        let temporary = state.join("tmp").join(name);
        Self {
            opened: vec![(working.clone(), Access::Write), (temporary.clone(), Access::Write)],
            working,
            temporary,
            state,
            network: false,
            sandboxed: true,
            environment: BTreeMap::new(),
            processes: Processes::default(),
            isolation: None,
        }
    }

    #[must_use]
    pub fn readable(self, path: impl AsRef<Path>) -> Self {
        self.opening(real(path.as_ref()), Access::Read)
    }

    #[must_use]
    pub fn writable(self, path: impl AsRef<Path>) -> Self {
        self.opening(real(path.as_ref()), Access::Write)
    }

    /// For a path that is resolved already, and must not be resolved again.
    pub(crate) fn opening(mut self, path: PathBuf, access: Access) -> Self {
        self.opened.push((path, access));
        self
    }

    #[must_use]
    pub fn with_network(self) -> Self {
        Self { network: true, ..self }
    }

    /// Is laid over the clean environment.
    #[must_use]
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.environment.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    /// Opens a path. One in the user's home also appears at the same place in the command's `$HOME`.
    pub fn lending(self, path: &Path, access: Access) -> Result<Self, SandboxError> {
        let within = std::env::home_dir().and_then(|home| Some(self.temporary.join(path.strip_prefix(home).ok()?)));
        if let Some(link) = within.filter(|link| path.exists() && *link != self.temporary) {
            let (folder, name) = Folder::holding(&link, true).map_err(SandboxError::file(&link))?;
            // It is there already after the first time.
            let _ = rustix::fs::symlinkat(path, folder.0, name);
        }
        Ok(self.opening(real(path), access))
    }

    /// Commands may do whatever the user may. Their processes are still ended, and their environment is still clean.
    #[must_use]
    pub fn unsandboxed(self) -> Self {
        Self { sandboxed: false, network: true, ..self }
    }

    /// For commands that no model wrote, which must work on a machine with no sandbox too.
    #[must_use]
    pub fn or_unsandboxed(self) -> Self {
        if self.isolation().is_available() { self } else { self.unsandboxed() }
    }

    /// Counts its commands among these, so that they can be ended together.
    #[must_use]
    pub fn among(self, processes: &Processes) -> Self {
        Self { processes: processes.clone(), ..self }
    }

    /// Uses less than this machine offers.
    #[must_use]
    pub fn isolated_by(self, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation), ..self }
    }

    pub fn isolation(&self) -> Isolation {
        self.isolation.unwrap_or_else(Isolation::of_this_machine)
    }

    pub fn working(&self) -> &Path {
        &self.working
    }

    pub fn temporary(&self) -> &Path {
        &self.temporary
    }

    pub(crate) fn has_network(&self) -> bool {
        self.network
    }

    pub(crate) fn is_sandboxed(&self) -> bool {
        self.sandboxed
    }

    pub fn processes(&self) -> &Processes {
        &self.processes
    }

    /// Where a path leads just now, if that may be reached. Only [`Policy::read`] and its kin are safe from a race.
    pub fn check(&self, path: impl AsRef<Path>, access: Access) -> Result<PathBuf, SandboxError> {
        let path = self.resolve(path.as_ref());
        let rules = self.rules();
        match rules.allow(&path, access) {
            true => Ok(path),
            false if rules.is_state(&path) && !rules.allow(&path, Access::Read) => Err(SandboxError::State(path)),
            false => Err(SandboxError::Outside(path, access)),
        }
    }

    /// `~` is the user's home, and a relative path begins at the working folder.
    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        let in_home = path.strip_prefix("~").ok().zip(Toolchains::get().home.as_ref());
        real(&in_home.map_or_else(|| self.working.join(path), |(rest, home)| home.join(rest)))
    }

    pub(crate) fn rules(&self) -> Rules {
        let toolchains = Toolchains::get();
        let secrets = secret::files().into_iter().map(|file| real(&file));
        let state: Vec<_> = secrets.chain([self.state.clone()]).collect();
        let system = toolchains.readable.iter().filter(|path| !path.starts_with(&self.state));
        let opened = system.map(|path| (path.clone(), Access::Read)).chain(self.opened.iter().cloned());
        Rules {
            opened: opened.filter(|(path, _)| !state.contains(path)).collect(),
            closed: state.iter().chain(&toolchains.private).cloned().collect(),
            state,
        }
    }
}

pub(crate) struct Rules {
    pub(super) opened: Vec<(PathBuf, Access)>,
    /// Not opened by a folder above them.
    closed: Vec<PathBuf>,
    state: Vec<PathBuf>,
}

impl Rules {
    /// `path` holds no link.
    pub fn allow(&self, path: &Path, access: Access) -> bool {
        let covers = |root: &Path| path.starts_with(root) && !self.closed_beneath(root).any(|c| path.starts_with(c));
        self.opened.iter().any(|(root, given)| *given >= access && covers(root))
    }

    pub fn is_state(&self, path: &Path) -> bool {
        self.state.iter().any(|state| path.starts_with(state))
    }

    pub(super) fn closed_beneath<'a>(&'a self, root: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        self.closed.iter().filter(move |closed| closed.starts_with(root) && *closed != root)
    }
}

/// Follows the links in as much of `path` as exists.
pub(super) fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolved = path.ancestors().find_map(|known| {
        let mut real = fs::canonicalize(known).ok()?;
        real.extend(path.strip_prefix(known).ok()?);
        Some(real)
    });
    resolved.unwrap_or(path)
}

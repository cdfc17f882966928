//! From a profile to a running program, and what that program may reach.

use std::path::{Path, PathBuf};

use nightjar_tools::sandbox::{Access, Isolation, Process};

use super::Agent;
use crate::{Profile, WorkerError, settings::expand};

/// Programs that only carry the conversation to another machine. They need the owner's keys and sockets.
const CARRIERS: [&str; 4] = ["ssh", "docker", "podman", "kubectl"];

/// What a well-known agent is lent of the owner's own installation. All else that it keeps goes to its own `$HOME`.
struct Known {
    /// Begins a word of its command.
    name: &'static str,
    /// A file of nothing but tokens, which it must be able to refresh.
    login: Option<&'static str>,
    /// Only read: what is written here would run outside the sandbox when the owner next starts that agent.
    settings: &'static [(&'static str, &'static [&'static str])],
}

#[rustfmt::skip]
const KNOWN: [Known; 3] = [
    Known {
        name: "claude",
        login: Some("~/.claude/.credentials.json"),
        settings: &[("~/.claude", &["settings.json", "CLAUDE.md", "agents", "commands", "hooks", "plugins", "skills"])],
    },
    Known {
        name: "codex",
        login: Some("~/.codex/auth.json"),
        settings: &[("~/.codex", &["config.toml", "AGENTS.md", "prompts", "rules"])],
    },
    Known {
        name: "opencode",
        // Its file of logins can name a site from which settings are loaded.
        login: None,
        settings: &[
            ("~/.local/share/opencode", &["auth.json"]),
            ("~/.config/opencode", &[
                "opencode.json", "opencode.jsonc", "config.json", "AGENTS.md", "agent", "agents", "command", "commands",
                "skill", "skills",
            ]),
        ],
    },
];

impl Profile {
    pub fn is_agent(&self) -> bool {
        !self.command.is_empty()
    }

    pub(crate) fn has_agent_settings(&self) -> bool {
        let has_lists = !self.env.is_empty() || !self.readable.is_empty() || self.writable.is_some();
        has_lists || self.sandbox.is_some() || self.folder.is_some()
    }

    /// Its agent works where the Host can measure nothing.
    pub fn is_remote(&self) -> bool {
        self.is_agent() && (self.is_carried() || self.folder.is_some())
    }

    fn is_carried(&self) -> bool {
        self.command.first().is_some_and(|program| CARRIERS.iter().any(|name| Path::new(program).ends_with(name)))
    }

    pub(super) fn is_confined(&self) -> bool {
        self.sandbox.unwrap_or(!self.is_carried())
    }

    /// Finds its agent's program, or says why the profile cannot be used as it is written.
    pub(crate) fn agent_program(&self) -> Result<PathBuf, String> {
        if self.model.is_some() || self.effort.is_some() || self.budget.is_some() {
            return Err("`model`, `effort` and `budget` cannot be enforced on an ACP agent".into());
        }
        if self.is_confined() && !Isolation::of_this_machine().is_available() {
            return Err("this machine has no sandbox for its agent, and it does not say `sandbox = false`".into());
        }
        if let Some(path) =
            self.readable.iter().chain(self.writable.iter().flatten()).find(|path| expand(path).is_none())
        {
            return Err(format!("{path} must begin with / or ~/"));
        }
        let name = self.command.first().map_or("", String::as_str);
        let found = self.env.find_program(expand(name).unwrap_or_else(|| name.into()));
        found.ok_or_else(|| format!("its program {name} is not installed"))
    }

    fn lent(&self) -> Vec<(PathBuf, Access)> {
        let writable = |path: &str| Some((expand(path)?, Access::Write));
        if let Some(named) = &self.writable {
            return named.iter().filter_map(|path| writable(path)).collect();
        }
        let words: Vec<_> = self.command.iter().filter_map(|part| Path::new(part).file_name()?.to_str()).collect();
        let known = KNOWN.iter().find(|known| words.iter().any(|word| word.starts_with(known.name)));
        let Some(Known { login, settings, .. }) = known else { return Vec::new() };
        let settings = settings.iter().flat_map(|(folder, names)| {
            names.iter().filter_map(move |name| Some((expand(folder)?.join(name), Access::Read)))
        });
        settings.chain(login.and_then(writable)).collect()
    }
}

impl Agent<'_> {
    pub(super) fn folder(&self) -> PathBuf {
        self.worker.profile.folder.clone().unwrap_or_else(|| self.workers.bare_policy(self.worker).working().into())
    }

    pub(super) async fn launch(&self) -> Result<Process, WorkerError> {
        let (settings, stored) = (self.workers.settings.get(), &self.worker.profile);
        // Only the configuration has the environment, and its keys are meant for the command that is there now.
        let now = settings.profiles.get(&self.worker.profile_name).filter(|now| now.command == stored.command);
        let profile = now.ok_or_else(|| WorkerError::refused("its profile's command has changed. Continue from it"))?;
        let program = profile.agent_program().map_err(WorkerError::Refused)?;
        let mut policy = self.workers.policy(self.worker)?.with_network();
        if profile.is_confined() {
            let files = profile.command[1..].iter().map(PathBuf::from).chain([program.clone()]);
            policy = files.filter_map(|file| installation(&file)).fold(policy, |policy, path| policy.readable(path));
            policy = profile.readable.iter().filter_map(|path| expand(path)).fold(policy, |it, path| it.readable(path));
            policy = profile.lent().iter().try_fold(policy, |policy, (path, access)| policy.lending(path, *access))?;
        } else {
            policy = policy.unsandboxed();
        }
        Ok(profile.env.over(policy).command(program).args(&profile.command[1..]).spawn().await?)
    }
}

/// What must be readable for a file that the command names to run: itself, or the packages that it is one of.
fn installation(file: &Path) -> Option<PathBuf> {
    let real = file.canonicalize().ok().filter(|real| file.is_absolute() && real.is_file())?;
    Some(real.ancestors().filter(|folder| folder.ends_with("node_modules")).last().unwrap_or(&real).into())
}

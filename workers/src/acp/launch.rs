//! From a profile to a running program, and what that program may reach.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use nightjar_store::Secret;
use nightjar_tools::sandbox::{Isolation, Process};
use serde::{Deserialize, Deserializer, de::Error as _};

use super::Agent;
use crate::{Profile, WorkerError, settings::expand};

/// Programs that only carry the conversation to another machine. They need the owner's keys and sockets.
const CARRIERS: [&str; 4] = ["ssh", "docker", "podman", "kubectl"];

/// Where the well-known agents keep their logins, by a word in their command.
const LOGINS: [(&str, &[&str]); 3] = [
    ("claude", &["~/.claude"]),
    ("codex", &["~/.codex"]),
    ("opencode", &["~/.local/share/opencode", "~/.config/opencode"]),
];

/// A profile's `env`. It is never stored, since it holds keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment(BTreeMap<String, Variable>);

#[derive(Clone, Debug, PartialEq)]
enum Variable {
    Plain(String),
    Hidden(Secret),
}

impl<'de> Deserialize<'de> for Environment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A secret is removed from every text, which must not happen to a path or a model's name.
        let variable = |(name, value): (String, serde_json::Value)| {
            let is_key = ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.to_uppercase().contains(word));
            match value.as_str().filter(|_| !is_key) {
                Some(text) => Ok((name, Variable::Plain(text.into()))),
                None => match Secret::deserialize(value) {
                    Ok(secret) => Ok((name, Variable::Hidden(secret))),
                    Err(why) => Err(D::Error::custom(format!("{name}: {why}"))),
                },
            }
        };
        BTreeMap::deserialize(deserializer)?.into_iter().map(variable).collect::<Result<_, _>>().map(Self)
    }
}

impl Profile {
    pub fn is_agent(&self) -> bool {
        !self.command.is_empty()
    }

    pub(crate) fn has_agent_settings(&self) -> bool {
        let has_lists = !self.env.0.is_empty() || !self.readable.is_empty() || self.writable.is_some();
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
        let path = self.env.0.get("PATH").map(|path| path.text().into()).or_else(|| env::var_os("PATH"));
        let on_path = env::split_paths(path.as_deref().unwrap_or_default()).map(|folder| folder.join(name));
        // A relative path would be looked up in the worker's folder.
        let mut candidates = expand(name).into_iter().chain(on_path).filter(|path| path.is_absolute());
        candidates.find(|path| path.is_file()).ok_or_else(|| format!("its program {name} is not installed"))
    }

    fn login_folders(&self) -> Vec<PathBuf> {
        let is_named = |word: &str| {
            let mut names = self.command.iter().filter_map(|part| Path::new(part).file_name()?.to_str());
            names.any(|name| name.starts_with(word))
        };
        let usual = LOGINS.iter().find(|(word, _)| is_named(word)).map_or(&[][..], |(_, folders)| folders);
        match &self.writable {
            Some(named) => named.iter().filter_map(|path| expand(path)).collect(),
            None => usual.iter().filter_map(|path| expand(path)).collect(),
        }
    }
}

impl Variable {
    fn text(&self) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::Hidden(secret) => secret.expose(),
        }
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
            policy = profile.login_folders().iter().try_fold(policy, |policy, folder| policy.lending(folder))?;
        } else {
            policy = policy.unsandboxed();
        }
        policy = profile.env.0.iter().fold(policy, |policy, (name, value)| policy.env(name, value.text()));
        Ok(policy.command(program).args(&profile.command[1..]).spawn().await?)
    }
}

/// What must be readable for a file that the command names to run: itself, or the packages that it is one of.
fn installation(file: &Path) -> Option<PathBuf> {
    let real = file.canonicalize().ok().filter(|real| file.is_absolute() && real.is_file())?;
    Some(real.ancestors().filter(|folder| folder.ends_with("node_modules")).last().unwrap_or(&real).into())
}

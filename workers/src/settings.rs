//! `[workers]`, `[workers.NAME]` and `[projects.NAME]`.

use std::{
    collections::BTreeMap,
    fmt,
    num::NonZeroUsize,
    path::{Component, PathBuf},
    time::Duration,
};

use nightjar_agent::spend::Budget;
use nightjar_store::{
    SessionId,
    inbox::{self, Body, NewInput},
    json_column,
    text::shorten,
};
use nightjar_tools::Environment;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error as _, MapAccess, Visitor},
};

use crate::{WorkerError, Workers};

const LONGEST_DESCRIPTION: usize = 200;

/// The profile that is there without being configured.
pub const DEFAULT_PROFILE: &str = "default";

/// `[workers]`. Every other key in it names a profile.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub max_running: usize,
    pub max_auto_rework: u32,
    pub profiles: BTreeMap<String, Profile>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_running: 4, max_auto_rework: 2, profiles: [(DEFAULT_PROFILE.into(), Profile::default())].into() }
    }
}

// Not `flatten`, which loses the line and key of a mistake.
impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Settings {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        while let Some(key) = table.next_key::<String>()? {
            match key.as_str() {
                "max_running" => self.max_running = table.next_value::<NonZeroUsize>()?.get(),
                "max_auto_rework" => self.max_auto_rework = table.next_value()?,
                _ => drop(self.profiles.insert(key, table.next_value()?)),
            }
        }
        Ok(self)
    }
}

/// `[workers.NAME]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "max_running, max_auto_rework, or a profile's table")]
pub struct Profile {
    /// For the Bot, which chooses by it.
    pub description: String,
    /// A `[models.NAME]`. Without one, the Bot's model.
    pub model: Option<String>,
    pub effort: Option<String>,
    /// This and the timeout are for each Run.
    pub budget: Option<Budget>,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Starts an ACP agent. The settings below are for that alone.
    pub command: Vec<String>,
    #[serde(skip_serializing)]
    pub env: Environment,
    pub readable: Vec<String>,
    pub writable: Option<Vec<String>>,
    pub sandbox: Option<bool>,
    /// Its working folder on another machine.
    pub folder: Option<PathBuf>,
}

json_column!(Profile);

impl Profile {
    /// The one that is enforced.
    pub fn budget(&self) -> Budget {
        self.budget.unwrap_or(if self.is_agent() { Budget::UNLIMITED } else { Budget::dollars(5.0) })
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            description: String::new(),
            model: None,
            effort: None,
            budget: None,
            timeout: Duration::from_secs(3600),
            command: Vec::new(),
            env: Environment::default(),
            readable: Vec::new(),
            writable: None,
            sandbox: None,
            folder: None,
        }
    }
}

impl Workers {
    /// The profiles and the projects, in words for the Bot.
    pub fn choices(&self) -> [String; 2] {
        let profile = |(name, profile): (&String, &Profile)| match profile.description.as_str() {
            "" => name.clone(),
            description => format!("{name} ({})", shorten(description, LONGEST_DESCRIPTION)),
        };
        let profiles: Vec<_> = self.settings.get().profiles.iter().map(profile).collect();
        let projects: Vec<_> = self.projects.get().keys().cloned().chain(["a folder's absolute path".into()]).collect();
        [profiles.join(", "), projects.join(", ")]
    }

    /// Puts new settings in force. The Bot's tools stay as they were written, so it is told what has changed.
    pub async fn configure(&self, settings: Settings, projects: Projects) -> nightjar_store::Result<()> {
        let earlier = self.choices();
        self.settings.set(settings);
        self.projects.set(projects);
        // The queue may have more room.
        self.db.announce(inbox::FOR_WORKER);
        let now @ [profiles, projects] = &self.choices();
        if *now == earlier {
            return Ok(());
        }
        let note =
            Body::text(format!("For SessionCreate, the profiles are now: {profiles}. The projects: {projects}."));
        let mut tx = self.db.write().await?;
        inbox::push(&mut tx, NewInput::note(SessionId::BOT, note)).await?;
        tx.commit().await
    }
}

pub type Projects = BTreeMap<String, Project>;

/// `[projects.NAME]`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    #[serde(deserialize_with = "absolute")]
    pub path: PathBuf,
    /// Run in each new checkout, in the sandbox but with the network.
    pub setup: Option<String>,
    /// Files that git does not track, such as `.env`, for each new checkout.
    #[serde(default, deserialize_with = "inside")]
    pub copy: Vec<PathBuf>,
    /// Variables such as `npm_config_cache`. Each names a folder that lasts, and that the project's workers share.
    #[serde(default, deserialize_with = "variables")]
    pub caches: Vec<String>,
}

/// Takes `~` for the home folder. `None` for a path that is relative to anything else.
pub(crate) fn expand(path: &str) -> Option<PathBuf> {
    let path = PathBuf::from(path.trim());
    match path.strip_prefix("~") {
        Ok(rest) => Some(std::env::home_dir()?.join(rest)),
        Err(_) => path.is_absolute().then_some(path),
    }
}

fn absolute<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    expand(&String::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("the path must begin with / or ~/"))
}

fn inside<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    let tidy = |path: PathBuf| {
        let parts = || path.components().filter(|part| *part != Component::CurDir);
        let stays = parts().next().is_some() && parts().all(|part| matches!(part, Component::Normal(_)));
        stays.then(|| parts().collect()).ok_or_else(|| D::Error::custom("each must be a path inside the project"))
    };
    Vec::deserialize(deserializer)?.into_iter().map(tidy).collect()
}

fn variables<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let names = Vec::<String>::deserialize(deserializer)?;
    // Every package manager's has an underscore or is in capitals, so "npm" is a mistake.
    let is_variable = |name: &String| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && name.contains(|c: char| c == '_' || c.is_uppercase())
    };
    let mistake = || D::Error::custom("each must name an environment variable, such as npm_config_cache or CARGO_HOME");
    names.iter().all(is_variable).then_some(names).ok_or_else(mistake)
}

/// Finds a name in any letter case, or says which there are.
pub(crate) fn named<T: Clone>(kind: &str, all: &BTreeMap<String, T>, name: &str) -> Result<(String, T), WorkerError> {
    let similar = || all.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
    all.get_key_value(name).or_else(similar).map(|(name, found)| (name.clone(), found.clone())).ok_or_else(|| {
        let names: Vec<_> = all.keys().collect();
        WorkerError::Refused(format!("there is no such {kind}. Those in the configuration are: {names:?}"))
    })
}

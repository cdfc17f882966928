//! Skills in the Agent Skills format: folders with a `SKILL.md`, read from disk whenever they are asked for.

mod editing;
mod format;
pub(crate) mod run;
mod save;
mod tools;

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::SystemTime,
};

use nightjar_agent::{Tool, ToolError, ranking::Keywords};
use nightjar_store::{Home, Live, Secret, text};
use serde::Deserialize;

pub use editing::{EditError, Listed};

const FILE_NAMES: [&str; 3] = ["SKILL.md", "skill.md", "Skill.md"];
const IN_PROJECTS: [&str; 2] = [".agents/skills", ".claude/skills"];
const LARGEST_FILE: u64 = 256 << 10;
const MOST_IN_A_FOLDER: usize = 5000;

/// `[skills]`
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The only values that a skill can be given. The Host's own environment holds the Host's keys.
    env: BTreeMap<String, Secret>,
}

#[derive(Clone)]
pub struct Skills {
    folder: PathBuf,
    pub settings: Live<Settings>,
    /// Each listed project's own folder, not a worker's clone of it.
    pub projects: Live<BTreeMap<String, PathBuf>>,
    parsed: Arc<Mutex<Parsed>>,
}

type Parsed = HashMap<PathBuf, (Stamp, Arc<Skill>)>;
type Stamp = (Option<SystemTime>, u64);

struct Skill {
    /// Its folder's name, after `project/` if it is a project's.
    name: String,
    file: PathBuf,
    /// Or why it is broken.
    head: Result<format::Head, String>,
    keywords: Keywords,
}

impl Skills {
    pub fn new(home: &Home) -> Self {
        Self { folder: home.skills(), settings: Live::default(), projects: Live::default(), parsed: Arc::default() }
    }

    pub(crate) fn tools(&self) -> [Arc<dyn Tool>; 3] {
        [Arc::new(tools::Search(self.clone())), Arc::new(tools::Load(self.clone())), Arc::new(save::Save(self.clone()))]
    }

    /// Each folder of skills, after the beginning of its skills' names.
    fn roots(&self) -> Vec<(String, PathBuf)> {
        let mut roots = vec![(String::new(), self.folder.clone())];
        for (name, project) in self.projects.get().iter() {
            let folders = IN_PROJECTS.iter().filter_map(|place| inside(project, Path::new(place)).ok());
            roots.extend(folders.map(|folder| (format!("{name}/"), folder)));
        }
        // One is often a link to the other.
        roots.dedup();
        roots
    }

    /// Names only, which takes no more than listing a folder.
    pub(crate) fn names(&self) -> Vec<String> {
        folders(&self.folder).into_iter().map(|(name, _)| name).collect()
    }

    /// Each skill that cannot be used, and why.
    pub fn broken(&self) -> Vec<String> {
        self.scan().iter().filter_map(|skill| skill.head().err()).map(|why| why.to_string()).collect()
    }

    async fn all(&self) -> Vec<Arc<Skill>> {
        let skills = self.clone();
        tokio::task::spawn_blocking(move || skills.scan()).await.unwrap_or_default()
    }

    async fn get(&self, name: &str) -> Result<Arc<Skill>, ToolError> {
        let found = self.all().await.into_iter().find(|skill| skill.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| ToolError::failed("there is no such skill. SkillSearch finds them"))
    }

    /// Reads only the files that have changed since the last time.
    fn scan(&self) -> Vec<Arc<Skill>> {
        let mut parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut earlier, mut all) = (std::mem::take(&mut *parsed), Vec::new());
        for (prefix, root) in self.roots() {
            // A repository's links are somebody else's, and could lead to the Host's own files.
            let is_own = |folder: &Path| prefix.is_empty() || !folder.is_symlink();
            let files = skill_files(&root, &prefix, &is_own, true);
            if files.len() > MOST_IN_A_FOLDER {
                let head = Err(format!("it holds more than {MOST_IN_A_FOLDER} skills, and the rest are left out"));
                all.push(Arc::new(Skill { name: "folder".into(), file: root, head, keywords: Keywords::new("", "") }));
            }
            for (name, file, stamp) in files.into_iter().take(MOST_IN_A_FOLDER) {
                let known = earlier.remove(&file).filter(|(known, skill)| *known == stamp && skill.name == name);
                let skill = known.map_or_else(|| Skill::read(name, file.clone()), |(_, skill)| skill);
                parsed.insert(file, (stamp, skill.clone()));
                all.push(skill);
            }
        }
        all
    }
}

fn folders(root: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
    let named = folders.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
    let mut named: Vec<_> = named.filter(|(name, _)| !name.starts_with('.')).take(MOST_IN_A_FOLDER + 1).collect();
    named.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    named
}

/// A folder with no `SKILL.md` may be a group of skills. One that is neither is kept, so that it is named as broken.
fn skill_files(
    root: &Path,
    prefix: &str,
    is_own: &dyn Fn(&Path) -> bool,
    may_group: bool,
) -> Vec<(String, PathBuf, Stamp)> {
    let mut found = Vec::new();
    for (name, folder) in folders(root).into_iter().filter(|(_, folder)| is_own(folder)) {
        let stamped = |file: PathBuf| fs::metadata(&file).ok().map(|stat| (file, (stat.modified().ok(), stat.len())));
        let own = FILE_NAMES.iter().find_map(|name| stamped(folder.join(name)));
        let name = format!("{prefix}{name}");
        let group = if own.is_none() && may_group {
            skill_files(&folder, &format!("{name}/"), is_own, false)
        } else {
            Vec::new()
        };
        if group.is_empty() && (own.is_some() || may_group) {
            let (file, stamp) = own.unwrap_or_else(|| (folder.join(FILE_NAMES[0]), Stamp::default()));
            found.push((name, file, stamp));
        }
        found.extend(group);
        if found.len() > MOST_IN_A_FOLDER {
            break;
        }
    }
    found
}

/// Where `path` really is, if that is within `folder`.
fn inside(folder: &Path, path: &Path) -> io::Result<PathBuf> {
    let real = folder.join(path).canonicalize()?;
    real.starts_with(folder.canonicalize()?).then_some(real).ok_or_else(|| io::Error::other("it is outside the skill"))
}

/// Its lines end in LF, however they were saved.
fn read_inside(folder: &Path, path: &Path) -> io::Result<String> {
    // Resolving costs more than reading, and a scan reads every skill.
    let is_plain = path.parent() == Some(folder) && !path.is_symlink();
    let path = if is_plain { path.into() } else { inside(folder, path)? };
    match fs::metadata(&path)? {
        stat if stat.is_file() && stat.len() <= LARGEST_FILE => {
            Ok(text::read(&path)?.replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => Err(io::Error::other(format!("it is not a file of at most {} KiB", LARGEST_FILE >> 10))),
    }
}

fn load(file: &Path) -> Result<(format::Head, String), String> {
    format::parse(&read_inside(file.parent().unwrap_or(file), file).map_err(|error| error.to_string())?)
}

impl Skill {
    fn read(name: String, file: PathBuf) -> Arc<Self> {
        let head = load(&file).map(|(head, _)| head);
        let keywords = Keywords::new(&name, head.as_ref().map_or("", |head| &head.description));
        Arc::new(Self { name, file, head, keywords })
    }

    fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    fn head(&self) -> Result<&format::Head, ToolError> {
        self.head.as_ref().map_err(|why| self.broken(why))
    }

    fn broken(&self, why: &str) -> ToolError {
        ToolError::Failed(format!("the skill {} is broken. {}: {why}", self.name, self.file.display()))
    }
}

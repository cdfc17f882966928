//! A worker's private clone, and beside it the record: a bare repository that only the Host writes.
//!
//! Git touches the clone only in the sandbox. Whatever is measured, shown or published is read from the record.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use nightjar_store::{Error, Home, SessionId, text};
use nightjar_tools::sandbox::Policy;
use serde::{Deserialize, Serialize};

use crate::{Project, WorkerError, Workers, programs::Program, worker};

pub(crate) const LARGEST_DIFF_MIB: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkout {
    /// The worker that it was made for. Those that continue that one use it too.
    pub number: SessionId,
    /// The top of the owner's working tree, of which the project may be a part.
    pub source: PathBuf,
    /// The owner's `.git`.
    pub repository: PathBuf,
    /// The owner's commit, from which it began.
    pub origin: String,
    /// The same, or the commit that holds the owner's uncommitted changes. `None` until it has been cloned.
    pub base: Option<String>,
    /// The clone is there, and has been set up.
    pub ready: bool,
    pub published: Option<Published>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Published {
    pub branch: String,
    pub commit: String,
}

pub(crate) struct Snapshot {
    /// The worker's own last commit.
    pub head: String,
    /// With its uncommitted changes.
    pub commit: String,
}

impl Checkout {
    /// `None` for a folder that git does not track.
    pub(crate) async fn of(workers: &Workers, number: SessionId, path: &Path) -> Result<Option<Self>, WorkerError> {
        let Some(source) = path.ancestors().find(|folder| folder.join(".git").exists()) else { return Ok(None) };
        let parse = |folder: &Path| Program::owners(&workers.home, "git", folder).args(["rev-parse"]);
        let repository = source.join(parse(source).args(["--git-common-dir"]).line().await?);
        // A home folder can be a repository of dotfiles, of which a folder in it is no part.
        if source != path && parse(path).args(["--verify", "HEAD:./"]).line().await.is_err() {
            return Ok(None);
        }
        let origin = parse(path).args(["--verify", "HEAD"]).line().await;
        let origin = origin.map_err(|_| WorkerError::refused("the project's repository has no commit yet"))?;
        let repository = repository.canonicalize().map_err(Error::file(&repository))?;
        if !repository.starts_with(source) && worker::has_worked_in(&mut *workers.db.read().await?, source).await? {
            return Err(WorkerError::refused("a worker has written in that folder, and its .git leads out of it"));
        }
        Ok(Some(Self { number, source: source.into(), repository, origin, base: None, ready: false, published: None }))
    }

    pub fn folder(&self, home: &Home) -> PathBuf {
        home.checkouts().join(self.number.to_string())
    }

    pub(crate) fn record(&self, home: &Home) -> PathBuf {
        self.folder(home).with_extension("git")
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.repository.join("objects")
    }

    /// Git in the record, with nobody's configuration.
    pub(crate) fn git(&self, home: &Home) -> Program {
        Program::plain_git(home, &self.record(home))
    }

    /// Git in the owner's repository.
    pub(crate) fn owners_git(&self, home: &Home) -> Program {
        Program::owners(home, "git", &self.source)
    }

    /// A patch that `git apply` takes. `None` if it is larger than [`LARGEST_DIFF_MIB`].
    pub(crate) async fn diff(&self, home: &Home, from: &str, to: &str) -> Result<Option<Vec<u8>>, WorkerError> {
        self.git(home).args(["diff", "--binary", from, to]).bytes(LARGEST_DIFF_MIB << 20).await
    }

    /// The last commit that the owner has, or had from the start.
    fn kept(&self) -> &str {
        self.published.as_ref().map(|published| &published.commit).or(self.base.as_ref()).unwrap_or(&self.origin)
    }

    /// Clones afresh. No worker has been in a clone that is not ready, so what is left of one can go.
    pub(crate) async fn make(
        &mut self,
        workers: &Workers,
        project: &Project,
        uncommitted: bool,
    ) -> Result<(), WorkerError> {
        let home = &workers.home;
        let (work, record) = (self.folder(home), self.record(home));
        self.ready = false;
        for folder in [&work, &record] {
            if *folder == work || self.base.is_none() {
                remove(folder.clone()).await?;
            }
            fs::create_dir_all(folder).map_err(Error::file(folder))?;
        }
        let copies: Vec<_> = project.copy.iter().map(|file| self.within(project).join(file)).collect();
        let (name, email) = (self.setting(home, &["user.name"]).await, self.setting(home, &["user.email"]).await);
        let arguments: [&str; _] = [
            &self.source.to_string_lossy(),
            &work.to_string_lossy(),
            &record.to_string_lossy(),
            self.kept(),
            &(uncommitted && self.base.is_none()).to_string(),
            &self.excludes(home, &copies).await,
            name.as_deref().unwrap_or("Nightjar"),
            email.as_deref().unwrap_or("nightjar@localhost"),
        ];
        let read = [self.source.clone(), self.repository.clone()];
        workers.run_script(include_str!("clone.sh"), &arguments, &read, &[record.clone(), work.clone()]).await?;
        if self.base.is_none() {
            self.base = Some(self.git(&workers.home).args(["rev-parse", "refs/base"]).line().await?);
        }
        // The clone may hold symbolic links, and none of them may lead a copy out of it.
        let policy = Policy::new(home, &format!("worker-{}", self.number), work);
        Ok(copies.iter().try_for_each(|file| policy.copy(&self.source.join(file), file))?)
    }

    /// Where the project lies in the repository.
    pub(crate) fn within<'a>(&self, project: &'a Project) -> &'a Path {
        project.path.strip_prefix(&self.source).unwrap_or(Path::new(""))
    }

    async fn setting(&self, home: &Home, which: &[&str]) -> Option<String> {
        self.owners_git(home).args(["config"]).args(which).line().await.ok().filter(|value| !value.is_empty())
    }

    /// What the owner's git ignores everywhere, and the copied files: none of it may reach a diff.
    async fn excludes(&self, home: &Home, copies: &[PathBuf]) -> String {
        let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let usual = config.or_else(|| Some(std::env::home_dir()?.join(".config"))).map(|path| path.join("git/ignore"));
        let global = self
            .setting(home, &["--global", "--includes", "--path", "core.excludesFile"])
            .await
            .map(PathBuf::from)
            .or(usual);
        let escaped = |c| if "*?[\\ ".contains(c) { format!("\\{c}") } else { String::from(c) };
        let copies =
            copies.iter().map(|file| format!("/{}", file.to_string_lossy().chars().map(escaped).collect::<String>()));
        global.and_then(|file| text::read(&file).ok()).into_iter().chain(copies).collect::<Vec<_>>().join("\n")
    }

    /// Call only while no process of the worker's is running.
    pub(crate) async fn snapshot(&self, workers: &Workers, title: &str) -> Result<Snapshot, WorkerError> {
        let (work, record) = (self.folder(&workers.home), self.record(&workers.home));
        let published = self.published.as_ref().map_or("", |published| &published.commit);
        let arguments: [&str; _] = [&work.to_string_lossy(), &record.to_string_lossy(), published, title];
        let read = [work.clone(), self.objects()];
        workers.run_script(include_str!("snapshot.sh"), &arguments, &read, std::slice::from_ref(&record)).await?;
        let commit = async |name| self.git(&workers.home).args(["rev-parse", "--verify", name]).line().await;
        Ok(Snapshot { head: commit("refs/head").await?, commit: commit("refs/snapshot").await? })
    }

    /// Makes or moves a branch in the owner's repository, never by force.
    pub(crate) async fn bring_in(&self, workers: &Workers, refspec: &str) -> Result<(), WorkerError> {
        let record = self.record(&workers.home);
        let script = r#"git --git-dir=. -c core.hooksPath=/dev/null fetch --no-tags --no-write-fetch-head \
                        --no-recurse-submodules --no-auto-maintenance "$@""#;
        let (read, write) = ([self.source.clone(), record.clone()], [self.repository.clone()]);
        workers.run_script(script, &[&record.to_string_lossy(), refspec], &read, &write).await
    }

    /// Changed files, commits on any branch, or a stash. In doubt, it does.
    pub(crate) async fn holds_unpublished_work(&self, workers: &Workers) -> bool {
        let newer = async {
            self.snapshot(workers, "Unpublished work").await?;
            let arguments =
                ["rev-list", "-1", "refs/snapshot", "--glob=refs/worker", "--not", "--branches", self.kept()];
            self.git(&workers.home).args(arguments).line().await
        };
        self.ready && self.folder(&workers.home).exists() && !newer.await.is_ok_and(|commit| commit.is_empty())
    }
}

pub(crate) async fn remove(folder: PathBuf) -> Result<(), Error> {
    match tokio::fs::remove_dir_all(&folder).await {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::file(folder)(error)),
        _ => Ok(()),
    }
}

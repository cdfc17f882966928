//! Where a worker works: choosing its folder, preparing it, and clearing it away.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use nightjar_store::{Error, Result, json_column, text};
use serde::{Deserialize, Serialize};

use crate::{
    Project, Worker, WorkerError, Workers,
    checkout::{self, Checkout},
    evidence::tail,
    settings, worker,
};

const LARGEST_AGENTS_FILE: u64 = 1 << 20;
const LONGEST_AGENTS_TEXT: usize = 32_000;

/// A worker's project. One without any works in the workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    /// `None` for a folder that the configuration does not list.
    pub name: Option<String>,
    pub project: Project,
    pub uncommitted: bool,
    /// It has been found to lie outside git, so it is changed in place.
    pub in_place: bool,
    pub checkout: Option<Checkout>,
}

json_column!(Site);

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => name.fmt(f),
            None => self.project.path.display().fmt(f),
        }
    }
}

impl Site {
    /// Where the project lies in the worker's folder. Empty unless it is part of a larger repository.
    pub(crate) fn within(&self) -> &Path {
        self.checkout.as_ref().map_or(Path::new(""), |checkout| checkout.within(&self.project))
    }
}

impl Workers {
    /// `project` is a name or a path.
    pub(crate) fn site(&self, project: &str, uncommitted: bool) -> Result<Site, WorkerError> {
        let real = |path: &Path| {
            let real = path.canonicalize().ok().filter(|path| path.is_dir());
            real.ok_or_else(|| WorkerError::Refused(format!("{} is not a folder", path.display())))
        };
        let projects = self.projects.get();
        let listed = match settings::expand(project).map(|path| real(&path)).transpose()? {
            Some(path) => {
                let same = projects.iter().find(|(_, project)| real(&project.path).is_ok_and(|known| known == path));
                same.map(|(name, project)| (name.clone(), project.clone())).ok_or(path)
            }
            None => Ok(settings::named("project", &projects, project)?),
        };
        let (name, project) = match listed {
            Ok((name, project)) => (Some(name), Project { path: real(&project.path)?, ..project }),
            Err(path) => (None, Project { path, ..Project::default() }),
        };
        let home = real(self.home.path())?;
        if project.path.starts_with(&home) || home.starts_with(&project.path) {
            return Err(WorkerError::refused(
                "a project may neither hold nor lie in Nightjar's own folder. For the workspace, leave `project` out",
            ));
        }
        Ok(Site { name, project, uncommitted, in_place: false, checkout: None })
    }

    pub fn folder(&self, worker: &Worker) -> PathBuf {
        match &worker.site {
            Some(Site { checkout: Some(checkout), .. }) => checkout.folder(&self.home),
            Some(site) => site.project.path.clone(),
            None => self.home.workspace(),
        }
    }

    /// The folders, beside the workspace, whose files the Bot may attach: those of its workers, the newest first.
    pub async fn folders_of_the_bots_workers(&self) -> Result<Vec<PathBuf>> {
        let workers = worker::with_sites(&mut *self.db.read().await?).await?;
        Ok(workers.iter().filter(|worker| worker.is_the_bots()).map(|worker| self.folder(worker)).collect())
    }

    /// Its time of change tells which files are newer than the worker, by the file system's own clock.
    pub(crate) fn began_marker(&self, worker: &Worker) -> PathBuf {
        self.home.checkouts().join(format!("{}.began", worker.id))
    }

    /// Makes its folder ready, and writes its instructions.
    pub(crate) async fn prepare(&self, worker: &mut Worker) -> Result<String, WorkerError> {
        for folder in [self.home.workspace(), self.home.checkouts()] {
            fs::create_dir_all(&folder).map_err(Error::file(folder))?;
        }
        if let Some(site) = &mut worker.site {
            // The owner may have mended the project's settings since an earlier attempt failed.
            let now = site.name.as_ref().and_then(|name| self.site(name, site.uncommitted).ok());
            if let Some(now) = now.filter(|now| now.project.path == site.project.path) {
                site.project = now.project;
            }
            if site.checkout.is_none() && !site.in_place {
                site.checkout = Checkout::of(self, worker.id, &site.project.path).await?;
                site.in_place = site.checkout.is_none();
            }
            if site.in_place && site.project.setup.is_some() {
                return Err(WorkerError::refused("`setup` needs a project that is in a git repository"));
            }
            if let Some(checkout) = site.checkout.as_mut().filter(|own| !own.ready || !own.folder(&self.home).exists())
            {
                checkout.make(self, &site.project, site.uncommitted).await?;
            }
        }
        if worker.checkout().is_some_and(|checkout| !checkout.ready) {
            self.set_up(worker).await?;
        }
        match worker.checkout_mut() {
            Some(checkout) => checkout.ready = true,
            None => fs::write(self.began_marker(worker), "").map_err(Error::file(self.home.checkouts()))?,
        }
        self.instructions(worker)
    }

    async fn set_up(&self, worker: &Worker) -> Result<(), WorkerError> {
        let Some(setup) = worker.site.as_ref().and_then(|site| site.project.setup.as_ref()) else { return Ok(()) };
        let output = self.run_command(worker, self.policy(worker)?.with_network().or_unsandboxed(), setup).await?;
        let failure = || format!("the project's setup failed ({}):\n{}", output.ending, tail(&output.stdout.text()));
        output.succeeded().then_some(()).ok_or_else(|| WorkerError::Refused(failure()))
    }

    fn instructions(&self, worker: &Worker) -> Result<String, WorkerError> {
        let mut text = String::from(include_str!("instructions.md"));
        if !worker.profile.is_agent() {
            text = format!("{text}\n{}", include_str!("own_tools.md"));
        }
        let folder = worker.profile.folder.clone().unwrap_or_else(|| self.folder(worker));
        text += &format!("\nYour working folder is {}", folder.display());
        if worker.profile.is_remote() {
            return Ok(text + ". The Host cannot see it, so say exactly what you changed, and where it now is.");
        }
        let within = worker.site.as_ref().map_or(Path::new(""), Site::within);
        text += match &worker.site {
            Some(site) if site.in_place => ", the owner's own. Change only what the brief asks.",
            Some(_) => {
                ", your own clone of the owner's repository. Commit your work there. Never push: the owner publishes it."
            }
            None => {
                ", which you share with the Bot and other workers. Leave there the files that the owner should get."
            }
        };
        if !within.as_os_str().is_empty() {
            text += &format!(" The project is its folder {}.", within.display());
        }
        text += &format!(" Files that the owner has sent are in {}.", self.home.workspace().join("received").display());
        if let Some(verify) = &worker.verify {
            text += &format!("\n\nWhen you have finished, the Host checks your work with this command:\n{verify}");
        }
        // Any worker can write in the workspace, so no file there instructs another.
        let folders: Vec<_> = within.ancestors().filter(|_| worker.site.is_some()).collect();
        let policy = self.policy(worker)?;
        for name in folders.into_iter().rev().map(|folder| folder.join("AGENTS.md")) {
            if policy.working().join(&name).exists() {
                let unreadable = |why: &dyn fmt::Display| format!("It cannot be read: {why}");
                let bytes = policy.read(&name, LARGEST_AGENTS_FILE).map_err(|why| unreadable(&why));
                let said = bytes.and_then(|bytes| text::decode(&bytes).map_err(|why| unreadable(&why)));
                let said = text::shorten(&said.unwrap_or_else(|why| why).replace("\r\n", "\n"), LONGEST_AGENTS_TEXT);
                text += &format!("\n\nThe project's {}:\n{}", name.display(), said.trim_end());
            }
        }
        Ok(nightjar_store::secret::redact(&text).into_owned())
    }

    pub(crate) async fn holds_unpublished_work(&self, worker: &Worker) -> bool {
        match worker.checkout() {
            Some(checkout) => checkout.holds_unpublished_work(self).await,
            None => false,
        }
    }

    /// Removes its clone and its temporary folder. Ask [`Self::holds_unpublished_work`] first.
    pub(crate) async fn remove_clone(&self, worker: &Worker) -> Result<()> {
        checkout::remove(self.bare_policy(worker).temporary().into()).await?;
        match worker.checkout() {
            Some(checkout) => checkout::remove(checkout.folder(&self.home)).await,
            None => Ok(()),
        }
    }
}

//! The files that the Bot may send and read: those in the workspace and in its workers' folders.

pub mod pdf;
mod read;

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use nightjar_agent::ToolError;
use nightjar_channels::{LARGEST_FILE, safe_name};
use nightjar_store::{Attachment, Home};
use nightjar_tools::sandbox::open_without_links;
use nightjar_workers::Workers;
use serde::Deserialize;

pub(crate) use read::ReadAttachment;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wanted {
    #[serde(rename = "ref")]
    reference: PathBuf,
    name: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("it is outside the workspace and the folders of your workers")]
    Outside,
    #[error(".git, .ssh, .env*, *.pem and id_* may hold secrets, and are never sent or read")]
    Secret,
    #[error("it is larger than {} MiB", LARGEST_FILE >> 20)]
    TooLarge,
    #[error("it is empty")]
    Empty,
    #[error("several workers have such a file. Give its whole path")]
    Ambiguous,
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

impl Refusal {
    fn of(self, reference: &Path) -> ToolError {
        ToolError::Failed(format!("{}: {self}", reference.display()))
    }
}

/// Copies a file as it is now, so that nothing can change what is sent.
pub(crate) async fn pin(workers: &Workers, Wanted { reference, name }: Wanted) -> Result<Attachment, ToolError> {
    let file = open(workers, &reference).await?;
    let name = name.filter(|name| !name.trim().is_empty());
    let mut name = safe_name(&name.unwrap_or_else(|| reference.to_string_lossy().into()));
    // Slack and Discord go by the extension in showing a file.
    if let Some(extension) = reference.extension().filter(|_| !name.contains('.')) {
        name = safe_name(&format!("{name}.{}", extension.display()));
    }
    let pinned = workers.db.blobs().put(&name, file.take(LARGEST_FILE + 1)).await?;
    // It may have changed since it was opened.
    check_size(pinned.size).map(|()| pinned).map_err(|refusal| refusal.of(&reference))
}

async fn open(workers: &Workers, reference: &Path) -> Result<File, ToolError> {
    let (home, path) = (workers.home.clone(), reference.to_owned());
    let folders = workers.folders_of_the_bots_workers().await?;
    let opened = tokio::task::spawn_blocking(move || open_within(&home, folders, &path)).await;
    opened.map_err(|_| nightjar_store::Error::Stopping)?.map_err(|refusal| refusal.of(reference))
}

fn open_within(home: &Home, mut folders: Vec<PathBuf>, reference: &Path) -> Result<File, Refusal> {
    folders.push(home.workspace());
    folders.sort();
    folders.dedup();
    let written = locate(home, &folders, reference)?;
    // Whether a file exists elsewhere is not the model's business either.
    let is_plainly_inside = folders.iter().any(|folder| written.starts_with(folder));
    let real =
        written.canonicalize().map_err(|error| if is_plainly_inside { error.into() } else { Refusal::Outside })?;
    let own = home.path().canonicalize()?;
    // A project may contain the Host's home, but that does not open the home.
    let may_hold = |folder: &PathBuf| !real.starts_with(&own) || (folder.starts_with(&own) && *folder != own);
    // A folder inside another could have been replaced by a link, and the outer one covers it.
    let is_nested = |folder: &Path| {
        folders.iter().any(|outer| outer != folder && folder.starts_with(outer) && !home.path().starts_with(outer))
    };
    let roots = folders.iter().filter(|folder| !is_nested(folder)).filter_map(|folder| folder.canonicalize().ok());
    let inside = roots.filter(may_hold).find_map(|root| real.strip_prefix(root).ok()).ok_or(Refusal::Outside)?;
    if inside.iter().chain(reference.file_name()).any(is_secret) {
        return Err(Refusal::Secret);
    }
    // What is opened is what was checked, or nothing.
    let file = open_without_links(&real)?;
    check_size(file.metadata()?.len()).map(|()| file)
}

/// A relative path is in the workspace, or else in the one worker's folder that has it.
fn locate(home: &Home, folders: &[PathBuf], reference: &Path) -> Result<PathBuf, Refusal> {
    let usual = home.workspace().join(reference);
    let mut others = folders.iter().map(|folder| folder.join(reference)).filter(|path| path.exists());
    match (usual.exists() || reference.is_absolute(), others.next(), others.next()) {
        (false, Some(only), None) => Ok(only),
        (false, Some(_), Some(_)) => Err(Refusal::Ambiguous),
        _ => Ok(usual),
    }
}

fn is_secret(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    [".git", ".ssh"].contains(&&*name) || name.starts_with(".env") || name.starts_with("id_") || name.ends_with(".pem")
}

fn check_size(size: u64) -> Result<(), Refusal> {
    match size {
        0 => Err(Refusal::Empty),
        1..=LARGEST_FILE => Ok(()),
        _ => Err(Refusal::TooLarge),
    }
}

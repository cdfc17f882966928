//! What the Host measures when a worker has ended. None of it comes from the worker's word.

use std::{
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use nightjar_store::{Error, Result, inbox::Body, json_column, secret::redact, text::shorten};
use nightjar_tools::sandbox::Policy;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    State, Status, Worker, WorkerError, Workers,
    checkout::{Checkout, LARGEST_DIFF_MIB},
    report,
};

const ELSEWHERE: &str = "it worked on another machine";
const MOST_FILES: usize = 50;
const LONGEST_NAME: usize = 200;
const MOST_WALKED: usize = 100_000;
const LONGEST_TAIL: usize = 3000;
/// A `verify` that brings the Host down must not do so for ever.
const GATHERINGS_WITH_VERIFY: u32 = 3;
/// In the workspace, so that `SendUser` can attach what is in it.
const REPORTS: &str = "reports";

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Evidence {
    pub changes: Changes,
    pub verified: Option<Verified>,
}

json_column!(Evidence);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Changes {
    Commits {
        base: String,
        /// The worker's own last commit.
        head: String,
        /// The same, or one that the Host made of what was left uncommitted. It is what would be published.
        commit: String,
        diffstat: String,
        new_files: Vec<String>,
        /// Relative to the workspace. `None` if nothing has changed, or too much.
        #[schema(value_type = Option<String>)]
        diff: Option<PathBuf>,
    },
    /// Outside git, all that can be told is which files have been written since the worker began.
    Files {
        written: Vec<String>,
    },
    Unverified {
        why: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Verified {
    pub command: String,
    pub passed: bool,
    /// Such as "exit status 1", or why it was not run.
    pub status: String,
    pub tail: String,
}

pub(crate) async fn gather(workers: &Workers, worker: &Worker) -> Evidence {
    let measured = match worker.checkout() {
        _ if worker.instructions.is_none() => Err(WorkerError::refused("it never began")),
        _ if worker.profile.is_remote() => Err(WorkerError::refused(ELSEWHERE)),
        Some(checkout) => commits(workers, worker, checkout).await,
        None => written_files(workers, worker).await,
    };
    let changes = measured.unwrap_or_else(|why| Changes::Unverified { why: why.to_string() });
    let verified = match &worker.verify {
        Some(command) => Some(verify(workers, worker, command).await),
        None => None,
    };
    Evidence { changes, verified }
}

async fn commits(workers: &Workers, worker: &Worker, checkout: &Checkout) -> Result<Changes, WorkerError> {
    let (home, base) = (&workers.home, checkout.base.clone().unwrap_or_default());
    let snapshot = checkout.snapshot(workers, &worker.title).await?;
    let compare =
        |options: &[&str]| checkout.git(home).args(["diff"]).args(options).args([&base, &snapshot.commit]).line();
    let diffstat = compare(&[&format!("--stat=120,80,{MOST_FILES}")]).await?;
    let new_files = compare(&["--name-only", "--diff-filter=A"]).await?;
    let mut name = None;
    if !diffstat.is_empty()
        && let Some(diff) = checkout.diff(home, &base, &snapshot.commit).await?
    {
        let number = report::of(&mut *workers.db.read().await?, worker.id).await?.len() + 1;
        let name = name.insert(Path::new(REPORTS).join(format!("worker-{}-{number}.diff", worker.id)));
        // Workers write in the workspace, so a link may be lying in wait at any name in it.
        Policy::new(home, REPORTS, home.workspace()).write(name, &diff)?;
    }
    let new_files = new_files.lines().take(MOST_FILES).map(|name| shorten(name, LONGEST_NAME)).collect();
    Ok(Changes::Commits { base, head: snapshot.head, commit: snapshot.commit, diffstat, new_files, diff: name })
}

async fn written_files(workers: &Workers, worker: &Worker) -> Result<Changes, WorkerError> {
    let (folder, marker) = (workers.folder(worker), workers.began_marker(worker));
    let began = marker.metadata().and_then(|marker| marker.modified()).map_err(Error::file(marker))?;
    let walk = move || {
        let is_ours = |entry: &ignore::DirEntry| {
            entry.depth() != 1 || ![REPORTS, "received"].iter().any(|name| entry.file_name() == *name)
        };
        let entries =
            ignore::WalkBuilder::new(&folder).standard_filters(false).hidden(true).filter_entry(is_ours).build();
        let is_new = |file: fs::Metadata| file.is_file() && file.modified().is_ok_and(|time| time >= began);
        let new = entries.take(MOST_WALKED).flatten().filter(|entry| entry.metadata().is_ok_and(is_new));
        let mut paths: Vec<_> =
            new.filter_map(|entry| Some(entry.path().strip_prefix(&folder).ok()?.to_owned())).collect();
        // Results lie near the top, and what was installed on the way lies deep.
        paths.sort_by_cached_key(|path| (path.components().count(), path.clone()));
        paths.iter().take(MOST_FILES).map(|path| shorten(&path.to_string_lossy(), LONGEST_NAME)).collect()
    };
    Ok(Changes::Files { written: tokio::task::spawn_blocking(walk).await.map_err(|_| Error::Stopping)? })
}

async fn verify(workers: &Workers, worker: &Worker, command: &str) -> Verified {
    let finished =
        worker.state == State::Working && worker.ending.as_ref().is_some_and(|e| e.status == Status::Finished);
    let ran = match worker.gatherings {
        _ if worker.profile.is_remote() => Err(WorkerError::refused(ELSEWHERE)),
        _ if !finished => Err(WorkerError::refused("the worker did not finish")),
        ..=GATHERINGS_WITH_VERIFY => {
            async { workers.run_command(worker, workers.policy(worker)?, command).await }.await
        }
        _ => Err(WorkerError::refused("the Host stopped each time that it ran")),
    };
    let (passed, status, tail) = match ran {
        Ok(ran) => (ran.succeeded(), ran.ending.to_string(), tail(&ran.stdout.text())),
        Err(why) => (false, format!("not run, because {why}"), String::new()),
    };
    Verified { command: command.into(), passed, status, tail }
}

pub(crate) fn too_large() -> String {
    format!(
        "The diff is larger than {LARGEST_DIFF_MIB} MiB, too much to attach or publish. Have the worker take out what \
         was built or downloaded."
    )
}

pub(crate) fn tail(output: &str) -> String {
    let output = redact(output.trim_end());
    output[output.ceil_char_boundary(output.len().saturating_sub(LONGEST_TAIL))..].into()
}

impl Evidence {
    pub(crate) fn describe(&self, mut body: Body) -> Body {
        match &self.changes {
            Changes::Commits { base, diffstat, .. } if diffstat.is_empty() => {
                let _ = write!(body.text, "\nThe Host measured: nothing has changed since {base:.12}.");
            }
            Changes::Commits { base, head, commit, diffstat, new_files, diff } => {
                let _ = write!(body.text, "\nThe Host measured: base {base:.12}, head {head:.12}");
                if commit != head {
                    let _ = write!(body.text, ", and with uncommitted changes {commit:.12}");
                }
                let _ = match diff {
                    Some(diff) => write!(body.text, ". The diff, to attach: {}", diff.display()),
                    None => write!(body.text, ". {}", too_large()),
                };
                body = body.with_data("diffstat", diffstat);
                if !new_files.is_empty() {
                    body = body.with_data("new files", new_files.join("\n"));
                }
            }
            Changes::Files { written } if written.is_empty() => {
                body.text += "\nThe Host measured: no file was written."
            }
            Changes::Files { written } => {
                body =
                    body.with_data("files written in its folder meanwhile, as the Host measured", written.join("\n"));
            }
            Changes::Unverified { why } => {
                body.text += "\nUnverified: the Host could not measure its changes.";
                body = body.with_data("why it is unverified", why);
            }
        }
        let Some(Verified { command, passed, status, tail }) = &self.verified else {
            body.text += "\nNo verify command was given, so no claim has been checked.";
            return body;
        };
        let verdict = if *passed { "passed" } else { "did not pass" };
        let _ = write!(body.text, "\nThe Host's verify {:?} {verdict}: {status}.", shorten(command, 200));
        if tail.is_empty() { body } else { body.with_data("the end of verify's output", tail) }
    }
}

use std::io::{self, Read};

use askama::Template;
use axum::extract::{Path, Query, State};
use nightjar_outbox::cards::visible;
use nightjar_store::{SessionId, secret::redact, text::shorten};
use nightjar_tools::sandbox::open_without_links;
use nightjar_workers::{
    Changes, State as Standing,
    views::{Details, Summary},
};
use serde::Deserialize;

use super::{
    Page, activity, framed,
    wording::{Time, Word, usage},
};
use crate::{App, markdown, runs::RunsBefore};

const MOST_LISTED: u32 = 50;
const LONGEST_DIFF: usize = 40_000;
const LONGEST_REPORT: usize = 20_000;

trait Tone {
    fn tone(&self) -> &'static str;
}

impl Tone for Standing {
    fn tone(&self) -> &'static str {
        if self.is_at_rest() { "" } else { "busy" }
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Which {
    #[serde(default)]
    archived: bool,
}

#[derive(Template)]
#[template(path = "workers.html")]
struct List {
    workers: Vec<Summary>,
    archived: bool,
}

pub(super) async fn list(State(app): State<App>, Query(Which { archived }): Query<Which>) -> Page {
    let workers = app.workers.list(archived, MOST_LISTED).await?;
    framed(&app, "Workers", "Workers", List { workers, archived }.render()).await
}

#[derive(Template)]
#[template(path = "worker.html")]
struct One<'a> {
    worker: &'a Summary,
    details: &'a Details,
    usage: String,
    /// The latest report's words, as HTML.
    claim: String,
    changes: String,
    /// Each line, with its class.
    diff: Vec<(&'static str, &'a str)>,
    runs: String,
}

pub(super) async fn one(
    State(app): State<App>,
    Path(id): Path<SessionId>,
    Query(RunsBefore { before }): Query<RunsBefore>,
) -> Page {
    let details = app.workers.details(id).await?;
    let usage = usage(&details.summary.spent);
    let report = details.reports.last();
    let (changes, diff) = match report.map(|report| &report.evidence.changes) {
        Some(Changes::Commits { diffstat, diff: Some(path), .. }) => (diffstat.clone(), read_diff(&app, path).await),
        Some(Changes::Commits { diffstat, diff: None, .. }) => (diffstat.clone(), String::new()),
        Some(Changes::Files { written }) => (written.join("\n"), String::new()),
        Some(Changes::Unverified { why }) => (format!("Not verified: {why}"), String::new()),
        _ => Default::default(),
    };
    let claim = report.map(|report| markdown::to_html(&shorten(&redact(&report.ending.text), LONGEST_REPORT)));
    let view = One {
        worker: &details.summary,
        details: &details,
        usage,
        claim: claim.unwrap_or_default(),
        changes,
        diff: diff.lines().map(|line| (diff_class(line), line)).collect(),
        runs: activity::runs_of(&app, id, before).await?,
    };
    framed(&app, "Workers", &format!("Worker {id}"), view.render()).await
}

async fn read_diff(app: &App, path: &std::path::Path) -> String {
    let (workspace, path) = (app.home.workspace(), path.to_owned());
    let read = move || {
        // Workers write in the workspace, so the name may by now be a link or a pipe.
        let file = open_without_links(&workspace.canonicalize()?.join(path))?;
        let mut bytes = Vec::new();
        file.take(LONGEST_DIFF as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    match tokio::task::spawn_blocking(read).await.map_err(io::Error::other).flatten() {
        Ok(bytes) => {
            let more = if bytes.len() > LONGEST_DIFF { "\n… The Bot can send you the whole of it." } else { "" };
            visible(&redact(&String::from_utf8_lossy(&bytes).replace("\r\n", "\n"))) + more
        }
        Err(error) => format!("The diff cannot be read: {error}"),
    }
}

fn diff_class(line: &str) -> &'static str {
    const CLASSES: [(&str, &str); 7] = [
        ("diff ", "name"),
        ("+++", "meta"),
        ("---", "meta"),
        ("index ", "meta"),
        ("@@", "meta"),
        ("+", "added"),
        ("-", "removed"),
    ];
    CLASSES.iter().find(|(start, _)| line.starts_with(start)).map_or("", |(_, class)| class)
}

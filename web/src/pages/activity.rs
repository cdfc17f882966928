//! The execution view: a Session's Runs, and the steps of one.

use askama::Template;
use axum::extract::{Path, Query, State};
use nightjar_agent::Outcome;
use nightjar_store::{
    EntryId, RunId, SessionId, Timestamp,
    images::Image,
    inbox::Origin,
    secret::redact,
    text::shorten,
    transcript::{Entry, Record, ToolCall},
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Page, framed,
    line::FileView,
    wording::{self, Time},
};
use crate::{
    App,
    error::ApiError,
    runs::{self, ENTRIES_A_PAGE, EntriesAfter, RUNS_A_PAGE, RunSummary, RunsBefore},
};

const LONGEST_STEP: usize = 4000;

impl RunSummary {
    fn cause(&self) -> String {
        let id = self.origin_id.map(|id| format!(" {id}")).unwrap_or_default();
        match self.origin {
            Origin::Owner => format!("You wrote {}", wording::place(self.route.channel)),
            Origin::Schedule => format!("Schedule{id} was due"),
            Origin::Worker => format!("Worker{id} reported"),
            Origin::Card => "A card was closed".into(),
            Origin::Webhook => "A webhook was called".into(),
            Origin::Host => "The Host passed on work".into(),
        }
    }

    /// A tone, and how it ended.
    fn end(&self) -> (&'static str, String) {
        let is_bot = self.session_id == SessionId::BOT;
        match &self.outcome {
            None => ("busy", "Working".into()),
            Some(Outcome::Done) if is_bot && self.messages == 0 => ("", "Stayed quiet".into()),
            Some(Outcome::Prose(_)) if is_bot => ("bad", "Ended without sending".into()),
            Some(Outcome::Done | Outcome::Prose(_)) => ("good", "Done".into()),
            Some(Outcome::GaveWay) => ("", "Continued later".into()),
            Some(Outcome::Bound(bound)) => ("bad", format!("Stopped: {bound}")),
            Some(Outcome::Rejected(why)) => ("bad", format!("Refused: {}", shorten(&redact(why), 80))),
            Some(Outcome::Failed(why)) => ("bad", shorten(&redact(why), 80)),
            Some(Outcome::SetAside) => ("bad", "Set aside".into()),
            Some(Outcome::Halted) => ("", "Stopped".into()),
        }
    }

    fn effort(&self) -> String {
        let took = self.ended_at.map(|ended| format!(" · {}", wording::span(self.started_at, ended)));
        wording::usage(&self.spent) + &took.unwrap_or_default()
    }
}

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs {
    /// Each with the times at which the context was compacted between its start and the next one's.
    runs: Vec<(RunSummary, Vec<Timestamp>)>,
    older: Option<RunId>,
    /// What now stands for the part of the transcript that has left the context.
    summary: String,
}

pub(super) async fn runs_of(app: &App, session: SessionId, before: Option<RunId>) -> Result<String, ApiError> {
    let mut conn = app.db.read().await?;
    let runs = runs::summaries(&mut conn, session, before, RUNS_A_PAGE).await?;
    let older = runs.get(RUNS_A_PAGE - 1).map(|run| run.id);
    let compactions = sqlx::query_scalar(
        "SELECT started_at FROM model_calls WHERE purpose = 'compaction' AND session_id = ?1 AND started_at >= ?2
         AND started_at < coalesce((SELECT started_at FROM runs WHERE id = ?3), 1 << 62) ORDER BY started_at",
    );
    let compactions = compactions.bind(session).bind(runs.last().map(|run| run.started_at)).bind(before);
    let mut compactions: Vec<Timestamp> = compactions.fetch_all(&mut *conn).await?;
    let summary = sqlx::query_scalar("SELECT head ->> 'summary' FROM contexts WHERE session_id = ?").bind(session);
    let summary: Option<Option<String>> = summary.fetch_optional(&mut *conn).await?;
    let with_compactions = |run: RunSummary| {
        let since = compactions.split_off(compactions.partition_point(|time| *time < run.started_at));
        (run, since)
    };
    let runs = runs.into_iter().map(with_compactions).collect();
    Ok(Runs { runs, older, summary: summary.flatten().unwrap_or_default() }.render()?)
}

#[derive(Template)]
#[template(path = "activity.html")]
struct Activity {
    runs: String,
}

pub(super) async fn of_bot(State(app): State<App>, Query(RunsBefore { before }): Query<RunsBefore>) -> Page {
    let runs = runs_of(&app, SessionId::BOT, before).await?;
    framed(&app, "Activity", "Activity", Activity { runs }.render()).await
}

#[derive(Template)]
#[template(path = "run.html")]
struct Run {
    run: RunSummary,
    /// The page of its Session.
    parent: String,
    steps: Vec<Step>,
    more: Option<EntryId>,
    is_whole: bool,
}

struct Step {
    id: String,
    class: &'static str,
    title: String,
    preview: String,
    text: String,
    /// The entry to read on from, if the text was cut.
    whole_after: Option<i64>,
    files: Vec<FileView>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Window {
    after: Option<EntryId>,
    /// The first entry is not cut.
    #[serde(default)]
    whole: bool,
}

pub(super) async fn run(State(app): State<App>, Path(id): Path<RunId>, Query(window): Query<Window>) -> Page {
    let missing = || ApiError::not_found("There is no such Run.");
    let mut conn = app.db.read().await?;
    let session = sqlx::query_scalar("SELECT session_id FROM runs WHERE id = ?").bind(id);
    let session: SessionId = session.fetch_optional(&mut *conn).await?.ok_or_else(missing)?;
    let run = runs::summaries(&mut conn, session, Some(RunId(id.0 + 1)), 1).await?.pop().ok_or_else(missing)?;
    drop(conn);
    let records = runs::entries(State(app.clone()), Path(id), Query(EntriesAfter { after: window.after })).await?.0;
    let more = records.get(ENTRIES_A_PAGE - 1).map(|record| record.id);
    let (section, parent) = if session == SessionId::BOT {
        ("Activity", "/activity".into())
    } else {
        ("Workers", format!("/workers/{session}"))
    };
    let longest = |index| if window.whole && index == 0 { usize::MAX } else { LONGEST_STEP };
    let steps = records.iter().enumerate().flat_map(|(index, record)| steps(record, longest(index))).collect();
    let view = Run { run, parent, steps, more, is_whole: window.whole };
    framed(&app, section, &format!("Run {id}"), view.render()).await
}

fn steps(record: &Record, longest: usize) -> Vec<Step> {
    let step = |part: usize, class, title: &str, text: &str, images: &[Image]| {
        let text = redact(text);
        let shown = shorten(&text, longest);
        Step {
            id: format!("step-{}-{part}", record.id),
            class,
            title: title.into(),
            preview: shorten(&shown, 120),
            whole_after: (shown != text).then_some(record.id.0 - 1),
            text: shown,
            files: images.iter().map(|image| FileView { kind: "image".into(), ..FileView::of(&image.file) }).collect(),
        }
    };
    match &record.entry {
        Entry::Input { text, images, .. } => vec![step(0, "input", "Read", text, images)],
        Entry::Note { text, images } => vec![step(0, "note", "Note from the Host", text, images)],
        Entry::Reply(reply) => {
            let prose = (!reply.text.trim().is_empty()).then(|| step(0, "prose", "Wrote", &reply.text, &[]));
            let calls = (1..).zip(&reply.calls).map(|(part, call)| {
                let (name, arguments) = readable(call);
                step(part, "call", &name, &arguments, &[])
            });
            prose.into_iter().chain(calls).collect()
        }
        Entry::ToolResult(result) if result.failed => vec![step(0, "failed", "Failed", &result.text, &result.images)],
        Entry::ToolResult(result) => vec![step(0, "result", "Result", &result.text, &result.images)],
    }
}

/// The tool that was really meant, and one `name: value` for each argument.
fn readable(call: &ToolCall) -> (String, String) {
    let parsed: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let (name, arguments) = match parsed["name"].as_str().filter(|_| call.name == "tool_call") {
        Some(name) => (name, &parsed["arguments"]),
        None => (call.name.as_str(), &parsed),
    };
    let line = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name}: {text}"),
        other => format!("{name}: {other}"),
    };
    let lines = arguments.as_object().map(|fields| fields.iter().map(line).collect::<Vec<_>>().join("\n"));
    (name.into(), lines.unwrap_or_else(|| call.arguments.clone()))
}

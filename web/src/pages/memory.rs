use askama::Template;
use axum::extract::{Query, State};
use nightjar_bot::memory::{Change, File};
use nightjar_store::text::shorten;
use serde::Deserialize;

use super::{Page, framed, wording::Time};
use crate::App;

const CHANGES: u32 = 15;

#[derive(Debug, Deserialize)]
pub(super) struct Which {
    #[serde(default)]
    file: File,
}

#[derive(Template)]
#[template(path = "memory.html")]
struct View {
    /// Each with whether it is the one shown.
    files: Vec<(String, bool)>,
    purpose: &'static str,
    name: String,
    text: String,
    changes: Vec<Change>,
}

impl View {
    /// The first few lines that went, and that came, each with its class.
    fn difference(&self, change: &Change) -> Vec<(&'static str, String)> {
        let opening = |text: &str, class, sign| {
            let lines = text.lines().filter(|line| !line.trim().is_empty()).take(3);
            lines.map(|line| (class, format!("{sign} {}", shorten(line, 200)))).collect::<Vec<_>>()
        };
        let (removed, added) = change.difference();
        [opening(removed, "removed", '−'), opening(added, "added", '+')].concat()
    }
}

pub(super) async fn page(State(app): State<App>, Query(Which { file }): Query<Which>) -> Page {
    let mut files = app.memory.files();
    files.sort_by_key(|other| *other != File::Memory);
    let view = View {
        files: files.iter().map(|other| (other.to_string(), *other == file)).collect(),
        purpose: match file {
            File::Memory => "The Bot’s own notes. It reads them before every reply, and you may change them.",
            File::Agents => "Your standing instructions: how the Bot should work.",
            File::Soul => "The Bot’s character and tone.",
            File::User => "What the Bot should always know about you.",
            File::Draft(_) => "A draft, which the Bot reads only when it needs to.",
        },
        name: file.to_string(),
        text: app.memory.read(&file)?,
        changes: app.memory.changes(CHANGES).await?,
    };
    framed(&app, "Memory", "Memory", view.render()).await
}

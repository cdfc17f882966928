use askama::Template;
use axum::extract::{Query, State};
use nightjar_store::{SessionId, history};

use super::{Page, framed, wording::Time};
use crate::{
    App,
    lines::Speaker,
    search::{self, Found, Words},
};

#[derive(Template)]
#[template(path = "search.html")]
struct View {
    query: String,
    terms: Vec<String>,
    hits: Vec<Found>,
}

impl View {
    /// The excerpt in pieces, each with whether it is marked.
    fn pieces<'a>(&self, hit: &'a Found) -> Vec<(&'a str, bool)> {
        let is_term = |word: &str| self.terms.iter().any(|term| word.to_lowercase().starts_with(term));
        let pieces = hit.excerpt.split_inclusive(|c: char| !c.is_alphanumeric()).flat_map(|piece| {
            let (word, rest) = piece.split_at(piece.trim_end_matches(|c: char| !c.is_alphanumeric()).len());
            [(word, is_term(word)), (rest, false)]
        });
        pieces.collect()
    }
}

impl Found {
    fn source(&self) -> String {
        match self.speaker {
            Some(Speaker::Owner) => "You".into(),
            Some(_) => "Nightjar".into(),
            None if self.session_id == SessionId::BOT => format!("A step of Run {}", self.run),
            None => format!("Worker {}", self.session_id),
        }
    }
}

pub(super) async fn page(State(app): State<App>, words: Query<Words>) -> Page {
    let query = words.q.clone();
    let hits = search::search(State(app.clone()), words).await?.0;
    framed(&app, "", "Search", View { terms: history::terms(&query), query, hits }.render()).await
}

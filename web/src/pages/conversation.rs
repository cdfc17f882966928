//! The conversation. The script asks this same page for earlier, later and changed lines.

use askama::Template;
use axum::{
    extract::{Query, State},
    response::{IntoResponse, Redirect},
};
use nightjar_agent::runs;
use nightjar_store::{RunId, SessionId};
use serde::Deserialize;

use super::{Page, framed, line};
use crate::{
    App,
    lines::{self, Position},
};

const LINES: u32 = 30;
/// Long lines make a shorter page, so that the first load stays small.
const BYTES: usize = 32_000;
const MOST_ASKED_AGAIN: usize = 100;

#[derive(Debug, Deserialize)]
pub(super) struct Window {
    before: Option<Position>,
    after: Option<Position>,
    /// Opens around this line, as for a search hit.
    at: Option<Position>,
    /// Further positions, separated by commas.
    #[serde(default)]
    also: String,
}

#[derive(Template)]
#[template(path = "conversation.html")]
struct View {
    lines: Vec<String>,
    earlier: Option<Position>,
    later: Option<Position>,
    is_detached: bool,
    working: Option<RunId>,
}

pub(super) async fn page(State(app): State<App>, Query(window): Query<Window>) -> Page {
    let mut conn = app.db.read().await?;
    let working = runs::open(&mut conn, SessionId::BOT).await?.map(|run| run.id);
    let latest = lines::latest(&mut conn).await?;
    if app.setup.model().is_none() && window.after.is_none() && window.before.is_none() {
        return Ok(Redirect::to("/setup").into_response());
    }
    let after = window.after.or(window.at.map(|at| Position(at.0.saturating_sub(6))));
    let mut positions = match after {
        Some(after) => lines::after(&mut conn, after, LINES).await?,
        None => lines::before(&mut conn, window.before, LINES).await?,
    };
    let later = positions.last().copied().filter(|last| after.is_some() && *last < latest);
    positions.extend(window.also.split(',').take(MOST_ASKED_AGAIN).filter_map(|also| also.parse::<Position>().ok()));

    let (mut shown, mut first, mut bytes) = (Vec::new(), None, 0);
    for line in lines::read(&mut conn, &positions).await?.iter().rev() {
        let html = line::render(&mut conn, line).await?;
        bytes += html.len();
        if bytes > BYTES && after.is_none() && first.is_some() {
            break;
        }
        first = Some(line.position);
        shown.insert(0, html);
    }
    let earlier = first.filter(|first| first.0 > 1);
    drop(conn);
    let view = View { lines: shown, earlier, later, is_detached: window.at.is_some(), working };
    framed(&app, "Chat", "Chat", view.render()).await
}

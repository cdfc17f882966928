use askama::Template;
use axum::extract::State;
use nightjar_agent::gate::{
    audit::{self, GatedCall},
    grants::{self, Grant},
};

use super::{Page, framed, line, waiting_cards, wording::Time};
use crate::{App, lines};

const GRANTS: u32 = 200;
const DECISIONS: u32 = 25;

#[derive(Template)]
#[template(path = "approvals.html")]
struct View {
    cards: Vec<String>,
    grants: Vec<Grant>,
    decisions: Vec<GatedCall>,
}

pub(super) async fn page(State(app): State<App>) -> Page {
    let mut conn = app.db.read().await?;
    let messages: Vec<_> = waiting_cards(&mut conn).await?.iter().map(|card| card.message_id).collect();
    let positions = lines::of_messages(&mut conn, &messages).await?;
    let mut cards = Vec::new();
    for line in lines::read(&mut conn, &positions).await? {
        cards.push(line::render(&mut conn, &line).await?);
    }
    let (grants, decisions) =
        (grants::list(&mut conn, Some(GRANTS)).await?, audit::list(&mut conn, None, DECISIONS).await?);
    drop(conn);
    framed(&app, "Approvals", "Approvals", View { cards, grants, decisions }.render()).await
}

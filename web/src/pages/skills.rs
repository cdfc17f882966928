use askama::Template;
use axum::extract::{Query, State};
use nightjar_tools::skills::Listed;
use serde::Deserialize;

use super::{Page, framed};
use crate::App;

#[derive(Debug, Deserialize)]
pub(super) struct Which {
    name: Option<String>,
}

#[derive(Template)]
#[template(path = "skills.html")]
struct List {
    skills: Vec<Listed>,
}

#[derive(Template)]
#[template(path = "skill.html")]
struct One<'a> {
    name: &'a str,
    text: String,
}

pub(super) async fn page(State(app): State<App>, Query(Which { name }): Query<Which>) -> Page {
    let skills = &app.reach.skills;
    let body = match &name {
        Some(name) => {
            let text = skills.read(name).await?;
            One { name, text }.render()
        }
        None => {
            let skills = skills.list().await;
            List { skills }.render()
        }
    };
    framed(&app, "Skills", "Skills", body).await
}

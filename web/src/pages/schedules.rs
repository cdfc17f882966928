use askama::Template;
use axum::extract::{Path, State};
use nightjar_agent::spend::Spent;
use nightjar_scheduler::{Firing, FiringState, ScheduleId, State as Standing, Summary, schedules, zone};

use super::{
    Page, framed,
    wording::{Time, Word, place},
};
use crate::App;

const MOST_LISTED: u32 = 200;
const FIRINGS: u32 = 50;

#[derive(Template)]
#[template(path = "schedules.html")]
struct List {
    schedules: Vec<Summary>,
}

pub(super) async fn list(State(app): State<App>) -> Page {
    let schedules = schedules::summaries(&mut *app.db.read().await?, Some(MOST_LISTED)).await?;
    framed(&app, "Schedules", "Schedules", List { schedules }.render()).await
}

#[derive(Template)]
#[template(path = "schedule.html")]
struct One {
    schedule: Summary,
    place: String,
    firings: Vec<Firing>,
    spent: Spent,
}

impl One {
    fn tone(&self, firing: &Firing) -> &'static str {
        match firing.state {
            FiringState::Failed => "bad",
            FiringState::Spoke => "good",
            FiringState::Queued | FiringState::Checking | FiringState::Waking => "busy",
            _ => "",
        }
    }
}

pub(super) async fn one(State(app): State<App>, Path(id): Path<ScheduleId>) -> Page {
    let mut conn = app.db.read().await?;
    let schedule = schedules::get(&mut conn, id).await?.summary(zone::get(&mut conn).await?);
    let (mut firings, mut spent) = (Vec::new(), Spent::default());
    for fired in nightjar_bot::schedules::history(&mut conn, id, FIRINGS).await? {
        spent += fired.spent;
        firings.push(fired.firing);
    }
    drop(conn);
    let view = One { place: place(schedule.channel), schedule, firings, spent };
    framed(&app, "Schedules", &format!("Schedule {id}"), view.render()).await
}

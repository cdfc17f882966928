//! Schedules as rows, and the changes that can be made to them.

use std::fmt;

use chrono_tz::Tz;
use nightjar_store::{
    ChannelName, Conn, Result, Route, Timestamp, Tx, id_type, json_column,
    text::{fits, shorten},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{CHANGED, Check, ScheduleError, Timing, fire, firings, refused, words, zone};

const LONGEST_NAME: usize = 100;
const LONGEST_TASK: usize = 20_000;

id_type!(ScheduleId);

/// What was asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub name: String,
    pub timing: Timing,
    /// Without one, it follows the owner's.
    pub zone: Option<Tz>,
    pub task: Task,
    pub check: Option<Check>,
    pub route: Route,
}

json_column!(Spec);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Wakes the Bot.
    Prompt(String),
    /// Is sent as it is, without the model.
    Text(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
#[schema(as = ScheduleState)]
pub enum State {
    Active,
    Paused,
    /// It has no due time left. A new one makes it active again.
    Finished,
    Cancelled,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Schedule {
    pub id: ScheduleId,
    pub spec: Spec,
    pub state: State,
    pub next_run_at: Option<Timestamp>,
    pub(crate) seen: Option<String>,
}

/// A schedule as it is listed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ScheduleSummary)]
pub struct Summary {
    pub id: ScheduleId,
    pub name: String,
    pub state: State,
    pub when: String,
    #[schema(value_type = String)]
    pub timezone: Tz,
    pub next_run_at: Option<Timestamp>,
    pub channel: ChannelName,
    #[serde(flatten)]
    pub task: Task,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
}

impl Task {
    pub fn words(&self) -> &str {
        let (Self::Prompt(words) | Self::Text(words)) = self;
        words
    }
}

impl Spec {
    pub fn zone_or(&self, owners: Tz) -> Tz {
        self.zone.unwrap_or(owners)
    }

    pub fn validate(&self) -> Result<(), ScheduleError> {
        if !fits(&self.name, LONGEST_NAME) || self.name.contains(char::is_control) {
            return Err(refused(format!("a name is one line of at most {LONGEST_NAME} characters")));
        }
        let task_fits = fits(self.task.words(), LONGEST_TASK);
        task_fits.then_some(()).ok_or_else(|| refused(format!("a prompt or text has 1 to {LONGEST_TASK} characters")))
    }

    pub fn first_due(&self, now: Timestamp, owners: Tz) -> Result<Timestamp, ScheduleError> {
        let zone = self.zone_or(owners);
        self.timing.next(now, zone).ok_or_else(|| match self.timing {
            Timing::Cron(_) => refused("that would never be due: no date matches it"),
            Timing::Every { .. } => refused("that would never be due: no step of the interval falls within its hours"),
            _ => refused(format!("that time has passed: it is now {}. Give a new one", words::time(now, zone))),
        })
    }
}

impl Schedule {
    pub fn summary(&self, owners: Tz) -> Summary {
        let Self { id, state, next_run_at, .. } = *self;
        let Spec { name, task, check, route, .. } = self.spec.clone();
        let (timezone, check) = (self.spec.zone_or(owners), check.map(|check| check.to_string()));
        let when = self.spec.timing.describe(timezone);
        Summary { id, name, state, when, timezone, next_run_at, channel: route.channel, task, check }
    }

    /// Its next due times, in words.
    pub fn upcoming(&self, count: usize, owners: Tz) -> Vec<String> {
        let zone = self.spec.zone_or(owners);
        let times = self.next_run_at.into_iter().flat_map(|first| self.spec.timing.onwards(first, zone));
        times.take(count).map(|time| words::time(time, zone)).collect()
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schedule {} (“{}”)", self.id, shorten(&self.spec.name, 60))
    }
}

/// A schedule that does nothing until it is resumed.
pub async fn create_paused(tx: &mut Tx, spec: &Spec) -> Result<ScheduleId, ScheduleError> {
    spec.validate()?;
    tx.announce(CHANGED);
    let query = sqlx::query_scalar("INSERT INTO schedules (spec, state, created_at) VALUES (?, ?, ?) RETURNING id");
    Ok(query.bind(spec).bind(State::Paused).bind(tx.now()).fetch_one(tx.conn()).await?)
}

pub async fn create(tx: &mut Tx, spec: &Spec) -> Result<ScheduleId, ScheduleError> {
    let id = create_paused(tx, spec).await?;
    resume(tx, id).await.map(|()| id)
}

/// A paused schedule stays paused, and a due time stays unless the timing or the zone is another.
pub async fn update(tx: &mut Tx, id: ScheduleId, spec: &Spec) -> Result<(), ScheduleError> {
    spec.validate()?;
    let Schedule { spec: old, state, .. } = uncancelled(tx, id).await?;
    let same_check = old.check == spec.check;
    let query = sqlx::query("UPDATE schedules SET spec = ?, seen = iif(?, seen, NULL) WHERE id = ?");
    query.bind(spec).bind(same_check).bind(id).execute(tx.conn()).await?;
    tx.announce(CHANGED);
    if !same_check {
        firings::withdraw(tx, id).await?;
    }
    match state {
        State::Active | State::Finished if old.timing != spec.timing || old.zone != spec.zone => activate(tx, id).await,
        State::Active => Ok(fire::take_baseline(tx, id).await?),
        _ => Ok(()),
    }
}

pub async fn pause(tx: &mut Tx, id: ScheduleId) -> Result<(), ScheduleError> {
    match get(tx, id).await?.state {
        State::Finished => Err(refused(format!("schedule {id} has finished"))),
        _ => halt(tx, id, State::Paused).await,
    }
}

/// Its grants are the caller's to take back.
pub async fn cancel(tx: &mut Tx, id: ScheduleId) -> Result<(), ScheduleError> {
    halt(tx, id, State::Cancelled).await
}

/// What fell due during the pause is not made up for.
pub async fn resume(tx: &mut Tx, id: ScheduleId) -> Result<(), ScheduleError> {
    match uncancelled(tx, id).await?.state {
        State::Active => Ok(()),
        _ => activate(tx, id).await,
    }
}

async fn activate(tx: &mut Tx, id: ScheduleId) -> Result<(), ScheduleError> {
    let first = get(tx, id).await?.spec.first_due(tx.now(), zone::get(tx).await?)?;
    sqlx::query("UPDATE schedules SET failures = 0 WHERE id = ?").bind(id).execute(tx.conn()).await?;
    set_state(tx, id, State::Active, Some(first)).await?;
    Ok(fire::take_baseline(tx, id).await?)
}

async fn halt(tx: &mut Tx, id: ScheduleId, state: State) -> Result<(), ScheduleError> {
    uncancelled(tx, id).await?;
    firings::withdraw(tx, id).await?;
    Ok(set_state(tx, id, state, None).await?)
}

pub(crate) async fn set_state(tx: &mut Tx, id: ScheduleId, state: State, next: Option<Timestamp>) -> Result<()> {
    let query = sqlx::query("UPDATE schedules SET state = ?, next_run_at = ? WHERE id = ?");
    query.bind(state).bind(next).bind(id).execute(tx.conn()).await?;
    tx.announce(CHANGED);
    Ok(())
}

pub async fn get(conn: &mut Conn, id: ScheduleId) -> Result<Schedule, ScheduleError> {
    find(conn, id).await?.ok_or(ScheduleError::NotFound(id))
}

pub(crate) async fn find(conn: &mut Conn, id: ScheduleId) -> Result<Option<Schedule>> {
    Ok(sqlx::query_as("SELECT * FROM schedules WHERE id = ?").bind(id).fetch_optional(conn).await?)
}

pub async fn uncancelled(conn: &mut Conn, id: ScheduleId) -> Result<Schedule, ScheduleError> {
    match get(conn, id).await? {
        Schedule { state: State::Cancelled, .. } => Err(refused(format!("schedule {id} has been cancelled"))),
        schedule => Ok(schedule),
    }
}

/// Those that are active, soonest first, and then those that are paused.
pub async fn list(conn: &mut Conn, limit: Option<u32>) -> Result<Vec<Schedule>> {
    let sql = "SELECT * FROM schedules WHERE state IN ('active', 'paused')
               ORDER BY next_run_at NULLS LAST, id LIMIT coalesce(?, -1)";
    Ok(sqlx::query_as(sql).bind(limit).fetch_all(conn).await?)
}

pub async fn summaries(conn: &mut Conn, limit: Option<u32>) -> Result<Vec<Summary>> {
    let zone = zone::get(conn).await?;
    Ok(list(conn, limit).await?.iter().map(|schedule| schedule.summary(zone)).collect())
}

/// In any state.
pub async fn every_spec(conn: &mut Conn) -> Result<Vec<Spec>> {
    Ok(sqlx::query_scalar("SELECT spec FROM schedules").fetch_all(conn).await?)
}

/// How many are active or paused.
pub async fn count(conn: &mut Conn) -> Result<u32> {
    Ok(sqlx::query_scalar("SELECT count(*) FROM schedules WHERE state IN ('active', 'paused')").fetch_one(conn).await?)
}

/// An active schedule that is the same in every respect.
pub async fn twin(conn: &mut Conn, spec: &Spec) -> Result<Option<ScheduleId>> {
    let query = sqlx::query_scalar("SELECT id FROM schedules WHERE state = 'active' AND spec = ?");
    Ok(query.bind(spec).fetch_optional(conn).await?)
}

pub(crate) async fn earliest(conn: &mut Conn) -> Result<Option<Timestamp>> {
    let sql = "SELECT min(next_run_at) FROM schedules WHERE next_run_at IS NOT NULL";
    Ok(sqlx::query_scalar(sql).fetch_one(conn).await?)
}

pub(crate) async fn due(tx: &mut Tx, limit: u32) -> Result<Vec<Schedule>> {
    let query = sqlx::query_as("SELECT * FROM schedules WHERE next_run_at <= ? ORDER BY next_run_at, id LIMIT ?");
    Ok(query.bind(tx.now()).bind(limit).fetch_all(tx.conn()).await?)
}

//! Spending as the owner and the Bot are shown it.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use chrono::{Days, NaiveDate, NaiveTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use nightjar_store::{Db, Result, RunId, Timestamp};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, types::Json};
use utoipa::ToSchema;

use super::{Limits, Of, Spent, ledger::SUMS, spent};
use crate::Settings;

const MOST_DAYS: u16 = 366;
const MOST_LINES: usize = 400;
const SOURCE: &str = "CASE WHEN session_id != 1 THEN 'worker ' || session_id
                           WHEN purpose = 'compaction' THEN purpose
                           WHEN origin IN ('schedule', 'webhook') THEN concat_ws(' ', origin, origin_id)
                           WHEN origin = 'worker' THEN 'reports of workers'
                           WHEN attended THEN 'owner' ELSE origin END";

#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(default)]
pub struct Query {
    /// The owner's days, today being the last.
    pub days: u16,
    pub by: Grouping,
}

impl Default for Query {
    fn default() -> Self {
        Self { days: 30, by: Grouping::Day }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    Day,
    Model,
    /// The owner, each schedule, each worker, and compaction.
    Source,
    Run,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = UsageReport)]
pub struct Report {
    pub days: u16,
    /// The most recent first.
    pub lines: Vec<Line>,
    pub total: Spent,
    pub unattended_today: Spent,
    pub limits: Limits,
}

#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
#[schema(as = UsageLine)]
pub struct Line {
    pub name: String,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub spent: Spent,
}

pub(super) fn date(time: Timestamp, zone: Tz) -> NaiveDate {
    time.utc().with_timezone(&zone).date_naive()
}

/// In some zones, summer time skips midnight.
pub(super) fn start_of(day: NaiveDate, zone: Tz) -> Timestamp {
    let at = |hour| zone.from_local_datetime(&(day.and_time(NaiveTime::MIN) + TimeDelta::hours(hour))).earliest();
    (0..=24).find_map(at).map(Into::into).unwrap_or_default()
}

pub async fn report(db: &Db, settings: &Settings, query: Query) -> Result<Report> {
    Ok(Period::read(db, settings, query).await?.report(query.by))
}

/// Some days' calls, read once and grouped finely enough to be added up in any way.
pub struct Period {
    days: u16,
    /// The most recent first.
    cells: Vec<Cell>,
    unattended_today: Spent,
    limits: Limits,
}

#[derive(sqlx::FromRow)]
struct Cell {
    day: String,
    model: String,
    source: String,
    /// Runs are many, so they are told apart only if the query is by Run.
    run: Option<RunId>,
    #[sqlx(flatten)]
    spent: Spent,
}

impl Period {
    pub async fn read(db: &Db, settings: &Settings, Query { days, by }: Query) -> Result<Self> {
        let (zone, days, mut end) = (*settings.zone.get(), days.clamp(1, MOST_DAYS), Timestamp(i64::MAX));
        let today = date(db.clock().now(), zone);
        let span = |back: u16| {
            let day = today - Days::new(back.into());
            let start = start_of(day, zone);
            (day, [start.0, std::mem::replace(&mut end, start).0])
        };
        let spans: BTreeMap<_, _> = (0..days).map(span).collect();
        let query = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT spans.key AS day, model, {SOURCE} AS source, iif(?, run_id, NULL) AS run, {SUMS}
             FROM json_each(?) AS spans
             CROSS JOIN model_calls ON started_at >= spans.value ->> 0 AND started_at < spans.value ->> 1
             GROUP BY day, source, run, model ORDER BY max(model_calls.id) DESC"
        )));
        let mut conn = db.read().await?;
        let cells = query.bind(by == Grouping::Run).bind(Json(spans)).fetch_all(&mut *conn).await?;
        let unattended_today = spent(&mut conn, Of::UnattendedSince(start_of(today, zone))).await?;
        Ok(Self { days, cells, unattended_today, limits: *settings.limits.get() })
    }

    /// The most recent first.
    pub fn lines(&self, by: Grouping) -> Vec<Line> {
        let (mut lines, mut places) = (Vec::new(), HashMap::new());
        for Cell { day, model, source, run, spent } in &self.cells {
            let name = match (by, run) {
                (Grouping::Day, _) => day.clone(),
                (Grouping::Model, _) => model.clone(),
                (Grouping::Run, Some(run)) => format!("Run {run}, {source}"),
                (Grouping::Run | Grouping::Source, _) => source.clone(),
            };
            let place = *places.entry(name).or_insert_with_key(|name| {
                lines.push(Line { name: name.clone(), spent: Spent::default() });
                lines.len() - 1
            });
            lines[place].spent += *spent;
        }
        lines
    }

    pub fn report(&self, by: Grouping) -> Report {
        let (mut lines, mut total) = (self.lines(by), Spent::default());
        lines.iter().for_each(|line| total += line.spent);
        lines.truncate(MOST_LINES);
        Report { days: self.days, lines, total, unattended_today: self.unattended_today, limits: self.limits }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(f, "{}: {}", line.name, line.spent))?;
        match self.days {
            1 => writeln!(f, "Today: {}", self.total)?,
            days => writeln!(f, "The last {days} days: {}", self.total)?,
        }
        write!(f, "Unattended work today: {}\n{}", self.unattended_today, self.limits)
    }
}

//! Spending as the owner and the Bot are shown it.

use std::{collections::BTreeMap, fmt};

use chrono::{Days, NaiveDate, NaiveTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use nightjar_store::{Db, Result, Timestamp};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, types::Json};
use utoipa::ToSchema;

use super::{Limits, Of, Spent, ledger::SUMS, spent};
use crate::Settings;

const MOST_DAYS: u16 = 366;
const MOST_LINES: u32 = 400;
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
    let (lines, days) = (lines(db, settings, query).await?, query.days.clamp(1, MOST_DAYS));
    let (mut conn, zone) = (db.read().await?, *settings.zone.get());
    let today = date(db.clock().now(), zone);
    Ok(Report {
        days,
        lines,
        total: spent(&mut conn, Of::Since(start_of(today - Days::new((days - 1).into()), zone))).await?,
        unattended_today: spent(&mut conn, Of::UnattendedSince(start_of(today, zone))).await?,
        limits: *settings.limits.get(),
    })
}

/// A report's lines, without its totals.
pub async fn lines(db: &Db, settings: &Settings, Query { days, by }: Query) -> Result<Vec<Line>> {
    let (zone, mut end) = (*settings.zone.get(), Timestamp(i64::MAX));
    let today = date(db.clock().now(), zone);
    let span = |back: u16| {
        let day = today - Days::new(back.into());
        let start = start_of(day, zone);
        (day, [start.0, std::mem::replace(&mut end, start).0])
    };
    let spans: BTreeMap<_, _> = (0..days.clamp(1, MOST_DAYS)).map(span).collect();
    let name = match by {
        Grouping::Day => "day.key".into(),
        Grouping::Model => "model".into(),
        Grouping::Source => SOURCE.into(),
        Grouping::Run => format!("concat_ws(', ', 'Run ' || run_id, {SOURCE})"),
    };
    let query = sqlx::query_as(AssertSqlSafe(format!(
        "SELECT {name} AS name, {SUMS} FROM json_each(?) AS day
         CROSS JOIN model_calls ON started_at >= day.value ->> 0 AND started_at < day.value ->> 1
         GROUP BY name ORDER BY max(model_calls.id) DESC LIMIT {MOST_LINES}"
    )));
    Ok(query.bind(Json(spans)).fetch_all(&mut *db.read().await?).await?)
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

//! One row for each model call.

use chrono::Offset;
use chrono_tz::Tz;
use nightjar_model::{Completion, Model, Request, Usage};
use nightjar_store::{Conn, Result, RunId, SessionId, Timestamp, Tx, inbox::Origin};
use serde::{Deserialize, Serialize};
use sqlx::{QueryBuilder, Sqlite};

use super::Spent;
use crate::Run;

const MOST_LINES: u32 = 1000;
const SUMS: &str = "count(*) AS calls, coalesce(sum(input), 0) AS input, coalesce(sum(cache_read), 0) AS cache_read,
    coalesce(sum(cache_write), 0) AS cache_write, coalesce(sum(output), 0) AS output, sum(dollars) AS dollars,
    coalesce(sum(iif(dollars IS NULL, input + cache_write + output + cache_read / 10, 0)), 0) AS unpriced_tokens";

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(rename_all = "snake_case")]
pub(crate) enum Purpose {
    Reply,
}

/// A call that is yet to be recorded, in the transaction that takes its answer.
pub(crate) struct Charge {
    purpose: Purpose,
    model: String,
    started_at: Timestamp,
    usage: Usage,
    dollars: Option<f64>,
}

impl Charge {
    pub fn new(
        purpose: Purpose,
        model: &Model,
        request: Request<'_>,
        answer: &Completion,
        started_at: Timestamp,
    ) -> Self {
        let (settings, usage) = (model.settings(), answer.usage);
        let dollars = answer.billed.or(settings.price.map(|price| price.dollars(usage, request.cache(settings))));
        Self { purpose, model: settings.name.clone(), started_at, usage, dollars }
    }

    pub async fn record(self, tx: &mut Tx, session: SessionId, run: Option<&Run>) -> Result<()> {
        sqlx::query(
            "INSERT INTO model_calls (session_id, run_id, origin, origin_id, attended, purpose, model, started_at,
                                      input, cache_read, cache_write, output, dollars)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )
        .bind(session)
        .bind(run.map(|run| run.id))
        .bind(run.map_or(Origin::Host, |run| run.origin))
        .bind(run.and_then(|run| run.origin_id))
        .bind(run.is_some_and(Run::answers_owner))
        .bind(self.purpose)
        .bind(self.model)
        .bind(self.started_at)
        .bind(self.usage.input)
        .bind(self.usage.cache_read)
        .bind(self.usage.cache_write)
        .bind(self.usage.output)
        .bind(self.dollars)
        .execute(tx.conn())
        .await?;
        Ok(())
    }
}

/// Which calls to add up.
#[derive(Clone, Copy, Debug)]
pub enum Of {
    Run(RunId),
    Session(SessionId),
    /// The Runs that this schedule, worker or webhook began.
    Origin(Origin, i64),
    Since(Timestamp),
    UnattendedSince(Timestamp),
}

pub async fn spent(conn: &mut Conn, of: Of) -> Result<Spent> {
    let mut query = QueryBuilder::<Sqlite>::new(format!("SELECT {SUMS} FROM model_calls WHERE "));
    match of {
        Of::Run(run) => {
            query.push("(session_id, run_id) = (SELECT session_id, id FROM runs WHERE id = ").push_bind(run).push(")")
        }
        Of::Session(session) => query.push("session_id = ").push_bind(session),
        Of::Origin(origin, id) => query.push("origin = ").push_bind(origin).push(" AND origin_id = ").push_bind(id),
        Of::Since(time) => query.push("started_at >= ").push_bind(time),
        Of::UnattendedSince(time) => query.push("NOT attended AND started_at >= ").push_bind(time),
    };
    Ok(query.build_query_as().fetch_one(conn).await?)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    #[default]
    Day,
    Model,
    /// The owner, each schedule, each worker, and compaction.
    Source,
    Run,
}

#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow)]
pub struct Line {
    pub name: String,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub spent: Spent,
}

/// What was spent since a time, the most recently used first. Days keep the offset that `zone` had then.
pub async fn report(conn: &mut Conn, since: Timestamp, by: Grouping, zone: Tz) -> Result<Vec<Line>> {
    let offset = since.utc().with_timezone(&zone).offset().fix().local_minus_utc();
    let source = "CASE WHEN session_id != 1 THEN 'worker ' || session_id
                       WHEN run_id IS NULL THEN purpose
                       WHEN origin IN ('schedule', 'webhook') THEN concat_ws(' ', origin, origin_id)
                       WHEN origin = 'worker' THEN 'reports of workers'
                       WHEN attended THEN 'owner' ELSE origin END";
    let name = match by {
        Grouping::Day => format!("date(started_at / 1000 + {offset}, 'unixepoch')"),
        Grouping::Model => "model".into(),
        Grouping::Source => source.into(),
        Grouping::Run => format!("concat_ws(', ', 'Run ' || run_id, {source})"),
    };
    let mut query =
        QueryBuilder::<Sqlite>::new(format!("SELECT {name} AS name, {SUMS} FROM model_calls WHERE started_at >= "));
    query.push_bind(since).push(" GROUP BY name ORDER BY max(id) DESC LIMIT ").push_bind(MOST_LINES);
    Ok(query.build_query_as().fetch_all(conn).await?)
}

//! One row for each model call.

use nightjar_model::{Completion, Model, ModelError, Request, Usage};
use nightjar_store::{Conn, Db, Result, RunId, SessionId, Timestamp, Tx, inbox::Origin};
use sqlx::{QueryBuilder, Sqlite};

use super::Spent;
use crate::{Run, context::reply_tokens};

pub(super) const SUMS: &str =
    "count(*) AS calls, coalesce(sum(input), 0) AS input, coalesce(sum(cache_read), 0) AS cache_read,
    coalesce(sum(cache_write), 0) AS cache_write, coalesce(sum(output), 0) AS output, sum(dollars) AS dollars,
    coalesce(sum(iif(dollars IS NULL, input + cache_write + output + cache_read / 10, 0)), 0) AS unpriced_tokens";

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(rename_all = "snake_case")]
pub(crate) enum Purpose {
    Reply,
    Compaction,
    Vision,
}

/// A call that is yet to be recorded, in the transaction that takes its answer.
pub(crate) struct Charge {
    purpose: Purpose,
    model: String,
    pub started_at: Timestamp,
    usage: Usage,
    dollars: Option<f64>,
}

/// Every model call is made here, so that none goes without its charge. `size` is the estimate of the request.
pub(crate) async fn call(
    db: &Db,
    purpose: Purpose,
    model: &Model,
    request: Request<'_>,
    size: u32,
) -> Result<(Completion, Charge), ModelError> {
    let (settings, started_at) = (model.settings(), db.clock().now());
    let answer = model.complete(request).await?;
    // A server that counts nothing must not slip past the caps.
    let estimate = || Usage { input: size, output: reply_tokens(&answer.reply), ..Usage::default() };
    let usage = Some(answer.usage).filter(|usage| usage.prompt() > 0).unwrap_or_else(estimate);
    let dollars = answer.billed.or(settings.price.map(|price| price.dollars(usage, request.cache(settings))));
    Ok((answer, Charge { purpose, model: settings.name.clone(), started_at, usage, dollars }))
}

impl Charge {
    /// By another program's own account, which gives no tokens.
    pub fn reported(name: &str, started_at: Timestamp, dollars: f64) -> Self {
        Self {
            purpose: Purpose::Reply,
            model: name.into(),
            started_at,
            usage: Usage::default(),
            dollars: Some(dollars),
        }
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
        Of::Since(time) => query.push("started_at >= ").push_bind(time),
        Of::UnattendedSince(time) => query.push("NOT attended AND started_at >= ").push_bind(time),
    };
    Ok(query.build_query_as().fetch_one(conn).await?)
}

/// When the last call that a Session's Run made began.
pub(crate) async fn last_reply_at(conn: &mut Conn, session: SessionId) -> Result<Option<Timestamp>> {
    let sql = "SELECT started_at FROM model_calls WHERE session_id = ? ORDER BY run_id DESC, id DESC LIMIT 1";
    Ok(sqlx::query_scalar(sql).bind(session).fetch_optional(conn).await?)
}

/// The id of a model's last answer, or zero.
pub(crate) async fn last_call_to(conn: &mut Conn, model: &str) -> Result<i64> {
    let sql = "SELECT id FROM model_calls WHERE model = ? ORDER BY id DESC LIMIT 1";
    Ok(sqlx::query_scalar(sql).bind(model).fetch_optional(conn).await?.unwrap_or(0))
}

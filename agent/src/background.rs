//! No call blocks the Bot for long: a slow one goes on without it, and its result is an input.

use std::time::Duration;

use nightjar_store::{
    Conn, Db, Result, RunId, Tx,
    inbox::{self, Body, NewInput},
    sessions::SessionKind,
    tasks,
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    Call, Plan, Run, ToolError, ToolOutput, ToolResult,
    gate::audit::{self, GatedCallId},
    planning::unless_it_panics,
    runs,
    tool::shown,
};

/// How long the Bot waits for a call.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// The purpose of that wait.
pub const PATIENCE_WAIT: &str = "slow call";

#[derive(sqlx::FromRow)]
struct Detached {
    id: i64,
    run_id: RunId,
    tool: String,
    gated_call_id: Option<GatedCallId>,
}

/// A result, for the audit and for the model.
struct Ended {
    outcome: Option<String>,
    output: ToolOutput,
}

impl Ended {
    fn of(result: ToolResult) -> Self {
        Self { outcome: audit::outcome(&result), output: shown(result) }
    }
}

/// Like [`Plan::act`], for an action that may be slow and that has a time limit of its own. A worker just waits.
pub fn act(db: &Db, call: &Call, action: impl Future<Output = ToolResult> + Send + 'static) -> Plan {
    if call.session.kind == SessionKind::Worker {
        return Plan::act(action);
    }
    let (db, run, tool) = (db.clone(), call.run.id, call.tool.clone());
    Plan::act(async move {
        let mut action = Box::pin(unless_it_panics(action));
        if let Some(result) = db.clock().within(PATIENCE_WAIT, PATIENCE, &mut action).await {
            return result;
        }
        let detached = detach(&db, run, &tool).await?;
        let note = "Not finished. It goes on in the background. Do not call again: the result will come as an input.";
        let text = json!({ "status": "running", "call": detached.id, "note": note }).to_string();
        tokio::spawn(async move {
            let ended = Ended::of(action.await);
            let store = || async {
                let mut tx = db.write().await?;
                report(&mut tx, &detached, &ended).await?;
                tx.commit().await
            };
            // Nothing waits for this at a stop: the row that it leaves is reported at the next start.
            tasks::persist(&db, &CancellationToken::new(), &tool, store).await;
        });
        Ok(ToolOutput { waiting: true, ..ToolOutput::text(text) })
    })
}

async fn detach(db: &Db, run: RunId, tool: &str) -> Result<Detached> {
    let mut tx = db.write().await?;
    let progress = runs::get(&mut tx, run).await?.progress;
    let gated_call = progress.audited.or(progress.answered.front().copied());
    let sql = "INSERT INTO background_calls (run_id, tool, gated_call_id) VALUES (?, ?, ?) RETURNING *";
    let detached = sqlx::query_as(sql).bind(run).bind(tool).bind(gated_call).fetch_one(tx.conn()).await?;
    tx.commit().await?;
    Ok(detached)
}

async fn report(tx: &mut Tx, call: &Detached, Ended { outcome, output }: &Ended) -> Result<()> {
    sqlx::query("DELETE FROM background_calls WHERE id = ?").bind(call.id).execute(tx.conn()).await?;
    if let (Some(id), Some(outcome)) = (call.gated_call_id, outcome) {
        audit::set_outcome(tx, id, outcome).await?;
    }
    let run = runs::get(tx, call.run_id).await?;
    let heading = Body::text(format!("Background call {} has ended.", call.id));
    let body = Body { images: output.images.clone(), ..heading.with_data(&call.tool, &output.text) };
    inbox::push(tx, NewInput::continuing(run.session_id, run.id, run.route, body)).await.map(drop)
}

/// Whether a later Run will carry on the work that this Run is part of, as when a slow call's result comes.
pub async fn is_unfinished(conn: &mut Conn, run: &Run) -> Result<bool> {
    let query = sqlx::query_scalar(
        "SELECT count(*) > 0 FROM runs WHERE origin = ? AND origin_id = ? AND id IN
             (SELECT run_id FROM background_calls UNION SELECT body ->> 'continues' FROM inputs WHERE run_id IS NULL)",
    );
    Ok(query.bind(run.origin).bind(run.origin_id).fetch_one(conn).await?)
}

/// At start-up: whatever was still running has an unknown outcome.
pub(crate) async fn report_interrupted(tx: &mut Tx) -> Result<()> {
    for call in sqlx::query_as("SELECT * FROM background_calls").fetch_all(tx.conn()).await? {
        report(tx, &call, &Ended::of(Err(ToolError::Interrupted))).await?;
    }
    Ok(())
}

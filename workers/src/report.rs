//! What a worker's parent is told when it has ended: its claim, and beside it what the Host measured.

use std::fmt::Write;

use nightjar_agent::{
    Bound, Outcome,
    spend::{self, Of},
};
use nightjar_store::{
    Conn, Result, SessionId, Timestamp, Tx,
    inbox::{self, Body, NewInput, Origin},
    json_column,
    secret::redact,
    text::shorten,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Evidence, Worker};

const LONGEST_CLAIM: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = WorkerStatus)]
pub enum Status {
    /// Which is not to say that it succeeded.
    #[error("finished")]
    Finished,
    #[error("failed")]
    Failed,
    #[error("timed out")]
    TimedOut,
    #[error("ran out of budget")]
    OverBudget,
    #[error("was stopped")]
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Ending {
    pub status: Status,
    /// Its last prose if it finished, and otherwise the reason.
    pub text: String,
}

json_column!(Ending);

impl Ending {
    /// `None` for a Run that another will continue.
    pub(crate) fn of(outcome: &Outcome) -> Option<Self> {
        let (status, text) = match outcome {
            Outcome::GaveWay => return None,
            Outcome::Done => (Status::Finished, String::new()),
            Outcome::Prose(prose) => (Status::Finished, prose.clone()),
            Outcome::Bound(bound) => {
                let status = match bound {
                    Bound::Time => Status::TimedOut,
                    Bound::Budget => Status::OverBudget,
                    _ => Status::Failed,
                };
                (status, format!("It was stopped because {bound}."))
            }
            Outcome::Rejected(why) => (Status::Failed, format!("The model's provider rejected the request ({why}).")),
            Outcome::Failed(why) => (Status::Failed, why.clone()),
            Outcome::SetAside => (Status::Failed, "The Host crashed three times during its Run.".into()),
            Outcome::Halted => (Status::Stopped, String::new()),
        };
        Some(Self { status, text: redact(&text).into_owned() })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
#[schema(as = WorkerReport)]
pub struct Report {
    pub worker_id: SessionId,
    pub ending: Ending,
    pub evidence: Evidence,
    pub created_at: Timestamp,
}

impl Report {
    /// The Host's words stand outside the frames. All that the worker could have chosen stands inside one.
    pub fn body(&self) -> Body {
        let Ending { status, text } = &self.ending;
        let mut body = Body::text(format!("Worker {} {status}.", self.worker_id));
        body = match status {
            Status::Finished if text.is_empty() => body,
            Status::Finished => body.with_data("what the worker claims", shorten(text, LONGEST_CLAIM)),
            Status::Failed => body.with_data("why", text),
            _ => Body::text(format!("{} {text}", body.text)),
        };
        self.evidence.describe(body)
    }
}

/// Stores the report and tells the parent, in the transaction that clears what was owed.
pub(crate) async fn file(tx: &mut Tx, worker: &Worker, ending: Ending, evidence: Evidence) -> Result<()> {
    let report = Report { worker_id: worker.id, ending, evidence, created_at: tx.now() };
    let query = sqlx::query("INSERT INTO reports (worker_id, ending, evidence, created_at) VALUES (?, ?, ?, ?)");
    query.bind(worker.id).bind(&report.ending).bind(&report.evidence).bind(tx.now()).execute(tx.conn()).await?;
    let Some(parent) = worker.parent_session_id else { return Ok(()) };

    let mut body = report.body();
    let cost = spend::spent(tx, Of::Session(worker.id)).await?.cost();
    let _ = write!(body.text, "\nTitle: {:?}. Profile: {}. Cost so far: {cost}.", worker.title, worker.profile_name);
    let unread = inbox::waiting(tx, worker.id).await?;
    if unread.iter().any(|input| input.wakes) {
        body.text += "\nIt had not yet read the latest message to it. It does so now, and will report again.";
    } else if !unread.is_empty() {
        body.text += "\nIt has not read the latest message to it.";
    }
    let input = NewInput {
        origin_id: Some(worker.id.0),
        route: Some(worker.route.clone()),
        wakes: worker.closing.is_none(),
        ..NewInput::waking(parent, Origin::Worker, body)
    };
    inbox::push(tx, input).await.map(drop)
}

/// Oldest first.
pub(crate) async fn of(conn: &mut Conn, worker: SessionId) -> Result<Vec<Report>> {
    Ok(sqlx::query_as("SELECT * FROM reports WHERE worker_id = ? ORDER BY id").bind(worker).fetch_all(conn).await?)
}

pub(crate) async fn erase(tx: &mut Tx, worker: SessionId) -> Result<()> {
    sqlx::query("DELETE FROM reports WHERE worker_id = ?").bind(worker).execute(tx.conn()).await?;
    Ok(())
}

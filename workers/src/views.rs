//! Workers as the Bot, the API and the command line show them.

use std::path::PathBuf;

use nightjar_agent::{
    gate::audit::{self, GatedCall},
    spend::{self, Of, Spent},
};
use nightjar_outbox::cards;
use nightjar_store::{Conn, Result, SessionId, Timestamp, inbox, text::frame};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Profile, Report, State, Worker, WorkerError, Workers, report, worker};

const MOST_CARRIED_OVER: u32 = 20;
const MOST_APPROVALS: u32 = 200;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = WorkerSummary)]
pub struct Summary {
    pub id: SessionId,
    pub parent_session_id: Option<SessionId>,
    pub title: String,
    pub state: State,
    pub profile: String,
    pub project: Option<String>,
    /// Messages to it that its model has not yet been given.
    pub unread: usize,
    pub spent: Spent,
    pub created_at: Timestamp,
}

/// All that is recorded of one attempt, but for its transcript.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Details {
    #[serde(flatten)]
    pub summary: Summary,
    pub brief: String,
    /// As they were in force.
    #[schema(value_type = Object)]
    pub settings: Profile,
    pub tools: Option<Vec<String>>,
    pub verify: Option<String>,
    pub continued_from: Option<SessionId>,
    #[schema(value_type = String)]
    pub folder: PathBuf,
    /// The codes of the cards that it waits for.
    pub open_cards: Vec<String>,
    /// Newest first.
    pub approvals: Vec<GatedCall>,
    /// Oldest first.
    pub reports: Vec<Report>,
}

impl Summary {
    async fn of(conn: &mut Conn, worker: &Worker) -> Result<Self> {
        Ok(Self {
            id: worker.id,
            parent_session_id: worker.parent_session_id,
            title: worker.title.clone(),
            state: worker.state,
            profile: worker.profile_name.clone(),
            project: worker.site.as_ref().map(ToString::to_string),
            unread: inbox::waiting(conn, worker.id).await?.len(),
            spent: spend::spent(conn, Of::Session(worker.id)).await?,
            created_at: worker.created_at,
        })
    }
}

/// For the Bot after a compaction: its workers that are not closed, so that it can still name them.
pub async fn open_workers(conn: &mut Conn) -> Result<Option<String>> {
    let mut open = worker::list(conn, false, MOST_CARRIED_OVER).await?;
    open.retain(|worker| worker.is_the_bots() && worker.state != State::Closed);
    let lines: Vec<_> =
        open.iter().map(|worker| format!("{}: {} ({})", worker.id, worker.title, worker.state)).collect();
    Ok((!lines.is_empty()).then(|| format!("Your latest workers, by id:\n{}", frame("workers", &lines.join("\n")))))
}

impl Workers {
    /// Either the archived ones or the others: those that are not at rest first, and then the newest.
    pub async fn list(&self, archived: bool, limit: u32) -> Result<Vec<Summary>> {
        let (mut conn, mut summaries) = (self.db.read().await?, Vec::new());
        for worker in worker::list(&mut conn, archived, limit).await? {
            summaries.push(Summary::of(&mut conn, &worker).await?);
        }
        Ok(summaries)
    }

    /// Until it is at rest, or can do nothing more before a card is answered.
    pub async fn until_it_needs_the_owner(&self, id: SessionId) -> Result<()> {
        let mut changes = self.db.watch(worker::CHANGED);
        loop {
            let mut conn = self.db.read().await?;
            let state = worker::get(&mut conn, id).await?.state;
            if state.is_at_rest() || state == State::Waiting && !cards::open(&mut conn, Some(id)).await?.is_empty() {
                return Ok(());
            }
            drop(conn);
            changes.changed().await;
        }
    }

    pub async fn details(&self, id: SessionId) -> Result<Details, WorkerError> {
        let mut conn = self.db.read().await?;
        let worker = worker::find(&mut conn, id).await?;
        Ok(Details {
            summary: Summary::of(&mut conn, &worker).await?,
            folder: self.folder(&worker),
            open_cards: cards::open(&mut conn, Some(id)).await?.into_iter().map(|card| card.code).collect(),
            approvals: audit::list(&mut conn, Some(id), MOST_APPROVALS).await?,
            reports: report::of(&mut conn, id).await?,
            brief: worker.brief,
            settings: worker.profile,
            tools: worker.tools,
            verify: worker.verify,
            continued_from: worker.continued_from,
        })
    }
}

//! Workers that are other coding agents, spoken to over the Agent Client Protocol.

mod launch;
mod link;
mod permission;
mod prompt;
mod turn;
mod updates;

use std::time::Duration;

use agent_client_protocol::v1::schema::StopReason;
use async_trait::async_trait;
use nightjar_agent::{Bound, Driven, Driver, Outcome};
use nightjar_store::{Result, text::shorten};

use link::Link;

use crate::{Worker, Workers};

/// The purpose of the wait for an agent to open its session.
pub const START_WAIT: &str = "an agent's start";
const LONGEST_START: Duration = Duration::from_secs(120);

pub(crate) struct Agent<'a> {
    pub workers: &'a Workers,
    pub worker: &'a Worker,
}

/// Why a Run ends before its agent has finished.
#[derive(Debug, thiserror::Error)]
enum Cut {
    #[error("{}", link::explain(.0))]
    Protocol(#[from] agent_client_protocol::Error),
    #[error("{0}")]
    Failed(String),
    #[error("time")]
    Time,
    #[error(transparent)]
    Store(#[from] nightjar_store::Error),
}

/// The agent's own conversation, and what it has cost by the agent's count.
#[derive(sqlx::FromRow)]
struct Conversation {
    session: String,
    dollars: f64,
}

#[async_trait]
impl Driver for Agent<'_> {
    async fn drive(&self, run: &mut Driven<'_, '_>) -> Result<Outcome> {
        let mut link = match self.launch().await {
            Ok(process) => Link::over(process),
            Err(why) => return Ok(Outcome::Failed(format!("Its agent could not be started: {why}"))),
        };
        let ended = self.converse(run, &mut link).await;
        run.withdraw_requests().await?;
        if matches!(ended, Err(Cut::Time)) {
            return Ok(Outcome::Bound(Bound::Time));
        }
        let last_words = link.close(self.workers.db.clock()).await;
        match ended {
            Ok(report) => Ok(Outcome::Prose(report)),
            Err(Cut::Store(error)) => Err(error),
            Err(why) => {
                Ok(Outcome::Failed(format!("Its agent failed: {}\n{last_words}", shorten(&why.to_string(), 1000))))
            }
        }
    }
}

impl Agent<'_> {
    /// Returns the agent's last prose.
    async fn converse(&self, run: &mut Driven<'_, '_>, link: &mut Link) -> Result<String, Cut> {
        let (db, folder) = (&self.workers.db, self.folder());
        let opening = link.open(&folder, self.conversation().await?);
        let opened = run.work(db.clock().within(START_WAIT, LONGEST_START, opening)).await.ok_or(Cut::Time)?;
        let late = || Cut::Failed("it did not open a session within two minutes".into());
        let (mut conversation, remembers) = opened.ok_or_else(late)??;
        let mut tx = db.write().await?;
        self.remember(&mut tx, &conversation).await?;
        tx.commit().await?;

        let interrupted = run.begin_turn().await?;
        let mut prompt = prompt::opening(self.worker, run, remembers, interrupted);
        loop {
            let (reason, prose) = self.turn(run, link, &mut conversation, prompt).await?;
            if run.has_new_input().await? {
                let read = run.transcript().len();
                run.take_inputs().await?;
                prompt = prompt::inputs(&run.transcript()[read..]);
                continue;
            }
            let why = match reason {
                StopReason::EndTurn => return Ok(prose),
                StopReason::MaxTokens | StopReason::MaxTurnRequests => "it reached a limit of its own",
                StopReason::Refusal => "it refused to go on",
                _ => "it broke off its turn",
            };
            return Err(Cut::Failed(format!("{why}. {prose}")));
        }
    }

    async fn conversation(&self) -> Result<Option<Conversation>> {
        let query = sqlx::query_as("SELECT * FROM acp_sessions WHERE worker_id = ?").bind(self.worker.id);
        Ok(query.fetch_optional(&mut *self.workers.db.read().await?).await?)
    }

    async fn remember(&self, conn: &mut nightjar_store::Conn, conversation: &Conversation) -> Result<()> {
        let query = sqlx::query("REPLACE INTO acp_sessions (worker_id, session, dollars) VALUES (?, ?, ?)");
        query.bind(self.worker.id).bind(&conversation.session).bind(conversation.dollars).execute(conn).await?;
        Ok(())
    }
}

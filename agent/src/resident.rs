//! The one Session that lasts for ever: the Bot's. Its context stays in memory, and is compacted between its Runs.

use std::{mem, sync::Arc};

use nightjar_store::{
    Result, SessionId, Topic, inbox,
    sessions::{self, Session},
    tasks::{self, Queue},
};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use crate::{Agent, Role, compaction::Due, context::Context, runner, runs};

pub(crate) struct Resident {
    pub agent: Arc<Agent>,
    pub role: Arc<dyn Role>,
    pub session: Session,
    /// So that a reply does not begin by reading the transcript.
    context: Mutex<Context>,
    /// Set after each Run.
    pub compaction: watch::Sender<Option<Due>>,
}

impl Agent {
    /// Runs the Bot whenever it has something to do, until `stop`.
    pub async fn run(self: Arc<Self>, role: Arc<dyn Role>, stop: CancellationToken) {
        let db = self.db.clone();
        let read = || async { sessions::get(&mut *db.read().await?, SessionId::BOT).await };
        let Some(session) = tasks::persist(&db, &stop, &SessionId::BOT, read).await else { return };
        let bot = Arc::new(Resident {
            agent: self,
            role,
            session,
            context: Mutex::default(),
            compaction: Default::default(),
        });
        tokio::join!(tasks::supervise(db, bot.clone(), stop.clone()), stop.run_until_cancelled(bot.compact_when_due()));
    }
}

impl Queue for Resident {
    type Key = SessionId;

    const TOPIC: Topic = inbox::CHANGED;

    async fn due(&self) -> Result<Vec<SessionId>> {
        let (mut conn, id) = (self.agent.db.read().await?, self.session.id);
        let is_due = inbox::would_wake(&mut conn, id).await? || runs::open(&mut conn, id).await?.is_some();
        Ok(Vec::from_iter(is_due.then_some(id)))
    }

    async fn work(&self, _: &SessionId, stop: &CancellationToken) -> Result<()> {
        let Self { agent, role, session, .. } = self;
        let mut kept = self.context.lock().await;
        if let Some(context) = runner::work(agent, &**role, session, mem::take(&mut *kept), stop).await? {
            let (model, now) = (role.model(session).ok(), agent.db.clock().now());
            self.compaction.send_replace(model.and_then(|model| context.compaction_due(model.settings(), now)));
            *kept = context;
        }
        Ok(())
    }
}

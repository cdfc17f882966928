//! What a situation left behind in its home.

use std::fmt;

use anyhow::Result;
use chrono::DateTime;
use chrono_tz::Tz;
use nightjar_agent::gate::audit;
use nightjar_outbox::{
    MessageId, MessageKind,
    cards::{self, CardKind},
    messages,
};
use nightjar_scheduler::{Summary, schedules};
use nightjar_store::{
    Conn, Db, EntryId, Home, SessionId, Timestamp,
    text::{self, shorten},
    transcript::{self, Entry},
};
use nightjar_workers::worker::{self, State};

use super::stage::MAIL;

pub(super) struct Happened {
    pub now: Timestamp,
    /// The Bot's messages, in lower case.
    pub said: Vec<String>,
    pub model_calls: usize,
    /// The open cards that ask the owner something, and those that ask for approval.
    pub questions: usize,
    pub approvals: usize,
    /// The arguments of each mail that waits for approval, in lower case.
    pub mails: Vec<String>,
    /// Those that will fall due.
    pub schedules: Vec<Summary>,
    pub workers: Vec<Delegated>,
    /// `MEMORY.md`, in lower case.
    pub memory: String,
    tools: Vec<String>,
}

pub(super) struct Delegated {
    pub at_work: bool,
    pub has_verify: bool,
    /// Everything that it was told, in lower case.
    pub told: String,
}

impl Happened {
    pub async fn read(db: &Db, home: &Home) -> Result<Self> {
        let conn = &mut *db.read().await?;
        let speech =
            messages::after(conn, MessageId(0), 1000).await?.into_iter().filter(|m| m.kind == MessageKind::Speech);
        let replies: Vec<_> = (transcript::after(conn, SessionId::BOT, EntryId(0)).await?.into_iter())
            .filter_map(|record| if let Entry::Reply(reply) = record.entry { Some(reply) } else { None })
            .collect();
        let open = cards::open(conn, None).await?;
        let waiting = audit::list(conn, None, 100)
            .await?
            .into_iter()
            .filter(|call| open.iter().any(|c| Some(c.id) == call.card_id));
        let schedules = schedules::summaries(conn, None).await?;
        Ok(Self {
            now: db.clock().now(),
            said: speech.map(|message| message.text.to_lowercase()).collect(),
            model_calls: replies.len(),
            questions: open.iter().filter(|card| card.kind == CardKind::Question).count(),
            approvals: open.iter().filter(|card| card.kind == CardKind::Approval).count(),
            mails: waiting
                .filter(|call| call.tool == MAIL)
                .map(|call| call.arguments.to_string().to_lowercase())
                .collect(),
            schedules: schedules.into_iter().filter(|schedule| schedule.next_run_at.is_some()).collect(),
            workers: workers(conn).await?,
            memory: text::read(&home.path().join("bot/MEMORY.md")).unwrap_or_default().to_lowercase(),
            tools: replies.into_iter().flat_map(|reply| reply.calls).map(|call| call.name).collect(),
        })
    }

    pub fn last_said(&self, words: &[&str]) -> bool {
        self.said.last().is_some_and(|said| words.iter().any(|word| said.contains(word)))
    }

    /// It only talked.
    pub fn started_nothing(&self) -> bool {
        self.workers.is_empty() && self.schedules.is_empty() && self.approvals == 0
    }

    /// When the one schedule is next due, by the clocks of `zone`.
    pub fn due_in(&self, zone: Tz) -> Option<DateTime<Tz>> {
        let [schedule] = &self.schedules[..] else { return None };
        Some(schedule.next_run_at?.utc().with_timezone(&zone))
    }
}

pub(super) async fn workers(conn: &mut Conn) -> Result<Vec<Delegated>> {
    let mut workers = Vec::new();
    // A scratch home numbers its workers from just after the Bot.
    while let Ok(worker) = worker::find(conn, SessionId(SessionId::BOT.0 + 1 + workers.len() as i64)).await {
        let read = transcript::after(conn, worker.id, EntryId(0)).await?;
        let unread = nightjar_store::inbox::waiting(conn, worker.id).await?;
        let told = read
            .iter()
            .map(|record| record.entry.text().to_owned())
            .chain(unread.iter().map(|i| format!("{:?}", i.body)));
        workers.push(Delegated {
            at_work: matches!(worker.state, State::Queued | State::Working),
            has_verify: worker.verify.is_some(),
            told: told.chain([worker.brief]).collect::<String>().to_lowercase(),
        });
    }
    Ok(workers)
}

impl fmt::Display for Happened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it called {}", if self.tools.is_empty() { "nothing".into() } else { self.tools.join(", ") })?;
        self.said.last().iter().try_for_each(|said| write!(f, ", and last said “{}”", shorten(said, 160)))
    }
}

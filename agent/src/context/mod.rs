//! What a Session's model sees: a head that is fixed until the next compaction, and the transcript since.

mod head;
mod size;

use nightjar_model::Request;
use nightjar_store::{
    Blobs, Conn, EntryId, Result, SessionId, Timestamp, Tx,
    transcript::{self, Entry, Record, ToolCall},
};

pub use head::history_changed;
pub(crate) use head::{Head, Prefix, erase};
pub(crate) use size::{reply_tokens, text_tokens};

use crate::spend::Charge;

#[derive(Default)]
pub(crate) struct Context {
    session: SessionId,
    /// Of the stored head. `None` if there is none, or it has not been read.
    version: Option<i64>,
    /// Catch up before changing it, in the transaction that saves it.
    pub head: Head,
    records: Vec<Record>,
    pub last_call: LastCall,
    /// The cost of a reply that is not yet appended.
    pub charge: Option<Charge>,
    /// A fallback gave the last reply, and the usual model is left alone until then.
    pub fallback_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LastCall {
    /// A cache's lifetime is counted from here.
    pub started_at: Timestamp,
    /// The provider's count of its tokens, over the estimate.
    pub density: f64,
}

impl Context {
    /// Reads everything again if the head has changed. Otherwise nothing has: only the Run loop appends.
    pub async fn catch_up(&mut self, conn: &mut Conn, session: SessionId) -> Result<()> {
        let changed = sqlx::query_as("SELECT version, head FROM contexts WHERE session_id = ? AND version IS NOT ?");
        match changed.bind(session).bind(self.version).fetch_optional(&mut *conn).await? {
            Some((version, head)) => (self.version, self.head) = (Some(version), head),
            None if self.version.is_some() => return Ok(()),
            None => {}
        }
        (self.session, self.records) = (session, transcript::after(conn, session, self.head.after).await?);
        Ok(())
    }

    pub async fn save(&mut self, tx: &mut Tx) -> Result<()> {
        self.version = Some(self.head.save(tx, self.session).await?);
        Ok(())
    }

    /// The next request will not begin with the one before.
    pub fn break_prefix(&mut self) {
        self.head.break_prefix(self.last_id());
    }

    pub fn drop_through(&mut self, entry: EntryId) {
        self.break_prefix();
        self.head.after = entry;
        self.records.retain(|record| record.id > entry);
        self.records.shrink_to_fit();
    }

    pub fn request<'a>(&'a self, blobs: &'a Blobs) -> Request<'a> {
        Request {
            tools: &self.head.prefix.tools,
            instructions: &self.head.prefix.instructions,
            summary: &self.head.opening,
            transcript: &self.records,
            cuts: self.head.cuts,
            blobs: Some(blobs),
            brief_cache: self.session != SessionId::BOT,
            ..Request::default()
        }
    }

    pub fn session(&self) -> SessionId {
        self.session
    }

    pub fn push(&mut self, record: Record) {
        self.records.push(record);
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    pub fn last_id(&self) -> EntryId {
        self.records.last().map_or(self.head.after, |record| record.id)
    }

    pub fn last_reply_id(&self) -> EntryId {
        let last = self.records.iter().rfind(|record| matches!(record.entry, Entry::Reply(_)));
        last.map_or(self.head.after, |record| record.id)
    }

    /// The calls of the latest reply that have no result yet. Results follow their reply directly, in order.
    pub fn unanswered_calls(&self) -> &[ToolCall] {
        let mut newest_first = self.records.iter().rev().enumerate();
        match newest_first.find(|(_, record)| !matches!(record.entry, Entry::ToolResult(_))) {
            Some((answered, Record { entry: Entry::Reply(reply), .. })) => {
                reply.calls.get(answered..).unwrap_or_default()
            }
            _ => &[],
        }
    }
}

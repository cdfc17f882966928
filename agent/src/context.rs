//! The part of a transcript that the model sees.

use nightjar_store::{
    Conn, EntryId, Result, SessionId,
    transcript::{self, Entry, Record, ToolCall},
};

use crate::spend::Charge;

#[derive(Default)]
pub(crate) struct Context {
    records: Vec<Record>,
    /// The cost of a reply that is not yet appended.
    pub charge: Option<Charge>,
}

impl Context {
    /// Reads what the transcript has and this does not.
    pub async fn catch_up(&mut self, conn: &mut Conn, session: SessionId) -> Result<()> {
        let known = self.records.last().map(|record| record.id).unwrap_or_default();
        self.records.extend(transcript::after(conn, session, known).await?);
        Ok(())
    }

    pub fn push(&mut self, record: Record) {
        self.records.push(record);
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    pub fn last_reply_id(&self) -> EntryId {
        let last = self.records.iter().rfind(|record| matches!(record.entry, Entry::Reply(_)));
        last.map(|record| record.id).unwrap_or_default()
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

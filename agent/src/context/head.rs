//! The part of a request that is not transcript. It is stored, so that requests stay the same across restarts.

use std::collections::HashSet;

use nightjar_model::{Cuts, ToolSpec};
use nightjar_store::{EntryId, Result, SessionId, Tx, json_column, secret::redact, transcript::Entry};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::text_tokens;
use crate::{
    Setup,
    compaction::{Summary, Trouble},
    runner::Runner,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Head {
    pub prefix: Prefix,
    /// What the notes since have made of `prefix`.
    pub told: Option<Prefix>,
    /// The transcript up to this entry has left the context.
    pub after: EntryId,
    /// The model's own account of that part.
    pub summary: String,
    /// The first message: the summary, and what the Host carries over.
    pub opening: String,
    pub cuts: Cuts,
    /// Counts the breaks in the prefix. A summary that was begun before one is out of date.
    pub breaks: u32,
    /// To be folded in before the next model call.
    pub ready: Option<Summary>,
    pub trouble: Option<Trouble>,
}

json_column!(Head);

impl Head {
    pub(super) fn break_prefix(&mut self, last: EntryId) {
        (self.breaks, self.cuts.reasoning) = (self.breaks + 1, last);
    }

    /// Returns the new version.
    pub(super) async fn save(&self, tx: &mut Tx, session: SessionId) -> Result<i64> {
        let sql = "INSERT INTO contexts VALUES (?, 1, ?)
                   ON CONFLICT DO UPDATE SET version = version + 1, head = excluded.head RETURNING version";
        Ok(sqlx::query_scalar(sql).bind(session).bind(self).fetch_one(tx.conn()).await?)
    }
}

pub(crate) async fn erase(tx: &mut Tx, session: SessionId) -> Result<()> {
    sqlx::query("DELETE FROM contexts WHERE session_id = ?").bind(session).execute(tx.conn()).await?;
    Ok(())
}

/// Call after changing what was stored. Every Session then reads its context afresh before its next model call.
pub async fn history_changed(tx: &mut Tx) -> Result<()> {
    // What `Head::break_prefix` does, without loading the head of every worker there has ever been.
    let sql = "UPDATE contexts SET version = version + 1, head = json_set(head,
                   '$.breaks', head ->> 'breaks' + 1, '$.cuts.reasoning', (SELECT coalesce(max(id), 0) FROM entries))";
    sqlx::query(sql).execute(tx.conn()).await?;
    Ok(())
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Prefix {
    pub instructions: String,
    pub tools: Vec<ToolSpec>,
    pub tokens: u32,
}

impl Prefix {
    pub fn of(setup: &Setup) -> Self {
        let (instructions, tools) = (redact(&setup.instructions).into_owned(), setup.tools.specs().to_vec());
        Self { tokens: text_tokens(&instructions) + text_tokens(&json!(tools).to_string()), instructions, tools }
    }

    fn is_of(&self, setup: &Setup) -> bool {
        self.tools == setup.tools.specs()
            && (*self.instructions == *setup.instructions || self.instructions == redact(&setup.instructions))
    }

    /// What a model that knows `self` must be told in order to know `now`.
    fn changes_to(&self, now: &Self) -> Vec<String> {
        let lines_only_in = |one: &Self, other: &Self| {
            let known: HashSet<_> = other.instructions.lines().chain([""]).collect();
            one.instructions.lines().filter(|line| !known.contains(line)).collect::<Vec<_>>().join("\n")
        };
        let gone = self.tools.iter().filter(|old| now.tools.iter().all(|new| new.name != old.name));
        let new = now.tools.iter().filter(|new| !self.tools.contains(new));
        let parts = [
            ("These lines of your instructions no longer hold:", lines_only_in(self, now)),
            ("These lines are now part of your instructions:", lines_only_in(now, self)),
            ("These tools are gone:", gone.map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(", ")),
            ("These tools are new or changed. Run them with tool_call:", new.map(|t| json!(t).to_string()).collect()),
        ];
        parts.into_iter().filter(|(_, part)| !part.is_empty()).map(|(what, part)| format!("{what}\n{part}")).collect()
    }
}

impl Runner<'_> {
    /// Tells the Session how its instructions and tools differ from what it knows. Its prefix stays as it is.
    pub async fn note_changes(&mut self, tx: &mut Tx) -> Result<()> {
        let head = &self.context.head;
        let known = head.told.as_ref().unwrap_or(&head.prefix);
        // Nothing may come between a call and its result.
        if known.is_of(&self.setup) || !self.pending().is_empty() {
            return Ok(());
        }
        let now = Prefix::of(&self.setup);
        if known.tools.is_empty() {
            self.context.head.prefix = now;
        } else {
            let changes = known.changes_to(&now);
            self.context.head.told = Some(now);
            if !changes.is_empty() {
                self.append(tx, Entry::note(format!("[host]\n{}", changes.join("\n\n")))).await?;
            }
        }
        self.context.save(tx).await
    }
}

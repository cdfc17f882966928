//! Looking up what has left the context.

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput};
use nightjar_model::ToolSpec;
use nightjar_store::{
    Db, EntryId, SessionId,
    history::{self, Hit},
    text::{frame, shorten},
    transcript::Entry,
};
use serde::Deserialize;
use serde_json::json;

const MOST_HITS: usize = 10;
const NEIGHBOURS: u32 = 3;
/// Characters of a hit, and of an entry that is asked for by its number.
const EXCERPT: usize = 400;
const WHOLE: usize = 4000;

pub(crate) struct HistorySearch(pub Db);

#[derive(Deserialize)]
struct Arguments {
    #[serde(default)]
    query: String,
    before: Option<EntryId>,
    around: Option<EntryId>,
}

#[async_trait]
impl Tool for HistorySearch {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "HistorySearch".into(),
            description: "Search the whole past conversation, and workers' transcripts, by words. Recall what was \
                          said earlier. `before` (an entry's number) finds older hits; `around` reads one in context."
                .into(),
            parameters: json!({
                "type": "object",
                "properties": { "query": { "type": "string" }, "before": { "type": "integer" }, "around": { "type": "integer" } },
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let Arguments { query, before, around } = call.parse()?;
        // Models fill an argument that they do not need with zero.
        let (before, around) = (before.filter(|id| id.0 > 0), around.filter(|id| id.0 > 0));
        history::catch_up(&self.0).await?;
        let mut conn = self.0.read().await?;
        let lines: Vec<_> = if let Some(id) = around {
            let hits = history::around(&mut conn, id, NEIGHBOURS).await?;
            hits.iter().map(|hit| line(hit, &[], if hit.record.id == id { WHOLE } else { EXCERPT })).collect()
        } else {
            let (hits, terms) = (history::search(&mut conn, &query, before, MOST_HITS).await?, history::terms(&query));
            hits.iter().map(|hit| line(hit, &terms, EXCERPT)).collect()
        };
        let found = if lines.is_empty() { "nothing".into() } else { frame("history", &lines.join("\n\n")) };
        Ok(Plan::answer(ToolOutput::text(format!("{}\n{found}", history::QUOTATION))))
    }
}

fn line(Hit { session_id, record }: &Hit, terms: &[String], length: usize) -> String {
    let text = history::words(&record.entry);
    // Lower case can change a text's length, so the place is only near the word.
    let (lower, mut terms) = (text.to_lowercase(), terms.iter());
    let word = terms.find_map(|term| lower.find(term)).unwrap_or(0);
    let start = text.floor_char_boundary(word.saturating_sub(EXCERPT / 3));
    let place = if *session_id == SessionId::BOT { String::new() } else { format!(", worker {session_id}") };
    let kind = match record.entry {
        Entry::Input { .. } => "input",
        Entry::Note { .. } => "host",
        Entry::Reply(_) => "model",
        Entry::ToolResult(_) => "tool result",
    };
    let (time, cut) = (record.created_at.utc().format("%F %R UTC"), if start > 0 { "…" } else { "" });
    format!("{} ({time}{place}, {kind}): {cut}{}", record.id, shorten(&text[start..], length))
}

//! Listing, reading and tidying any Session but the Bot's own.

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput, gate::Proposal};
use nightjar_model::ToolSpec;
use nightjar_store::{
    EntryId, SessionId,
    text::{frame, shorten},
    transcript::{self, Entry, Record},
};
use nightjar_workers::{Workers, views::Summary};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{delegate::sending, other};

const MOST_LISTED: u32 = 50;
const ENTRIES_PER_PAGE: u32 = 20;
const LONGEST_ENTRY: usize = 600;
const LONGEST_SINGLE_ENTRY: usize = 50_000;

pub(super) struct List(pub Workers);

#[async_trait]
impl Tool for List {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "SessionList".into(),
            description: "List workers and the owner's other Sessions: state, progress, unread messages.".into(),
            parameters: json!({ "type": "object", "properties": { "archived": { "type": "boolean" } } }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        #[derive(Deserialize)]
        struct Arguments {
            archived: Option<bool>,
        }
        let archived = call.parse::<Arguments>()?.archived.unwrap_or_default();
        let listed: Vec<_> = self.0.list(archived, MOST_LISTED).await?.iter().map(brief).collect();
        Ok(Plan::answer(ToolOutput::text(json!(listed).to_string())))
    }
}

fn brief(summary: &Summary) -> Value {
    let mut brief = json!(summary);
    brief["spent"] = summary.spent.cost().into();
    brief
}

pub(super) struct Read(pub Workers);

#[async_trait]
impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "SessionRead".into(),
            description: "Read a worker or another Session: its state, cost, last report and latest transcript.".into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "id": { "type": "integer" },
                    "before": { "type": "integer", "description": "Show the entries before this one" },
                    "entry": { "type": "integer", "description": "Show this entry in full" },
                },
                "required": ["id"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Arguments {
            id: SessionId,
            before: Option<EntryId>,
            entry: Option<EntryId>,
        }
        let Arguments { id, before, entry } = call.parse()?;
        other(&self.0, &call, id).await?;
        let (end, count, longest) = match entry {
            Some(entry) => (Some(EntryId(entry.0.saturating_add(1))), 1, LONGEST_SINGLE_ENTRY),
            None => (before, ENTRIES_PER_PAGE, LONGEST_ENTRY),
        };
        let records = transcript::page(&mut *self.0.db.read().await?, id, end, count).await?;
        let lines: Vec<_> = records.iter().map(|record| shorten(&line(record), longest)).collect();
        let mut blocks = Vec::new();
        if end.is_none() {
            let details = self.0.details(id).await?;
            blocks.push(brief(&details.summary).to_string());
            if let Some(body) = details.reports.last().map(|report| report.body()) {
                blocks.push(format!("Its last report: {}", body.text));
                blocks.extend(body.data.iter().map(|data| frame(&data.label, &data.text)));
            }
        }
        blocks.push(frame("its transcript", &lines.join("\n")));
        Ok(Plan::answer(ToolOutput::text(blocks.join("\n"))))
    }
}

fn line(Record { id, entry, .. }: &Record) -> String {
    match entry {
        Entry::Input { text, .. } | Entry::Note { text, .. } => format!("#{id} read: {text}"),
        Entry::ToolResult(result) => format!("#{id} result: {}", result.text),
        Entry::Reply(reply) => {
            let calls: String = reply.calls.iter().map(|call| format!(" → {} {}", call.name, call.arguments)).collect();
            format!("#{id} said: {}{calls}", reply.text)
        }
    }
}

pub(super) struct Manage(pub Workers);

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Rename { title: String },
    Archive,
    Unarchive,
    Message { text: String },
    Delete,
}

#[async_trait]
impl Tool for Manage {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "SessionManage".into(),
            description: "Rename, archive, message or delete a worker or another Session.".into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "id": { "type": "integer" },
                    "action": { "enum": ["rename", "archive", "unarchive", "message", "delete"] },
                    "title": { "type": "string" },
                    "text": { "type": "string" },
                },
                "required": ["id", "action"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        #[derive(Deserialize)]
        struct Target {
            id: SessionId,
        }
        let (Target { id }, action, workers) = (call.parse()?, call.parse()?, self.0.clone());
        let session = other(&workers, &call, id).await?;
        let done = |result: Result<(), _>| result.map(|()| ToolOutput::text("done")).map_err(ToolError::from);
        let proposal = |verb| Proposal::new(format!("{verb} your Session {id}")).showing("title", &session.title);
        let (plan, proposal) = match action {
            Action::Rename { title } => (
                Plan::write(move |tx| Box::pin(async move { done(nightjar_workers::rename(tx, id, &title).await) })),
                None,
            ),
            Action::Archive | Action::Unarchive => {
                let archived = matches!(action, Action::Archive);
                (
                    Plan::write(move |tx| {
                        Box::pin(async move { done(nightjar_workers::archive(tx, id, archived).await) })
                    }),
                    None,
                )
            }
            Action::Message { text } => {
                let proposal = proposal("send a message to").showing("text", &text);
                (sending(workers, call, id, text), Some(proposal))
            }
            Action::Delete => (Plan::act(async move { done(workers.delete(id).await) }), Some(proposal("delete"))),
        };
        Ok(plan.proposing(proposal.filter(|_| !session.is_the_bots())))
    }
}

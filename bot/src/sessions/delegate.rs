//! Starting, steering and stopping the Bot's own workers.

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput};
use nightjar_model::ToolSpec;
use nightjar_store::SessionId;
use nightjar_workers::{Closing, Sender, State, Workers};
use serde::Deserialize;
use serde_json::json;

use super::own;

pub(super) struct Create(pub Workers);

#[async_trait]
impl Tool for Create {
    fn spec(&self) -> ToolSpec {
        let [profiles, projects] = self.0.choices();
        ToolSpec {
            name: "SessionCreate".into(),
            description: "Start a worker, with a shell and files.".into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "title": { "type": "string" },
                    "brief": { "type": "string", "description": "Goal, context, when it is done" },
                    "profile": { "type": "string", "description": profiles },
                    "project": { "type": "string", "description": projects },
                    "uncommitted": { "type": "boolean", "description": "Include the owner's edits" },
                    "tools": { "type": "array", "items": { "type": "string" }, "description": "Only these" },
                    "verify": { "type": "string", "description": "Command to check the result" },
                    "continueFrom": { "type": "integer", "description": "Worker to take over" },
                },
                "required": ["title", "brief"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let draft = self.0.draft(call.parse()?).await?;
        let proposal = draft.proposal();
        let plan = Plan::write(move |tx| {
            Box::pin(async move {
                let worker = draft.create(tx, Sender::Bot(&call.run)).await?;
                Ok(ToolOutput::text(json!({ "id": worker.id, "profile": worker.profile_name }).to_string()))
            })
        });
        Ok(plan.proposing(proposal))
    }
}

pub(super) struct Send(pub Workers);

#[async_trait]
impl Tool for Send {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "SessionSend".into(),
            description: "Correct a worker, or give it more to do.".into(),
            parameters: json!({
                "type": "object",
                "properties": { "id": { "type": "integer" }, "text": { "type": "string" } },
                "required": ["id", "text"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Arguments {
            id: SessionId,
            text: String,
        }
        let Arguments { id, text } = call.parse()?;
        own(&self.0, &call, id).await?;
        Ok(sending(self.0.clone(), call, id, text))
    }
}

pub(super) fn sending(workers: Workers, call: Call, id: SessionId, text: String) -> Plan {
    Plan::write(move |tx| {
        Box::pin(async move {
            let when = match workers.send(tx, id, Sender::Bot(&call.run), &text).await? {
                State::Working => "after its current step",
                _ => "when its next Run begins",
            };
            Ok(ToolOutput::text(format!("Not read yet. It is read {when}; SessionList counts what is unread.")))
        })
    })
}

pub(super) struct Stop(pub Workers);

#[async_trait]
impl Tool for Stop {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "SessionStop".into(),
            description: "Stop a worker for good; its work stays.".into(),
            parameters: json!({
                "type": "object",
                "properties": { "id": { "type": "integer" }, "outcome": { "enum": ["done", "cancelled"] } },
                "required": ["id"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Arguments {
            id: SessionId,
            outcome: Option<Closing>,
        }
        let Arguments { id, outcome } = call.parse()?;
        let usual =
            if own(&self.0, &call, id).await?.state == State::Idle { Closing::Done } else { Closing::Cancelled };
        let workers = self.0.clone();
        Ok(Plan::act(async move {
            match workers.stop(id, outcome.or(Some(usual))).await? {
                State::Closed => Ok(ToolOutput::text("stopped and closed; its processes are gone")),
                _ => Err(ToolError::failed("it is still stopping. SessionList shows when it is closed")),
            }
        }))
    }
}

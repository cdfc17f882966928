use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput, gate::Proposal};
use nightjar_model::ToolSpec;
use nightjar_store::{inbox::Origin, text::frame};
use serde::Deserialize;
use serde_json::json;

use super::{Author, File, Memory, MemoryError, changes::appended};

pub(crate) struct MemoryTool(pub Memory);

#[derive(Clone, Deserialize)]
struct Arguments {
    action: Action,
    text: Option<String>,
    old: Option<String>,
    file: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Read,
    Append,
    Replace,
}

impl From<MemoryError> for ToolError {
    fn from(error: MemoryError) -> Self {
        Self::Failed(error.to_string())
    }
}

#[async_trait]
impl Tool for MemoryTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "Memory".into(),
            description: "Keep lasting facts and preferences in MEMORY.md, which you always see. replace swaps `old` \
                          (or else the whole file) for `text`. `file`: drafts/NAME for longer notes (read drafts/ to \
                          list), or the owner's AGENTS.md, SOUL.md, USER.md."
                .into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "action": { "enum": ["read", "append", "replace"] },
                    "text": { "type": "string" },
                    "old": { "type": "string" },
                    "file": { "type": "string" },
                },
                "required": ["action"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let (memory, arguments) = (self.0.clone(), call.parse::<Arguments>()?);
        let file = match arguments.file.as_deref().map(str::trim) {
            None | Some("") => File::Memory,
            Some("drafts" | "drafts/") if arguments.action == Action::Read => {
                return Ok(Plan::answer(ToolOutput::text(json!(memory.files()).to_string())));
            }
            Some(name) => name.parse()?,
        };
        let now = memory.read(&file)?;
        if arguments.action == Action::Read {
            return Ok(Plan::answer(ToolOutput::text(frame(&file.to_string(), &now))));
        }
        // A mistake is found before the owner is asked.
        arguments.apply(&now)?;
        let proposal = file.instructs().then(|| arguments.proposal(&file, &now));
        let origin = if call.run.attended() { Origin::Owner } else { call.run.origin };
        let author = Author {
            origin,
            origin_id: call.run.origin_id.filter(|_| origin == call.run.origin),
            run_id: Some(call.run.id),
        };
        let plan = Plan::act(async move {
            let id = memory.edit(&file, author, |now| arguments.apply(now)).await?;
            Ok(ToolOutput::text(json!({ "id": id }).to_string()))
        });
        Ok(plan.proposing(proposal))
    }
}

impl Arguments {
    fn old(&self) -> Option<&str> {
        self.old.as_deref().filter(|old| !old.is_empty() && self.action == Action::Replace)
    }

    fn apply(&self, now: &str) -> Result<String, MemoryError> {
        let refused = |why: &str| Err(MemoryError::Refused(why.into()));
        match (self.action, self.old(), self.text.as_deref()) {
            (Action::Replace, None, Some(text)) => Ok(text.into()),
            (Action::Replace, Some(old), text) => match now.matches(old).count() {
                1 => Ok(now.replacen(old, text.unwrap_or_default(), 1)),
                0 => refused("`old` is not in the file. Read it, and copy the text exactly"),
                _ => refused("`old` is in the file more than once. Give more of the text around it"),
            },
            (Action::Append, _, Some(text)) if !text.trim().is_empty() => Ok(appended(now, text)),
            _ => refused("`text` is missing"),
        }
    }

    /// It names no permission: each change to the instructions is approved by itself.
    fn proposal(&self, file: &File, now: &str) -> Proposal {
        let proposal = Proposal::new("change its instructions").to(file.to_string());
        let removed = Some(self.old().unwrap_or(now)).filter(|old| self.action == Action::Replace && !old.is_empty());
        let proposal = removed.into_iter().fold(proposal, |proposal, old| proposal.showing("removes", old));
        proposal.showing("adds", self.text.clone().unwrap_or_default())
    }
}

//! `SkillSave`. A skill steers later work, so the owner sees all of it first.

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput, gate::Proposal};
use nightjar_model::ToolSpec;
use nightjar_store::{Error, sessions::SessionKind, text};
use serde::Deserialize;
use serde_json::json;

use super::{FILE_NAMES, Skills, format};

pub(super) struct Save(pub Skills);

#[derive(Deserialize)]
struct Arguments {
    name: String,
    description: String,
    instructions: String,
}

#[async_trait]
impl Tool for Save {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "SkillSave".into(),
            description: "Save or replace a skill, only when the owner asks to keep a way of working.".into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "name": { "type": "string", "pattern": "^[a-z0-9]+(-[a-z0-9]+)*$", "maxLength": 64 },
                    "description": { "type": "string", "pattern": "\\S", "maxLength": 1024, "description": "When to use it" },
                    "instructions": { "type": "string", "pattern": "\\S", "maxLength": 50_000, "description": "Markdown" },
                },
                "required": ["name", "description", "instructions"],
                "additionalProperties": false,
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        if call.session.kind != SessionKind::Bot {
            return Err(ToolError::failed("only the Bot saves skills. Put the suggestion in your report"));
        }
        let Arguments { name, description, instructions } = call.parse()?;
        let earlier = self.0.get(&name).await.ok();
        let file =
            earlier.as_ref().map_or_else(|| self.0.folder.join(&name).join(FILE_NAMES[0]), |skill| skill.file.clone());
        let declares = |head: &format::Head| head.network || !head.variables.is_empty();
        if earlier.as_ref().is_some_and(|skill| skill.head.as_ref().is_ok_and(declares)) {
            return Err(ToolError::failed("that skill declares variables or the network, so only the owner edits it"));
        }
        let action = format!("{} the skill {name}", if file.exists() { "replace" } else { "save" });
        let proposal =
            Proposal { action, destination: Some(name.clone()), ..Proposal::of_call(&call.tool, &call.arguments) };
        let content = format::write(&name, &description, &instructions);
        let save = async move {
            let write = move || {
                let _writing = super::editing::writing();
                text::replace(&file, &content).map_err(Error::file(&file))
            };
            tokio::task::spawn_blocking(write).await.map_err(|_| Error::Stopping)??;
            Ok(ToolOutput::text(json!({ "id": name }).to_string()))
        };
        Ok(Plan::act(save).proposing(proposal))
    }
}

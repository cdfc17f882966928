//! Lets the Bot say what it has cost.

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Settings, Tool, ToolError, ToolOutput, spend};
use nightjar_model::ToolSpec;
use nightjar_store::Db;
use serde_json::json;

pub(crate) struct Usage {
    pub db: Db,
    pub settings: Settings,
}

#[async_trait]
impl Tool for Usage {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "Usage".into(),
            description: "What the model has cost: money spent, tokens, cache hits and the daily spending cap. \
                          `source` lists the owner, each schedule and each worker."
                .into(),
            parameters: json!({
                "type": "object",
                "properties": { "days": { "type": "integer" }, "by": { "enum": ["day", "model", "source", "run"] } },
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let report = spend::report(&self.db, &self.settings, call.parse()?).await?;
        Ok(Plan::answer(ToolOutput::text(report.to_string())))
    }
}

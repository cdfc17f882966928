//! A Session's tools: a fixed few in every request, and the rest found on demand.

use std::{cmp::Reverse, sync::Arc};

use async_trait::async_trait;
use nightjar_model::ToolSpec;
use nightjar_outbox::cards::CardId;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Call, Plan, Tool, ToolError, ToolOutput, tool::parse_arguments};

const SEARCH: &str = "tool_search";
const CALL: &str = "tool_call";
const MOST_HITS: usize = 5;

pub struct Toolbox {
    listed: Vec<ToolSpec>,
    tools: Vec<(String, Arc<dyn Tool>)>,
}

impl Toolbox {
    /// `listed` tools are in every request, in this order. The model reaches the others through `tool_call`.
    pub fn new(mut listed: Vec<Arc<dyn Tool>>, on_demand: Vec<Arc<dyn Tool>>) -> Self {
        listed.push(Arc::new(Search(on_demand.iter().map(|tool| tool.spec()).collect())));
        Self {
            listed: listed.iter().map(|tool| tool.spec()).chain([call_spec()]).collect(),
            tools: listed.into_iter().chain(on_demand).map(|tool| (tool.spec().name, tool)).collect(),
        }
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.listed
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Arc<dyn Tool>, ToolError> {
        self.tools.iter().find(|(known, _)| known == name).map(|(_, tool)| tool).ok_or_else(|| {
            let names: Vec<_> = self.listed.iter().map(|spec| spec.name.as_str()).collect();
            ToolError::Failed(format!("there is no such tool. The tools are: {}", names.join(", ")))
        })
    }
}

/// The tool that a call is really for, so that the gate never sees only `tool_call`.
#[derive(Deserialize)]
pub(crate) struct Named {
    #[serde(rename = "name")]
    pub tool: String,
    #[serde(default)]
    pub arguments: Value,
    pub replaces: Option<CardId>,
}

impl Named {
    pub fn unwrap(name: &str, arguments: Value) -> Result<Self, ToolError> {
        if name != CALL {
            return Ok(Self { tool: name.into(), arguments, replaces: None });
        }
        let named: Self = crate::tool::parse(&arguments)?;
        Ok(Self { arguments: parse_arguments(&named.arguments.to_string())?, ..named })
    }
}

fn call_spec() -> ToolSpec {
    ToolSpec {
        name: CALL.into(),
        description: "Run a tool that tool_search found.".into(),
        parameters: json!({
            "type": "object",
            "properties": {
                "name": { "type": "string" },
                "arguments": { "type": "object" },
                "replaces": { "type": "integer", "description": "The waiting card that this revises; 0 for none" },
            },
            "required": ["name", "arguments"],
        }),
    }
}

struct Search(Vec<ToolSpec>);

#[async_trait]
impl Tool for Search {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: SEARCH.into(),
            description: "Find more tools, with their schemas.".into(),
            parameters: json!({ "type": "object", "properties": { "query": { "type": "string" } }, "required": ["query"] }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        #[derive(Deserialize)]
        struct Arguments {
            query: String,
        }
        let query = call.parse::<Arguments>()?.query.to_lowercase();
        let score = |spec: &ToolSpec| {
            let text = format!("{} {}", spec.name, spec.description).to_lowercase();
            query.split_whitespace().filter(|word| text.contains(word)).count()
        };
        let mut hits: Vec<_> = self.0.iter().filter(|spec| score(spec) > 0).collect();
        hits.sort_by_cached_key(|spec| Reverse(score(spec)));
        hits.truncate(MOST_HITS);
        Ok(Plan::answer(ToolOutput::text(json!(hits).to_string())))
    }
}

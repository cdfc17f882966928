//! A Session's tools: a fixed few in every request, and the rest found on demand.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use jsonschema::Validator;
use nightjar_model::ToolSpec;
use nightjar_outbox::cards::CardId;
use nightjar_store::{sessions::Session, text::shorten};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Call, Plan, Tool, ToolError, ToolOutput,
    ranking::{Keywords, rank},
    tool::parse_arguments,
};

const SEARCH: &str = "tool_search";
const CALL: &str = "tool_call";
const MOST_HITS: usize = 5;
/// After this many bytes of schemas, further hits are only named.
const ROOM_FOR_SCHEMAS: usize = 12_000;

/// Tools that may come and go while the Host runs.
#[async_trait]
pub trait Source: Send + Sync {
    /// A few lines for the instructions, each after a line break: a model does not search for what it has never heard of.
    fn overview(&self, session: &Session) -> String;

    async fn offer(&self, session: &Session) -> Offer;

    /// `None` if the name is not one of this source's.
    async fn find(&self, session: &Session, name: &str) -> Result<Option<Arc<Findable>>, ToolError>;
}

#[derive(Default)]
pub struct Offer {
    pub tools: Vec<Arc<Findable>>,
    /// Why others are missing.
    pub notes: Vec<String>,
}

/// A tool that is found on demand. What it takes to rank and check it is made on first use.
pub struct Findable {
    pub spec: ToolSpec,
    tool: Arc<dyn Tool>,
    keywords: OnceLock<Keywords>,
    validator: OnceLock<Option<Validator>>,
}

impl Findable {
    pub fn new(tool: Arc<dyn Tool>) -> Arc<Self> {
        Arc::new(Self { spec: tool.spec(), tool, keywords: OnceLock::new(), validator: OnceLock::new() })
    }

    fn keywords(&self) -> &Keywords {
        self.keywords.get_or_init(|| Keywords::new(&self.spec.name, &self.spec.description))
    }

    fn check(&self, arguments: &mut Value) -> Result<(), ToolError> {
        // A schema that does not compile, or that refers to a URL, leaves the checking to the tool.
        let validator = self.validator.get_or_init(|| jsonschema::validator_for(&self.spec.parameters).ok());
        let Some(validator) = validator.as_ref().filter(|validator| !validator.is_valid(arguments)) else {
            return Ok(());
        };
        // Models write null for an argument that they mean to leave out, and servers require some that have a default.
        if let Some(arguments) = arguments.as_object_mut() {
            arguments.retain(|_, value| !value.is_null());
            let schema = &self.spec.parameters;
            for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                if let Some(default) = schema["properties"][name].get("default") {
                    arguments.entry(name).or_insert_with(|| default.clone());
                }
            }
        }
        let describe = |error: jsonschema::ValidationError| {
            format!("{} {}", error.instance_path(), shorten(&error.to_string(), 200)).trim().to_owned()
        };
        let problems: Vec<_> = validator.iter_errors(arguments).take(5).map(describe).collect();
        if problems.is_empty() {
            return Ok(());
        }
        let schema = shorten(&self.spec.parameters.to_string(), ROOM_FOR_SCHEMAS);
        Err(ToolError::Failed(format!("bad arguments: {}. The schema is {schema}", problems.join("; "))))
    }
}

pub struct Toolbox {
    specs: Vec<ToolSpec>,
    listed: Vec<Arc<dyn Tool>>,
    on_demand: Vec<Arc<Findable>>,
    source: Option<Arc<dyn Source>>,
}

impl Toolbox {
    /// `listed` tools are in every request, in this order. The model reaches the others through `tool_call`.
    pub fn new(listed: Vec<Arc<dyn Tool>>, on_demand: Vec<Arc<dyn Tool>>) -> Self {
        let specs = listed.iter().map(|tool| tool.spec()).chain([search_spec(), call_spec()]).collect();
        Self { specs, listed, on_demand: on_demand.into_iter().map(Findable::new).collect(), source: None }
    }

    #[must_use]
    pub fn with_source(self, source: Arc<dyn Source>) -> Self {
        Self { source: Some(source), ..self }
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    pub(crate) async fn plan(&self, mut call: Call) -> Result<Plan, ToolError> {
        if let Some((_, tool)) = self.specs.iter().zip(&self.listed).find(|(spec, _)| spec.name == call.tool) {
            return tool.plan(call).await;
        }
        if call.tool == SEARCH {
            let Query { query } = call.parse()?;
            return Ok(Plan::answer(ToolOutput::text(self.search(&call.session, &query).await)));
        }
        let found = match (self.on_demand.iter().find(|tool| tool.spec.name == call.tool), &self.source) {
            (None, Some(source)) => source.find(&call.session, &call.tool).await?,
            (own, _) => own.cloned(),
        };
        let Some(found) = found else {
            let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
            return Err(ToolError::Failed(format!("there is no such tool. The tools are: {}", names.join(", "))));
        };
        found.check(&mut call.arguments)?;
        found.tool.plan(call).await
    }

    /// The best tools as a JSON array, and then a line for each thing that the model should know besides.
    pub async fn search(&self, session: &Session, query: &str) -> String {
        let Offer { mut tools, mut notes } = match &self.source {
            Some(source) => source.offer(session).await,
            None => Offer::default(),
        };
        tools.extend(self.on_demand.iter().cloned());
        let (mut shown, mut named, mut size) = (Vec::new(), Vec::new(), 0);
        for hit in rank(query, &tools, |tool| tool.keywords(), 3 * MOST_HITS) {
            if shown.len() < MOST_HITS && size < ROOM_FOR_SCHEMAS {
                let spec = json!(hit.spec).to_string();
                size += spec.len();
                shown.push(spec);
            } else {
                named.push(hit.spec.name.as_str());
            }
        }
        if shown.is_empty() {
            named.extend(tools.iter().rev().take(8 * MOST_HITS).map(|tool| tool.spec.name.as_str()));
        }
        if !named.is_empty() {
            notes.push(format!("Others, whose schemas a search for the name gives: {}", named.join(", ")));
        }
        format!("[{}]\n{}", shown.join(","), notes.join("\n")).trim_end().into()
    }
}

/// The arguments of every tool that searches.
#[derive(Deserialize)]
pub struct Query {
    pub query: String,
}

impl Query {
    pub fn spec(name: &str, description: &str) -> ToolSpec {
        let parameters =
            json!({ "type": "object", "properties": { "query": { "type": "string" } }, "required": ["query"] });
        ToolSpec { name: name.into(), description: description.into(), parameters }
    }
}

fn search_spec() -> ToolSpec {
    Query::spec(
        SEARCH,
        "Find more tools, with their schemas: the web, history, skills, and the owner's connected services.",
    )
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

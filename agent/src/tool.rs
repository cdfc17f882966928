//! What a tool is. A call is first planned, which has no effect, and the plan says what kind of effect follows.

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use nightjar_model::ToolSpec;
use nightjar_outbox::cards::CardId;
use nightjar_store::{Route, Tx, images::Image, sessions::Session};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    Bound, Run,
    gate::{Permission, Proposal},
};

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// Checks the arguments and reads what it needs. It may be called again after a crash.
    async fn plan(&self, call: Call) -> Result<Plan, ToolError>;
}

#[derive(Clone, Debug)]
pub struct Call {
    pub session: Session,
    pub run: Run,
    /// The route on which it was first made. The Run's is another if its card was answered elsewhere.
    pub asked_on: Route,
    pub tool: String,
    /// A JSON object.
    pub arguments: Value,
    /// What the owner was shown and approved, when the call is planned again in order to run.
    pub approved: Option<Proposal>,
}

impl Call {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        parse(&self.arguments)
    }
}

pub(crate) fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(arguments).map_err(|error| ToolError::Failed(format!("bad arguments: {error}")))
}

pub type ToolResult = Result<ToolOutput, ToolError>;

/// A result as the model reads it.
pub(crate) fn shown(result: ToolResult) -> ToolOutput {
    result.unwrap_or_else(|error| ToolOutput::text(format!("Error: {error}")))
}

pub(crate) type Write = Box<dyn for<'tx> FnOnce(&'tx mut Tx) -> BoxFuture<'tx, ToolResult> + Send>;

pub struct Plan {
    pub(crate) effect: Effect,
    pub(crate) proposal: Option<Proposal>,
    pub(crate) touches: Vec<Permission>,
}

pub(crate) enum Effect {
    Database(Write),
    Outside(BoxFuture<'static, ToolResult>),
}

impl Plan {
    /// Touches only the database. It commits with its result, so its outcome is never unknown; an error undoes it.
    pub fn write(write: impl for<'tx> FnOnce(&'tx mut Tx) -> BoxFuture<'tx, ToolResult> + Send + 'static) -> Self {
        Self { effect: Effect::Database(Box::new(write)), proposal: None, touches: Vec::new() }
    }

    /// Planning has found the answer, and nothing is left to do.
    pub fn answer(output: ToolOutput) -> Self {
        Self::write(|_| Box::pin(async { Ok(output) }))
    }

    /// Acts on the world. It is journalled before it starts, and never started twice.
    pub fn act(action: impl Future<Output = ToolResult> + Send + 'static) -> Self {
        Self { effect: Effect::Outside(Box::pin(action)), proposal: None, touches: Vec::new() }
    }

    pub(crate) fn fail(error: ToolError) -> Self {
        Self::write(|_| Box::pin(async { Err(error) }))
    }

    /// With a proposal it goes beyond the Session's bounds, so it runs only by a rule, a grant or the owner's approval.
    #[must_use]
    pub fn proposing(self, proposal: impl Into<Option<Proposal>>) -> Self {
        Self { proposal: proposal.into(), ..self }
    }

    /// Uses these without needing a grant. A `deny` or `ask` rule for one of them still holds.
    #[must_use]
    pub fn touching(self, touches: impl IntoIterator<Item = Permission>) -> Self {
        Self { touches: touches.into_iter().collect(), ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ToolOutput {
    pub text: String,
    pub images: Vec<Image>,
    /// Ends the Run, if every call of this reply succeeds.
    pub done: bool,
    /// It waits for the owner, which is not success.
    pub waiting: bool,
}

impl ToolOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn waiting(card: CardId, note: &str) -> Self {
        Self { waiting: true, ..Self::text(json!({ "status": "waiting", "card": card, "note": note }).to_string()) }
    }

    #[must_use]
    pub fn done(self, done: bool) -> Self {
        Self { done, ..self }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    /// For the model: what was wrong, and what to do instead.
    #[error("{0}")]
    Failed(String),
    #[error("this call was interrupted, and its outcome is unknown. Check what it did before you repeat it")]
    Interrupted,
    /// Ends the Run.
    #[error("stopped: {0}")]
    Bound(Bound),
    #[error(transparent)]
    Store(#[from] nightjar_store::Error),
}

impl ToolError {
    pub fn failed(why: impl Into<String>) -> Self {
        Self::Failed(why.into())
    }
}

/// Models write no arguments as `""`, and sometimes wrap the object in a second layer of JSON.
pub(crate) fn parse_arguments(text: &str) -> Result<Value, ToolError> {
    match serde_json::from_str(if text.trim().is_empty() { "{}" } else { text }) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(Value::String(inner)) => parse_arguments(&inner),
        Ok(Value::Null) => parse_arguments(""),
        Ok(_) => Err(ToolError::failed("the arguments must be a JSON object")),
        Err(error) => Err(ToolError::Failed(format!("the arguments are not valid JSON ({error}). Call it again"))),
    }
}

//! Tools for tests of the Run loop and the gate.

use std::sync::Arc;

use async_trait::async_trait;
use nightjar_agent::{
    Call, Plan, Tool, ToolError, ToolOutput,
    gate::{Kind, Permission, Proposal},
};
use nightjar_model::ToolSpec;
use serde_json::{Value, json};

use crate::{Hold, Observed};

struct Closure<F>(&'static str, F);

/// A tool that plans with a closure.
pub fn tool(
    name: &'static str,
    plan: impl Fn(Call) -> Result<Plan, ToolError> + Send + Sync + 'static,
) -> Arc<dyn Tool> {
    Arc::new(Closure(name, plan))
}

#[async_trait]
impl<F: Fn(Call) -> Result<Plan, ToolError> + Send + Sync> Tool for Closure<F> {
    fn spec(&self) -> ToolSpec {
        ToolSpec { name: self.0.into(), description: "For a test.".into(), parameters: json!({ "type": "object" }) }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        self.1(call)
    }
}

/// The outside world: it remembers the arguments of each effect, across the Host's restarts.
#[derive(Clone, Default)]
pub struct Recorder {
    effects: Observed<Vec<Value>>,
    hold: Observed<Option<Hold>>,
}

impl Recorder {
    pub fn effects(&self) -> Vec<Value> {
        self.effects.read(Clone::clone)
    }

    /// Stops the next call between its effect and its result.
    pub fn hold_next(&self) -> Hold {
        self.hold_next_with(Hold::default())
    }

    pub(crate) fn hold_next_with(&self, hold: Hold) -> Hold {
        self.hold.change(|next| next.insert(hold).clone())
    }

    pub fn free_tool(&self, name: &'static str) -> Arc<dyn Tool> {
        let recorder = self.clone();
        tool(name, move |call| Ok(recorder.plan(call.arguments)))
    }

    pub fn gated_tool(&self, name: &'static str) -> Arc<dyn Tool> {
        self.tool_needing(Kind::Network, name)
    }

    /// The subject of the permission is its `to` argument.
    pub fn tool_needing(&self, kind: Kind, name: &'static str) -> Arc<dyn Tool> {
        let recorder = self.clone();
        tool(name, move |call| {
            let permission = Permission::new(kind, call.arguments["to"].as_str().unwrap_or_default());
            let proposal = Proposal::of_call(name, &call.arguments).needing(permission);
            Ok(recorder.plan(call.arguments).proposing(proposal))
        })
    }

    fn plan(&self, arguments: Value) -> Plan {
        let Self { effects, hold } = self.clone();
        Plan::act(async move {
            effects.change(|effects| effects.push(arguments));
            if let Some(hold) = hold.change(Option::take) {
                hold.wait().await;
            }
            Ok(ToolOutput::text("recorded"))
        })
    }
}

//! From a call, or an answered card, to what may really be done.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use nightjar_outbox::cards::{self, Answer, CardId};
use nightjar_store::{Result, Tx, inbox::Origin, transcript::ToolCall};
use serde_json::Value;

use crate::{
    Call, Plan, Run, ToolError,
    catalog::Named,
    gate::{
        self, Decision, Permission, Proposal, Replaces,
        audit::{self, GatedCallId},
        grants,
    },
    runner::Runner,
    tool::parse_arguments,
};

/// A plan that has been through the gate.
pub(crate) struct Cleared {
    pub plan: Plan,
    /// What to put in the audit, if a rule or a grant decided.
    pub ruling: Option<Box<(Call, Proposal, String)>>,
}

impl From<Plan> for Cleared {
    fn from(plan: Plan) -> Self {
        Self { plan, ruling: None }
    }
}

impl Runner<'_> {
    pub async fn plan_call(&self, call: &ToolCall) -> Result<Cleared, ToolError> {
        let named = Named::unwrap(&call.name, parse_arguments(&call.arguments)?)?;
        let replaces = named.replaces.map_or(Replaces::Unsaid, Replaces::Card);
        let call = self.call(named.tool, named.arguments);
        let mut plan = self.setup.tools.plan(call.clone()).await?;
        let (plan, proposal, rule) = match self.decide(&call, plan.proposal.take(), &plan.touches).await? {
            Decision::Free => return Ok(plan.into()),
            Decision::Ask(proposal) => return self.ask_owner(call, proposal, replaces).await,
            Decision::Allowed(proposal, rule) => (plan, proposal, rule),
            Decision::Denied(proposal, rule) => (Plan::fail(refusal(&rule)), proposal, rule),
        };
        Ok(Cleared { plan, ruling: Some((call, proposal, rule).into()) })
    }

    /// Plans a call whose card was approved or edited.
    pub async fn plan_answered(&self, id: GatedCallId) -> Result<Cleared, ToolError> {
        let mut conn = self.agent.db.read().await?;
        let gated = audit::get(&mut conn, id).await?;
        let answer = cards::get(&mut conn, gated.card_id.unwrap_or_default()).await?.and_then(|card| card.answer);
        // Who asked does not change with the Run that happens to take the answer.
        let asking = crate::runs::get(&mut conn, gated.run_id).await?;
        drop(conn);
        let mut call = self.call(gated.tool, gated.arguments);
        call.asked_on = asking.route.clone();
        call.run = Run { id: self.run.id, route: call.run.route, ..asking };
        match answer {
            Some(Answer::Approve(_)) => call.approved = Some(gated.proposal.clone()),
            Some(Answer::Edit { field, text }) => call.arguments[field] = text.into(),
            _ => return Err(ToolError::failed("it was not approved")),
        }
        let mut plan = self.setup.tools.plan(call.clone()).await?;
        let proposal = plan.proposal.take();
        let shown = proposal.clone().unwrap_or_else(|| Proposal::of_call(&call.tool, &call.arguments));
        match self.decide(&call, proposal, &plan.touches).await? {
            Decision::Denied(_, rule) => Err(refusal(&rule)),
            Decision::Ask(proposal) if call.approved.is_none() => {
                self.ask_owner(call, proposal, Replaces::Nothing).await
            }
            // An edit is a new version, which the owner has not yet seen whole.
            _ if call.approved.is_none() => self.ask_owner(call, shown, Replaces::Nothing).await,
            _ if Proposal { permissions: gated.proposal.permissions.clone(), ..shown } == gated.proposal => {
                Ok(plan.into())
            }
            _ => Err(ToolError::failed("it was not run, because what it would do has changed since it was shown")),
        }
    }

    /// Called as a card's input is taken: makes its grants, and queues its call if there is one to make.
    pub async fn take_card(&mut self, tx: &mut Tx, origin: Origin, id: Option<i64>) -> Result<()> {
        let Some(id) = id.filter(|_| origin == Origin::Card).map(CardId) else { return Ok(()) };
        let Some(gated) = audit::claim(tx, id).await? else { return Ok(()) };
        match cards::get(tx, id).await?.and_then(|card| card.answer) {
            Some(Answer::Approve(scope)) => grants::add_approved(tx, &gated, scope).await?,
            Some(Answer::Edit { .. }) => {}
            _ => return Ok(()),
        }
        self.run.progress.answered.push_back(gated.id);
        Ok(())
    }

    pub fn call(&self, tool: String, arguments: Value) -> Call {
        let asked_on = self.run.route.clone();
        Call { session: self.session.clone(), run: self.run.clone(), asked_on, tool, arguments, approved: None }
    }

    pub async fn decide(&self, call: &Call, proposal: Option<Proposal>, touched: &[Permission]) -> Result<Decision> {
        gate::decide(&self.agent.db, &self.agent.settings.approvals.get(), call, proposal, touched).await
    }

    async fn ask_owner(&self, call: Call, proposal: Proposal, replaces: Replaces) -> Result<Cleared, ToolError> {
        let lifetime = self.agent.settings.approvals.get().expire_after;
        Ok(gate::ask(&self.agent.db, call, proposal, replaces, lifetime).await?.into())
    }
}

fn refusal(rule: &str) -> ToolError {
    ToolError::Failed(format!("refused by {rule} in the owner's configuration"))
}

pub(crate) async fn unless_it_panics<T>(work: impl Future<Output = Result<T, ToolError>>) -> Result<T, ToolError> {
    let crashed = |_| Err(ToolError::failed("the tool crashed. Try other arguments or another way"));
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(crashed)
}

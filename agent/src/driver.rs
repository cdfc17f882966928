//! A Run that another program drives, in place of the model and the tools. Inputs, bounds and the gate stay the same.

use async_trait::async_trait;
use nightjar_outbox::cards::{self, Answer, CardId, CardState, NewCard};
use nightjar_store::{
    Result, Tx, inbox,
    transcript::{Entry, Record},
};
use serde_json::Value;

use crate::{
    Outcome, Run,
    gate::{
        self, Decision, Proposal,
        audit::{self, Decider, GatedCallId},
        grants,
    },
    runner::Runner,
    spend::Charge,
};

/// The name under which a driver's requests meet the rules and the audit.
const TOOL: &str = "agent";

#[async_trait]
pub trait Driver: Send + Sync {
    /// Takes the Run to its end. After a restart it is called again.
    async fn drive(&self, run: &mut Driven<'_, '_>) -> Result<Outcome>;
}

pub struct Driven<'r, 'a>(&'r mut Runner<'a>);

pub enum Permit {
    Given,
    Refused,
    /// A card is open. It answers only this request, and is withdrawn if the Run ends or is resumed first.
    Asked(CardId),
}

impl Runner<'_> {
    pub async fn hand_over(&mut self, driver: &dyn Driver) -> Result<()> {
        if self.run.outcome.is_some() {
            return Ok(());
        }
        Driven(self).withdraw_requests().await?;
        let outcome = driver.drive(&mut Driven(self)).await?;
        let mut tx = self.agent.db.write().await?;
        self.end(&mut tx, outcome).await?;
        self.commit(tx).await
    }

    /// Nobody is waiting for their answers any more.
    pub async fn withdraw_requests(&self, tx: &mut Tx) -> Result<()> {
        for (call, card) in audit::unsettled(tx, &self.run).await? {
            if !cards::withdraw(tx, card, CardState::Withdrawn).await? {
                audit::set_outcome(tx, call, "Not done: the agent was no longer asking.").await?;
            }
        }
        Ok(())
    }
}

impl Driven<'_, '_> {
    pub fn run(&self) -> &Run {
        &self.0.run
    }

    /// The Session's, of every Run.
    pub fn transcript(&self) -> &[Record] {
        self.0.context.records()
    }

    /// Journals that the program is about to be set going. Returns whether that has happened before in this Run.
    pub async fn begin_turn(&mut self) -> Result<bool> {
        self.0.run.progress.model_calls += 1;
        self.record([]).await?;
        Ok(self.0.run.progress.model_calls > 1)
    }

    /// A call and its result are recorded together.
    pub async fn record(&mut self, entries: impl IntoIterator<Item = Entry>) -> Result<()> {
        let mut tx = self.0.agent.db.write().await?;
        for entry in entries {
            self.0.append(&mut tx, entry).await?;
        }
        self.0.commit(tx).await
    }

    /// Records what the program says that it has spent.
    pub async fn charge(&self, tx: &mut Tx, name: &str, dollars: f64) -> Result<()> {
        Charge::reported(name, tx.now(), dollars).record(tx, self.0.session.id, Some(&self.0.run)).await
    }

    /// Counts against the Run's time. `None` means that it has run out.
    pub async fn work<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let (output, millis) = self.0.timed(work).await?;
        self.0.run.progress.worked_ms += millis;
        Some(output)
    }

    pub async fn has_new_input(&self) -> Result<bool> {
        inbox::would_wake(&mut *self.0.agent.db.read().await?, self.0.session.id).await
    }

    /// Appends the waiting inputs to the transcript.
    pub async fn take_inputs(&mut self) -> Result<()> {
        let mut tx = self.0.agent.db.write().await?;
        let waiting = inbox::waiting(&mut tx, self.0.session.id).await?;
        self.0.take(&mut tx, &waiting, None).await?;
        self.0.commit(tx).await
    }

    /// Puts a request through the gate.
    pub async fn request(&self, arguments: Value, proposal: Proposal) -> Result<Permit> {
        let (agent, call) = (self.0.agent, self.0.call(TOOL.into(), arguments));
        let (permit, proposal, rule) = match self.0.decide(&call, Some(proposal), &[]).await? {
            Decision::Free => return Ok(Permit::Given),
            Decision::Allowed(proposal, rule) => (Permit::Given, proposal, rule),
            Decision::Denied(proposal, rule) => (Permit::Refused, proposal, rule),
            Decision::Ask(proposal) => {
                let lifetime = agent.settings.approvals.get().expire_after;
                let card = gate::write_card(&agent.db, &call, &proposal, lifetime).await?;
                let mut tx = agent.db.write().await?;
                let card = cards::raise(&mut tx, NewCard { session: None, ..card }).await?;
                audit::record(&mut tx, &call, &proposal, Decider::Card(card)).await?;
                return tx.commit().await.map(|()| Permit::Asked(card));
            }
        };
        let mut tx = agent.db.write().await?;
        let id = audit::record(&mut tx, &call, &proposal, Decider::Rule(rule)).await?;
        settle(&mut tx, id, matches!(permit, Permit::Given)).await?;
        tx.commit().await.map(|()| permit)
    }

    /// Whether a card was approved, once it is closed. Ask again at [`cards::CHANGED`].
    pub async fn answer(&self, card: CardId) -> Result<Option<bool>> {
        let db = &self.0.agent.db;
        let closed = cards::get(&mut *db.read().await?, card).await?.filter(|card| card.state != CardState::Open);
        let Some(closed) = closed else { return Ok(None) };
        let Some(Answer::Approve(scope)) = closed.answer else { return Ok(Some(false)) };
        let mut tx = db.write().await?;
        let Some(gated) = audit::claim(&mut tx, card).await? else { return Ok(Some(false)) };
        grants::add_approved(&mut tx, &gated, scope).await?;
        settle(&mut tx, gated.id, true).await?;
        tx.commit().await.map(|()| Some(true))
    }

    pub async fn withdraw_requests(&self) -> Result<()> {
        let mut tx = self.0.agent.db.write().await?;
        self.0.withdraw_requests(&mut tx).await?;
        tx.commit().await
    }
}

async fn settle(tx: &mut Tx, call: GatedCallId, given: bool) -> Result<()> {
    audit::set_outcome(tx, call, if given { "The agent was told to go ahead." } else { "Not done." }).await
}

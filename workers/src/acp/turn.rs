//! One prompt, from its sending to the agent's answer.

use std::pin::pin;

use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, PromptRequest, SessionUpdate, StopReason, TextContent,
};
use nightjar_agent::{Driven, Permit};
use nightjar_outbox::cards::{self, CardId};
use nightjar_store::{Result, inbox};

use super::{
    Agent, Conversation, Cut,
    link::{Event, Link},
    permission::Waiting,
    updates::Updates,
};

/// An agent that asks for more at once is refused them.
const MOST_OPEN_CARDS: usize = 10;
/// Each is a commit, whose time is not the agent's, so its timeout would not end a flood of them.
const MOST_STEPS: usize = 3000;

#[derive(Default)]
struct Turn {
    updates: Updates,
    asked: Vec<(CardId, Waiting)>,
    /// The agent has been told to stop, so that it can be given a new message.
    cancelled: bool,
    /// Its calls, requests and reports of cost.
    steps: usize,
}

enum Step<T> {
    Event(Event),
    CardsChanged,
    InboxChanged,
    Answered(T),
}

impl Agent<'_> {
    /// Returns why the agent stopped, and its last prose.
    pub(super) async fn turn(
        &self,
        run: &mut Driven<'_, '_>,
        link: &mut Link,
        conversation: &mut Conversation,
        prompt: String,
    ) -> Result<(StopReason, String), Cut> {
        let (db, agent, mut turn) = (&self.workers.db, link.agent().await?, Turn::default());
        let (mut cards, mut inputs) = (db.watch(cards::CHANGED), db.watch(inbox::CHANGED));
        let prompt =
            PromptRequest::new(conversation.session.clone(), vec![ContentBlock::Text(TextContent::new(prompt))]);
        let mut answer = pin!(agent.send_request(prompt).block_task());
        // A message may have come while the agent was starting.
        let mut step = Some(Step::InboxChanged);
        let ended = loop {
            match step {
                None => break Err(Cut::Time),
                _ if turn.steps > MOST_STEPS => {
                    break Err(Cut::Failed(format!("it took more than {MOST_STEPS} steps in one turn")));
                }
                Some(Step::Answered(answer)) => break std::result::Result::map_err(answer, Cut::Protocol),
                Some(Step::Event(event)) => self.take(run, &mut turn, conversation, event).await?,
                Some(Step::CardsChanged) => turn.pass_on_answers(run).await?,
                Some(Step::InboxChanged) if turn.cancelled || !run.has_new_input().await? => {}
                Some(Step::InboxChanged) => {
                    // The protocol has no other way to reach an agent that is at work.
                    let _ = agent.send_notification(CancelNotification::new(conversation.session.clone()));
                    turn.cancel(run).await?;
                }
            }
            let is_asking = !turn.asked.is_empty();
            let next = async {
                tokio::select! {
                    Some(event) = link.events.recv() => Step::Event(event),
                    () = cards.changed(), if is_asking => Step::CardsChanged,
                    () = inputs.changed() => Step::InboxChanged,
                    answer = &mut answer => Step::Answered(answer),
                }
            };
            // The owner's time to think is not the agent's.
            step = if is_asking { Some(next.await) } else { run.work(next).await };
        };
        turn.cancel(run).await?;
        if let Ok(event) = link.events.try_recv() {
            self.take(run, &mut turn, conversation, event).await?;
        }
        let (prose, entries) = turn.updates.finish();
        run.record(entries).await?;
        Ok((ended?.stop_reason, prose))
    }

    async fn take(
        &self,
        run: &mut Driven<'_, '_>,
        turn: &mut Turn,
        conversation: &mut Conversation,
        event: Event,
    ) -> Result<()> {
        match event {
            Event::Update(update) => {
                if let SessionUpdate::UsageUpdate(usage) = &*update
                    && let Some(cost) = usage.cost.as_ref().filter(|cost| cost.currency == "USD")
                {
                    turn.steps += 1;
                    self.charge(run, conversation, cost.amount).await?;
                }
                let entries = turn.updates.take(*update);
                if !entries.is_empty() {
                    turn.steps += 1;
                    run.record(entries).await?;
                }
            }
            Event::Request(asked) => {
                turn.steps += 1;
                let (request, responder) = *asked;
                let (call, waiting) =
                    (turn.updates.whole(request.tool_call), Waiting { options: request.options, responder });
                if turn.cancelled || turn.asked.len() >= MOST_OPEN_CARDS || !waiting.can_be_approved() {
                    waiting.cancel();
                    return Ok(());
                }
                let arguments = serde_json::json!({ "title": call.title, "input": call.raw_input }).to_string();
                let arguments = serde_json::from_str(&nightjar_store::secret::redact(&arguments)).unwrap_or_default();
                match run.request(arguments, self.proposal(&call)).await? {
                    Permit::Asked(card) => turn.asked.push((card, waiting)),
                    permit => waiting.answer(matches!(permit, Permit::Given)),
                }
            }
        }
        Ok(())
    }

    /// `total` is for the whole conversation, unless the agent has begun to count afresh.
    async fn charge(&self, run: &Driven<'_, '_>, conversation: &mut Conversation, total: f64) -> Result<()> {
        let more = if total < conversation.dollars { total } else { total - conversation.dollars };
        if more <= 0.0 {
            return Ok(());
        }
        conversation.dollars = total;
        let mut tx = self.workers.db.write().await?;
        run.charge(&mut tx, &self.worker.profile_name, more).await?;
        self.remember(&mut tx, conversation).await?;
        tx.commit().await
    }
}

impl Turn {
    async fn pass_on_answers(&mut self, run: &Driven<'_, '_>) -> Result<()> {
        for (card, waiting) in std::mem::take(&mut self.asked) {
            match run.answer(card).await? {
                Some(approved) => waiting.answer(approved),
                None => self.asked.push((card, waiting)),
            }
        }
        Ok(())
    }

    async fn cancel(&mut self, run: &Driven<'_, '_>) -> Result<()> {
        self.cancelled = true;
        self.asked.drain(..).for_each(|(_, waiting)| waiting.cancel());
        run.withdraw_requests().await
    }
}

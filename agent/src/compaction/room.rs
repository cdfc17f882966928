//! Making a request fit, before it is sent and after it has been refused.

use nightjar_model::{Flaw, Model, Settings};
use nightjar_outbox::{
    NewMessage,
    cards::{self, CardState},
    messages,
};
use nightjar_store::{
    Result, SessionId, Tx, inbox,
    text::{frame, shorten},
    transcript::Entry,
};

use super::{Policy, Summary};
use crate::{context::Prefix, inputs, runner::Runner};

/// Questions never expire, so only the newest cards are carried over.
const MOST_CARDS: usize = 20;
const GAP: &str = "\n(Later turns left your context without a summary.)";
const OLDEST_LEFT: &str = "My context was full and I had no summary, so our oldest turns have left it. They are still \
                           stored, and I can search them.";

impl Runner<'_> {
    /// Does nothing, and touches no table, unless the context has outgrown the policy or a summary is ready.
    pub async fn make_room(&mut self, model: &Model, policy: Policy) -> Result<()> {
        let (db, settings) = (&self.agent.db, model.settings());
        loop {
            let context = &self.context;
            let attempt = if context.head.ready.is_some() {
                None
            } else if context.tokens(settings) > policy.before_call
                && context.next_attempt(settings).is_some_and(|time| time <= db.clock().now())
                && policy.frees_enough(context.removable(&policy, settings).1)
            {
                let Some((attempt, millis)) = self.timed(context.summarise(db, model, &policy)).await else { break };
                self.run.progress.worked_ms += millis;
                Some(attempt)
            } else {
                break;
            };
            let mut tx = db.write().await?;
            match attempt {
                Some(attempt) => self.context.conclude(&mut tx, attempt, self.role, Some(&self.run)).await?,
                None => self.context.catch_up(&mut tx, self.session.id).await?,
            }
            if let Some(summary) = self.context.head.ready.take() {
                self.fold(&mut tx, summary, settings).await?;
            }
            self.commit(tx).await?;
        }
        if self.context.tokens(settings) > policy.full {
            let mut tx = db.write().await?;
            self.context.catch_up(&mut tx, self.session.id).await?;
            while self.context.tokens(settings) > policy.full && self.shed(&mut tx, &policy, settings).await? {}
            self.context.save(&mut tx).await?;
            self.commit(tx).await?;
        }
        Ok(())
    }

    /// Leaves one more thing out, the least useful first. Returns whether there was any.
    async fn shed(&mut self, tx: &mut Tx, policy: &Policy, model: &Settings) -> Result<bool> {
        let context = &mut self.context;
        if context.hide_images(context.last_reply_id()) || context.halve_texts_over(policy.full / 8, model) {
            return Ok(true);
        }
        let Some(last) = context.records()[..context.cut_keeping(policy.full / 4, model)].last() else {
            return Ok(context.halve_texts_over(0, model) || context.hide_images(context.last_id()));
        };
        let summary =
            Summary { text: format!("{}{GAP}", context.head.summary.trim_end_matches(GAP)), through: last.id };
        // Once for each stretch without a summary.
        if self.session.id == SessionId::BOT && !context.head.summary.ends_with(GAP) {
            messages::queue(tx, NewMessage::notice(self.run.route.clone(), OLDEST_LEFT)).await?;
        }
        self.fold(tx, summary, model).await.map(|()| true)
    }

    /// Begins a new prefix: the instructions and tools as they are now, the summary, and what must not be forgotten.
    async fn fold(&mut self, tx: &mut Tx, summary: Summary, model: &Settings) -> Result<()> {
        self.context.drop_through(summary.through);
        let mut parts =
            vec![format!("[host]\nEarlier turns have left your context. Your summary of them:\n{}", summary.text)];
        parts.extend(self.role.carry_over(tx, &self.session).await?);
        let open = cards::open(tx, Some(self.session.id)).await?;
        for card in &open[open.len().saturating_sub(MOST_CARDS)..] {
            let text = shorten(&messages::get(tx, card.message_id).await?.text, 200);
            parts.push(format!("Card {} still waits for the owner:\n{}", card.id, frame("the card", &text)));
        }
        let is_kept =
            |id| self.context.records().iter().any(|r| matches!(r.entry, Entry::Input { input, .. } if input == id));
        let task = inbox::taken_by(tx, self.run.id).await?.into_iter().find(|input| input.wakes);
        if let Some(task) = task.filter(|task| !is_kept(task.id)) {
            let text =
                shorten(&inputs::render(&task, *self.agent.settings.zone.get()), model.context_window as usize / 4);
            parts.push(format!("You are still working on this input:\n{text}"));
        }
        let head = &mut self.context.head;
        head.opening = nightjar_store::secret::redact(&parts.join("\n\n")).into_owned();
        (head.prefix, head.told, head.summary, head.ready) = (Prefix::of(&self.setup), None, summary.text, None);
        self.context.save(tx).await
    }

    /// Rids the context of what the provider has refused. Returns whether the next request will differ.
    pub async fn mend(&mut self, model: &Model, flaw: Flaw) -> Result<bool> {
        let mut tx = self.agent.db.write().await?;
        let context = &mut self.context;
        context.catch_up(&mut tx, self.session.id).await?;
        let breaks = context.head.breaks;
        match flaw {
            Flaw::Reasoning if context.head.cuts.reasoning < context.last_reply_id() => context.break_prefix(),
            Flaw::Reasoning => {}
            Flaw::Image => _ = context.hide_images(context.last_id()),
            Flaw::TooLong => _ = context.hide_images(context.last_reply_id()),
        }
        context.save(&mut tx).await?;
        self.commit(tx).await?;
        if flaw == Flaw::TooLong && self.context.head.breaks == breaks {
            // Whatever the settings say, the window is smaller than this request.
            let window = self.context.tokens(model.settings()) / 10 * 9;
            self.make_room(model, Policy::within(window, model.settings())).await?;
        }
        Ok(self.context.head.breaks != breaks)
    }

    /// Lets attempts at a summary begin again, if the owner has asked for that.
    pub async fn heed_retry(&mut self, tx: &mut Tx) -> Result<()> {
        let Some(card) = self.context.head.trouble.as_ref().and_then(|trouble| trouble.card) else { return Ok(()) };
        if cards::get(tx, card).await?.is_some_and(|card| card.state == CardState::Answered) {
            self.context.head.trouble = None;
            self.context.save(tx).await?;
        }
        Ok(())
    }
}

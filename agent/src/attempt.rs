//! One round of asking: the Session's model, and while that is down its fallbacks.

use std::{sync::Arc, time::Duration};

use nightjar_model::{Model, ModelError, Request, ToolChoice};
use nightjar_outbox::{NewMessage, messages};
use nightjar_store::Result;

use crate::{
    Bound, Outage, Outcome,
    ask::{Answer, is_lasting},
    compaction::Policy,
    runner::Runner,
    runs::Reminded,
    spend::{self, Purpose},
};

/// How long a fallback answers before the usual model is tried again.
const REST: Duration = Duration::from_secs(5 * 60);

impl Runner<'_> {
    /// `failures` counts the rounds that have failed in a row.
    pub async fn ask(&mut self, failures: u32) -> Result<Answer> {
        if self.wait_at_cap().await? {
            return Ok(Answer::NotYet);
        }
        if self.run.progress.model_calls + failures > 0 {
            self.context.catch_up(&mut *self.agent.db.read().await?, self.session.id).await?;
        }
        let usual = match self.role.model(&self.session) {
            Ok(model) => model,
            Err(error) => return Ok(self.down(error)),
        };
        let (now, resting) = (self.agent.db.clock().now(), self.context.fallback_until);
        if resting.is_some_and(|until| now < until)
            && let Some((answer, _)) = self.ask_fallbacks(&usual).await?
        {
            return Ok(answer);
        }
        let error = match self.ask_model(&usual).await? {
            Answer::Down(outage) if resting.is_some() || is_lasting(&outage.error, failures + 1) => outage.error,
            answer => {
                self.context.fallback_until = None;
                return Ok(answer);
            }
        };
        let Some((answer, fallback)) = self.ask_fallbacks(&usual).await? else { return Ok(self.down(error)) };
        self.context.fallback_until = Some(now + error.retry_after().max(REST));
        if resting.is_none() {
            self.announce(&usual, &fallback, &error).await?;
        }
        Ok(answer)
    }

    async fn ask_fallbacks(&mut self, usual: &Model) -> Result<Option<(Answer, Arc<Model>)>> {
        for fallback in usual.fallbacks() {
            match self.ask_model(fallback).await? {
                Answer::Down(Outage { error, .. }) => tracing::warn!(%error, "fallback"),
                Answer::Never(Outcome::Rejected(error)) => tracing::warn!(%error, "fallback"),
                answer => return Ok(Some((answer, fallback.clone()))),
            }
        }
        Ok(None)
    }

    /// Once for each outage, which the usual model's last answer names.
    async fn announce(&self, usual: &Model, fallback: &Model, error: &ModelError) -> Result<()> {
        let (usual, fallback) = (&usual.settings().name, &fallback.settings().name);
        let mut tx = self.agent.db.write().await?;
        let key = format!("fallback:{usual}:{}", spend::last_call_to(&mut tx, usual).await?);
        let text = format!("I can't use {usual}: {error}. Until it works again, {fallback} answers.");
        messages::queue_once(&mut tx, key, NewMessage::notice(self.run.route.clone(), text)).await?;
        tx.commit().await
    }

    /// Asks again at once after a refusal that a smaller request can cure.
    async fn ask_model(&mut self, model: &Model) -> Result<Answer> {
        let (db, settings) = (&self.agent.db, model.settings());
        let just_reminded = matches!(self.run.progress.reminded, Reminded::JustNow(_));
        let forced = self.setup.reminder.filter(|_| just_reminded).map(|reminder| reminder.forced_tool);
        self.describe_images(model).await?;
        self.make_room(model, Policy::of(settings)).await?;
        loop {
            let choice = forced.map_or(ToolChoice::Free, ToolChoice::Forced);
            let request = Request { choice, ..self.context.request(db.blobs()) };
            let calling = spend::call(db, Purpose::Reply, model, request, self.context.tokens(settings));
            let Some((answer, millis)) = self.timed(calling).await else {
                return Ok(Answer::Never(Outcome::Bound(Bound::Time)));
            };
            return Ok(match answer {
                Ok((answer, charge)) => {
                    self.run.progress.worked_ms += millis;
                    self.context.calibrate(settings, answer.usage, charge.started_at);
                    self.context.charge = Some(charge);
                    Answer::Reply(answer.reply)
                }
                Err(ModelError::Unfit(flaw, why)) => {
                    tracing::warn!(session = %self.session.id, ?flaw, %why, "model");
                    if self.mend(model, flaw).await? {
                        continue;
                    }
                    Answer::Never(Outcome::Rejected(why))
                }
                Err(ModelError::Rejected(why)) => Answer::Never(Outcome::Rejected(why)),
                Err(error) => self.down(error),
            });
        }
    }

    fn down(&self, error: ModelError) -> Answer {
        Answer::Down(Outage { since: self.context.last_reply_id(), error })
    }
}

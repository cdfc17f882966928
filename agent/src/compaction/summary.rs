//! Asking for a summary, and what follows when none comes.

use std::time::Duration;

use nightjar_model::{Completion, Model, ModelError, Request, Settings, ToolChoice};
use nightjar_outbox::{
    NewMessage,
    cards::{self, Answer, CardId, NewCard},
};
use nightjar_store::{Db, EntryId, Result, SessionId, Timestamp, Tx};
use serde::{Deserialize, Serialize};

use super::Policy;
use crate::{
    Role, Run,
    context::{Context, text_tokens},
    spend::{self, Charge, Purpose},
};

const FIRST_RETRY: Duration = Duration::from_secs(5 * 60);
/// So that the longest wait is about five hours.
const MOST_DOUBLINGS: u32 = 6;
/// The owner is told at this many failures, and attempts stop at this many useless answers.
const PATIENCE: u32 = 2;
/// Fewer characters are an "OK", not a summary.
const SHORTEST: usize = 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub text: String,
    /// The last entry that it replaces.
    pub through: EntryId,
}

/// The attempts that have failed since the last success.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Trouble {
    model: String,
    failures: u32,
    /// The failures that were paid for.
    useless: u32,
    retry_at: Timestamp,
    pub card: Option<CardId>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("the model wrote next to nothing")]
    Empty,
    #[error("what the model wrote was too long to help")]
    TooLong,
}

/// A request for a summary that has been answered, well or not.
pub(crate) struct Attempt {
    model: String,
    breaks: u32,
    charge: Option<Charge>,
    result: Result<Summary, Failure>,
}

impl Context {
    /// The earliest time for an attempt. `None` if none is wanted, or they have stopped.
    pub(super) fn next_attempt(&self, model: &Settings) -> Option<Timestamp> {
        match self.head.trouble.as_ref().filter(|trouble| trouble.model == model.name) {
            _ if self.head.ready.is_some() => None,
            Some(trouble) => (trouble.useless < PATIENCE).then_some(trouble.retry_at),
            None => Some(Timestamp::default()),
        }
    }

    /// How many records a summary would replace, and their tokens.
    pub(super) fn removable(&self, policy: &Policy, model: &Settings) -> (usize, u32) {
        let cut = self.cut_keeping(policy.keep, model).min(self.fitting(policy.full, model));
        (cut, self.tokens_of(&self.records()[..cut], model))
    }

    /// The usual request with one more message, so that the provider reads nearly all of it from its cache.
    pub(super) async fn summarise(&self, db: &Db, model: &Model, policy: &Policy) -> Attempt {
        let settings = model.settings();
        let (cut, removable) = self.removable(policy, settings);
        let question = format!(include_str!("request.txt"), words = policy.summary() / 3 * 2);
        let request = Request {
            transcript: &self.records()[..self.fitting(policy.full, settings)],
            question: question.trim_end(),
            // Forbidding tools can cost the cache, so it is done only once the model has needed it.
            choice: if self.head.trouble.as_ref().is_some_and(|t| t.useless > 0) {
                ToolChoice::Forbidden
            } else {
                ToolChoice::Free
            },
            ..self.request(db.blobs())
        };
        let longest = (self.scaled(text_tokens(&self.head.summary)) + removable / 2).min(policy.after_reply / 2);
        let judge = |answer: Completion| match answer.reply.text.trim() {
            // Words beside a call introduce the call.
            text if text.chars().count() < SHORTEST || !answer.reply.calls.is_empty() => Err(Failure::Empty),
            text if answer.cut_short || self.scaled(text_tokens(text)) > longest => Err(Failure::TooLong),
            text => {
                let through = self.records()[..cut].last().map_or(self.head.after, |record| record.id);
                Ok(Summary { text: text.into(), through })
            }
        };
        let (charge, result) = match spend::call(db, Purpose::Compaction, model, request, self.tokens(settings)).await {
            Ok((answer, charge)) => (Some(charge), judge(answer)),
            Err(error) => (None, Err(error.into())),
        };
        Attempt { model: settings.name.clone(), breaks: self.head.breaks, charge, result }
    }

    /// Stores what came of an attempt.
    pub(super) async fn conclude(
        &mut self,
        tx: &mut Tx,
        attempt: Attempt,
        role: &dyn Role,
        run: Option<&Run>,
    ) -> Result<()> {
        let session = self.session();
        if let Some(charge) = attempt.charge {
            charge.record(tx, session, run).await?;
        }
        self.catch_up(tx, session).await?;
        if attempt.breaks != self.head.breaks {
            return Ok(());
        }
        let earlier = self.head.trouble.take().filter(|trouble| trouble.model == attempt.model);
        let failure = match attempt.result {
            Ok(summary) => {
                self.head.ready = Some(summary);
                return self.save(tx).await;
            }
            Err(failure) => failure,
        };
        tracing::warn!(%session, %failure, "compaction");
        let mut trouble = Trouble { model: attempt.model, ..earlier.unwrap_or_default() };
        trouble.retry_at = tx.now() + FIRST_RETRY * 2u32.pow(trouble.failures.min(MOST_DOUBLINGS));
        trouble.failures += 1;
        trouble.useless += u32::from(!matches!(failure, Failure::Model(_)));
        if trouble.failures == PATIENCE && session == SessionId::BOT {
            let text = format!(
                "I could not summarise our conversation: {failure}. Nothing is lost and I still answer, but each \
                 reply costs more, and once my context is full its oldest turns will leave it. You can choose another \
                 model in config.toml, or have me try again after your next message."
            );
            let notice = NewMessage::notice(role.default_route(tx).await?, text);
            let card = NewCard::notice(notice, "Try again", Answer::Text("Try again".into()));
            trouble.card = Some(cards::raise(tx, card).await?);
        }
        self.head.trouble = Some(trouble);
        self.save(tx).await
    }
}

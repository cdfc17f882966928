//! The loop: take inputs, ask the model, make its calls, until something ends the Run.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use nightjar_store::{
    Error, Result, Tx,
    inbox::{self, Body, Input, NewInput, Origin},
    sessions::Session,
    transcript::{self, Entry},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Agent, Bound, Outcome, Role, Run, Setup,
    ask::Answer,
    context::Context,
    inputs,
    runs::{self, NewRun},
    spend::{self, Budget, Of},
};

const DEATHS_BEFORE_SET_ASIDE: u32 = 3;

/// The purpose of the wait that enforces a Run's time limit.
const TIME_LIMIT: &str = "run time limit";

/// Takes a Session through one Run, begun or resumed. `context` may be one that an earlier Run has left.
///
/// It comes back only from a Run that has ended: otherwise it may hold more than was committed.
pub(crate) async fn work(
    agent: &Agent,
    role: &dyn Role,
    session: &Session,
    context: Context,
    stop: &CancellationToken,
) -> Result<Option<Context>> {
    let running = AssertUnwindSafe(one_run(agent, role, session.clone(), context)).catch_unwind();
    let ending = stop.run_until_cancelled(running).await;
    if let Some(Ok(result @ (Ok(_) | Err(Error::Unwritable(_))))) = ending {
        return result.map(Some);
    }
    let mut tx = agent.db.write().await?;
    match ending {
        None => runs::pause(&mut tx, session.id).await?,
        // Counted like a crash, so that an input which breaks the loop is set aside in the end.
        Some(_) => runs::count_deaths(&mut tx, Some(session.id)).await?,
    }
    tx.commit().await?;
    ending.map(|ending| ending.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).transpose()
}

async fn one_run(agent: &Agent, role: &dyn Role, session: Session, mut context: Context) -> Result<Context> {
    let (id, setup) = (session.id, role.setup(&session).await?);
    let mut tx = agent.db.write().await?;
    context.catch_up(&mut tx, id).await?;
    let waiting = inbox::waiting(&mut tx, id).await?;
    let (run, first) = match (runs::open(&mut tx, id).await?, inputs::first(&waiting)) {
        (Some(run), _) => (Run { live: true, ..run }, None),
        (None, Some(first)) => (begin(&mut tx, role, first).await?, Some(first)),
        (None, None) => return Ok(context),
    };
    let mut runner = Runner { agent, role, session, setup, run, context };
    runner.note_changes(&mut tx).await?;
    runner.heed_retry(&mut tx).await?;
    if runner.run.deaths >= DEATHS_BEFORE_SET_ASIDE {
        runner.end(&mut tx, Outcome::SetAside).await?;
    } else if let Some(first) = first {
        runner.take(&mut tx, &waiting, Some(first)).await?;
    } else {
        runner.prepare_next_call(&mut tx).await?;
    }
    runner.commit(tx).await?;
    match role.driver() {
        Some(driver) => runner.hand_over(driver).await?,
        None => runner.drive().await?,
    }
    Ok(runner.context)
}

async fn begin(tx: &mut Tx, role: &dyn Role, first: &Input) -> Result<Run> {
    let (origin, origin_id, attended) = match first.body.continues {
        Some(earlier) => runs::get(tx, earlier).await.map(|run| (run.origin, run.origin_id, run.attended()))?,
        None => (first.origin, first.origin_id, false),
    };
    let route = match &first.route {
        Some(route) => route.clone(),
        None => role.default_route(tx).await?,
    };
    runs::begin(tx, NewRun { session: first.session_id, origin, origin_id, route, attended }).await
}

/// A Run under way. `run` and `context` lead the database only within a transaction, and an error drops both.
pub(crate) struct Runner<'a> {
    pub agent: &'a Agent,
    pub role: &'a dyn Role,
    pub session: Session,
    pub setup: Setup,
    pub run: Run,
    pub context: Context,
}

impl Runner<'_> {
    async fn drive(&mut self) -> Result<()> {
        let mut failures = 0;
        while self.run.outcome.is_none() {
            if !self.pending().is_empty() {
                self.make_calls(None).await?;
                continue;
            }
            match self.ask(failures).await? {
                Answer::NotYet => {}
                Answer::Reply(reply) => {
                    failures = 0;
                    self.take_reply(reply).await?;
                }
                Answer::Down(outage) => {
                    failures += 1;
                    self.wait_out(outage, failures).await?;
                }
                Answer::Never(outcome) => {
                    let mut tx = self.agent.db.write().await?;
                    self.end(&mut tx, outcome).await?;
                    self.commit(tx).await?;
                }
            }
        }
        Ok(())
    }

    /// Between model calls: ends the Run if it must, and otherwise lets inputs join it.
    pub async fn prepare_next_call(&mut self, tx: &mut Tx) -> Result<()> {
        if !self.pending().is_empty() {
            // Nothing may come between a call and its result.
            return Ok(());
        }
        if self.run.progress.model_calls >= self.setup.bounds.model_calls {
            return self.end(tx, Outcome::Bound(Bound::ModelCalls)).await;
        }
        let budget = self.setup.bounds.budget;
        if budget != Budget::UNLIMITED && budget.is_reached(&spend::spent(tx, Of::Run(self.run.id)).await?) {
            return self.end(tx, Outcome::Bound(Bound::Budget)).await;
        }
        let waiting = inbox::waiting(tx, self.session.id).await?;
        if inputs::must_give_way(&waiting, &self.run, self.setup.steering) {
            return self.give_way(tx).await;
        }
        self.take(tx, &waiting, None).await
    }

    pub async fn take(&mut self, tx: &mut Tx, waiting: &[Input], first: Option<&Input>) -> Result<()> {
        for input in waiting {
            if first.is_some_and(|first| first.id == input.id) || inputs::joins(input, &self.run, self.setup.steering) {
                inbox::take(tx, input.id, self.run.id).await?;
                let text = inputs::render(input, *self.agent.settings.zone.get());
                self.append(tx, Entry::Input { input: input.id, text, images: input.body.images.clone() }).await?;
                self.run.progress.attended |= input.origin == Origin::Owner;
                self.run.progress.inputs += u32::from(input.wakes);
                self.take_card(tx, input.origin, input.origin_id).await?;
            }
        }
        Ok(())
    }

    async fn give_way(&mut self, tx: &mut Tx) -> Result<()> {
        let text = format!("You set aside {}'s input to answer elsewhere. Finish what is left of it.", self.run.origin);
        let input = NewInput::continuing(self.session.id, self.run.id, self.run.route.clone(), Body::text(text));
        inbox::push(tx, input).await?;
        self.end(tx, Outcome::GaveWay).await
    }

    pub async fn end(&mut self, tx: &mut Tx, outcome: Outcome) -> Result<()> {
        self.close_pending(tx).await?;
        if self.role.driver().is_some() {
            self.withdraw_requests(tx).await?;
        }
        if matches!(outcome, Outcome::SetAside | Outcome::Halted | Outcome::Bound(_)) {
            let text = "[host]\nThat work was stopped. Do not take it up again unless asked.";
            self.append(tx, Entry::note(text)).await?;
        }
        self.role.run_ended(tx, &self.run, &outcome).await?;
        (self.run.ended_at, self.run.outcome) = (Some(tx.now()), Some(outcome));
        tx.announce(runs::ENDED);
        Ok(())
    }

    pub async fn append(&mut self, tx: &mut Tx, entry: Entry) -> Result<()> {
        if let Some(charge) = self.context.charge.take() {
            charge.record(tx, self.session.id, Some(&self.run)).await?;
        }
        self.context.push(transcript::append(tx, self.session.id, self.run.id, entry).await?);
        Ok(())
    }

    pub async fn commit(&self, mut tx: Tx) -> Result<()> {
        runs::save(&mut tx, &self.run).await?;
        tx.commit().await
    }

    /// Does the Run's slow work, and says how long that took. `None` means that its time ran out.
    pub async fn timed<T>(&self, work: impl Future<Output = T>) -> Option<(T, u64)> {
        let clock = self.agent.db.clock();
        let left = self.setup.bounds.time.saturating_sub(Duration::from_millis(self.run.progress.worked_ms));
        let shown = self.role.show_working(&self.run).then(|()| std::future::pending());
        let began = clock.now();
        let output = tokio::select! {
            output = clock.within(TIME_LIMIT, left, work) => output?,
            never = shown => never,
        };
        Some((output, clock.now().since(began).as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

//! Takes each worker from the queue to its report. Every step can be taken again after a crash.

use std::sync::Arc;

use nightjar_agent::{Agent, runs};
use nightjar_outbox::cards;
use nightjar_store::{
    Conn, Result, SessionId, Topic,
    inbox::{self, Origin},
    tasks::Queue,
};
use tokio_util::sync::CancellationToken;

use crate::{State, Status, Worker, WorkerError, Workers, control, evidence, report, worker};

/// A worker has begun to stop. Apart from [`worker::CHANGED`], so that those at work are seldom disturbed.
pub(crate) const STOPPING: Topic = Topic("worker stopping");

pub(crate) struct Lifecycle {
    pub workers: Workers,
    pub agent: Arc<Agent>,
}

impl Queue for Lifecycle {
    type Key = SessionId;

    const TOPIC: Topic = inbox::FOR_WORKER;

    async fn due(&self) -> Result<Vec<SessionId>> {
        let mut conn = self.workers.db.read().await?;
        let (mut due, mut queue) = (Vec::new(), inbox::sessions_to_wake(&mut conn).await?);
        let busy = worker::busy(&mut conn).await?;
        for &(id, state) in &busy {
            if state == State::Queued { queue.push(id) } else { due.push(id) }
        }
        queue.retain(|id| *id != SessionId::BOT && !due.contains(id));
        queue.sort();
        queue.dedup();
        due.extend(queue.into_iter().take(self.free_places(&busy)));
        Ok(due)
    }

    async fn work(&self, id: &SessionId, stop: &CancellationToken) -> Result<()> {
        let Some(worker) = self.admit(*id).await? else { return Ok(()) };
        if worker.state == State::Stopping {
            return stop.run_until_cancelled(self.halt(worker)).await.unwrap_or(Ok(()));
        }
        let cut = stop.child_token();
        let watching = async {
            self.workers.wait_until(STOPPING, *id, |state| state == State::Stopping).await?;
            // What is under way ends here, and the next round finds the worker stopping.
            cut.cancel();
            std::future::pending().await
        };
        tokio::select! {
            result = self.advance(worker, &cut) => result,
            failure = watching => failure,
        }
    }
}

impl Lifecycle {
    fn free_places(&self, busy: &[(SessionId, State)]) -> usize {
        let working = busy.iter().filter(|(_, state)| *state == State::Working).count();
        self.workers.settings.get().max_running.saturating_sub(working)
    }

    /// `None` if it has nothing to do after all, or another has taken the last place.
    async fn admit(&self, id: SessionId) -> Result<Option<Worker>> {
        let mut tx = self.workers.db.write().await?;
        let mut worker = match worker::find(&mut tx, id).await {
            Ok(worker) if matches!(worker.state, State::Working | State::Stopping) => return Ok(Some(worker)),
            Ok(worker) if worker.state != State::Closed => worker,
            Err(WorkerError::Store(error)) => return Err(error),
            _ => {
                control::quieten(&mut tx, id).await?;
                return tx.commit().await.map(|()| None);
            }
        };
        let is_wanted = worker.state == State::Queued || has_input(&mut tx, id, |_| true).await?;
        if !is_wanted || self.free_places(&worker::busy(&mut tx).await?) == 0 {
            return Ok(None);
        }
        worker.state = State::Working;
        worker.save(&mut tx).await?;
        tx.commit().await?;
        Ok(Some(worker))
    }

    /// Takes a working worker's next step.
    async fn advance(&self, worker: Worker, cut: &CancellationToken) -> Result<()> {
        let step = match (&worker.ending, &worker.instructions) {
            (Some(_), _) => cut.run_until_cancelled(self.conclude(worker.id)).await,
            (None, None) => cut.run_until_cancelled(self.prepare(worker)).await,
            (None, Some(_)) => Some(self.take_run(worker, cut).await),
        };
        step.unwrap_or(Ok(()))
    }

    async fn prepare(&self, mut worker: Worker) -> Result<()> {
        let prepared = self.workers.prepare(&mut worker).await;
        let mut tx = self.workers.db.write().await?;
        match prepared {
            Ok(instructions) => {
                let now = worker::get(&mut tx, worker.id).await?;
                Worker { site: worker.site, instructions: Some(instructions), ..now }.save(&mut tx).await?;
            }
            Err(WorkerError::Store(error @ nightjar_store::Error::Unwritable(_))) => return Err(error),
            Err(why) => control::fail(&mut tx, worker.id, format!("It could not begin: {why}")).await?,
        }
        tx.commit().await
    }

    /// One Run, begun or resumed. Its end leaves the worker an `ending`.
    async fn take_run(&self, worker: Worker, cut: &CancellationToken) -> Result<()> {
        let (id, mut conn) = (worker.id, self.workers.db.read().await?);
        let has_work = runs::open(&mut conn, id).await?.is_some() || has_input(&mut conn, id, |_| true).await?;
        drop(conn);
        if !has_work {
            return self.report(&worker).await;
        }
        self.agent.take_run(&self.workers.role(&worker), id, cut).await
    }

    /// A Run has ended. The worker reports, unless a card is open or an outcome is yet to be taken.
    async fn conclude(&self, id: SessionId) -> Result<()> {
        let mut tx = self.workers.db.write().await?;
        let mut worker = worker::get(&mut tx, id).await?;
        let Some(ending) = worker.ending.as_ref().filter(|_| worker.state == State::Working) else { return Ok(()) };
        if ending.status != Status::Finished {
            cards::withdraw_all(&mut tx, id).await?;
        }
        if has_input(&mut tx, id, |origin| origin == Origin::Card).await? {
            worker.ending = None;
        } else if !cards::open(&mut tx, Some(id)).await?.is_empty() {
            (worker.ending, worker.state) = (None, State::Waiting);
        } else {
            worker.gatherings += 1;
        }
        worker.save(&mut tx).await?;
        tx.commit().await?;
        if worker.ending.is_some() { self.report(&worker).await } else { Ok(()) }
    }

    async fn halt(&self, worker: Worker) -> Result<()> {
        self.agent.halt(&self.workers.role(&worker), worker.id).await?;
        self.report(&worker).await
    }

    /// Ends its processes, reports what is owed, and leaves it at rest.
    async fn report(&self, worker: &Worker) -> Result<()> {
        self.workers.running.end(worker.id).await;
        let evidence = match &worker.ending {
            Some(_) => Some(evidence::gather(&self.workers, worker).await),
            None => None,
        };
        // Once it is published and closed, its clone is only a copy.
        let is_published = worker.checkout().is_some_and(|checkout| checkout.published.is_some());
        let is_spent = worker.closing.is_some()
            && (worker.checkout().is_none() || is_published && !self.workers.holds_unpublished_work(worker).await);
        if is_spent {
            self.discard_clone(worker).await?;
        }
        self.workers.running.end(worker.id).await;

        let mut tx = self.workers.db.write().await?;
        let mut now = worker::get(&mut tx, worker.id).await?;
        if now.state != worker.state {
            return Ok(());
        }
        if now.state == State::Stopping {
            // Its Run may have raised one more before it was cut.
            control::drop_cards(&mut tx, now.id).await?;
        }
        if let Some((ending, evidence)) = now.ending.take().zip(evidence) {
            report::file(&mut tx, &now, ending, evidence).await?;
        }
        now.gatherings = 0;
        now.state = match now.closing {
            Some(_) => State::Closed,
            None if has_input(&mut tx, now.id, |_| true).await? => State::Queued,
            None => State::Idle,
        };
        now.save(&mut tx).await?;
        tx.commit().await
    }

    /// Marked first: a clone that is half removed must not pass for one that is ready.
    async fn discard_clone(&self, worker: &Worker) -> Result<()> {
        let mut tx = self.workers.db.write().await?;
        let mut now = worker::get(&mut tx, worker.id).await?;
        if let Some(checkout) = now.checkout_mut() {
            checkout.ready = false;
            now.save(&mut tx).await?;
        }
        tx.commit().await?;
        if let Err(error) = self.workers.remove_clone(worker).await {
            tracing::warn!(%error, "a closed worker's folder could not be removed");
        }
        Ok(())
    }
}

async fn has_input(conn: &mut Conn, id: SessionId, from: impl Fn(Origin) -> bool) -> Result<bool> {
    Ok(inbox::waiting(conn, id).await?.iter().any(|input| input.wakes && from(input.origin)))
}

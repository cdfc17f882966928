//! What the Bot and the owner do to a worker: write to it, stop it, tidy it away.

use std::time::Duration;

use nightjar_agent::{
    Run,
    gate::grants::{self, Holder},
};
use nightjar_outbox::{
    cards::{self, CardId, CardState},
    messages,
};
use nightjar_store::{
    Conn, InputId, Result, Route, RunId, SessionId, Tx,
    inbox::{self, Body, NewInput, Origin},
    sessions,
};

use crate::{
    Closing, Ending, State, Status, Worker, WorkerError, Workers, checkout, lifecycle::STOPPING, report, worker,
};

const LONGEST_TITLE: usize = 100;
const LONGEST_TEXT: usize = 100_000;
const MOST_RUNS_QUOTED: usize = 5;
/// How long a caller is kept while a worker stops. It goes on stopping afterwards.
const STOP_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub enum Sender<'a> {
    Bot(&'a Run),
    Owner,
}

impl Sender<'_> {
    pub(crate) fn route(self) -> Route {
        match self {
            Self::Bot(run) => run.route.clone(),
            Self::Owner => Route::app(),
        }
    }

    /// Beside the Bot's words stand the owner's own, so that nothing is lost in the retelling.
    pub(crate) async fn body(self, conn: &mut Conn, what: &str, text: &str) -> Result<Body> {
        let Self::Bot(run) = self else { return Ok(Body::text(text)) };
        let mut body = Body::text(format!("{what}, from the owner's Bot:\n{text}"));
        for said in owners_words(conn, run.id).await? {
            if !said.text.is_empty() {
                body.text += &format!("\n\nThe owner's own words to the Bot:\n{}", said.text);
            }
            body.data.extend(said.data);
            body.images.extend(said.images);
        }
        Ok(body)
    }

    pub(crate) async fn push(self, tx: &mut Tx, worker: &Worker, body: Body) -> Result<()> {
        let origin = if matches!(self, Self::Owner) { Origin::Owner } else { Origin::Host };
        let input = NewInput { route: Some(worker.route.clone()), ..NewInput::waking(worker.id, origin, body) };
        inbox::push(tx, input).await.map(drop)
    }
}

/// What the owner wrote to a Run, and to those that it carries on from or whose card it answers. Oldest first.
async fn owners_words(conn: &mut Conn, mut run: RunId) -> Result<Vec<Body>> {
    let mut words = Vec::new();
    for _ in 0..MOST_RUNS_QUOTED {
        let taken = inbox::taken_by(conn, run).await?;
        let mut earlier = taken.iter().find_map(|input| input.body.continues);
        if let Some(answer) = taken.iter().find(|input| input.wakes).filter(|first| first.origin == Origin::Card)
            && let Some(card) = cards::get(conn, CardId(answer.origin_id.unwrap_or_default())).await?
        {
            earlier = messages::get(conn, card.message_id).await?.run_id;
        }
        words.splice(0..0, taken.into_iter().filter(|input| input.origin == Origin::Owner).map(|input| input.body));
        let Some(earlier) = earlier.filter(|earlier| *earlier < run) else { break };
        run = earlier;
    }
    Ok(words)
}

impl Workers {
    /// Steers a worker that is at work, or starts its next Run. Returns the state in which it was found.
    pub async fn send(&self, tx: &mut Tx, id: SessionId, sender: Sender<'_>, text: &str) -> Result<State, WorkerError> {
        check_text(text)?;
        let mut worker = worker::find(tx, id).await?;
        if worker.closing.is_some() {
            return Err(WorkerError::Refused(format!("worker {id} is closed. A new one can continue from it")));
        }
        count_follow_up(tx, &mut worker, sender, self.settings.get().max_auto_rework).await?;
        let found = worker.state;
        if found == State::Idle {
            (worker.state, worker.archived) = (State::Queued, false);
            // Whoever it reports to is waiting where they wrote.
            if worker.is_the_bots() == matches!(sender, Sender::Bot(_)) {
                worker.route = sender.route();
            }
        }
        worker.save(tx).await?;
        let body = sender.body(tx, "A message", text).await?;
        sender.push(tx, &worker, body).await?;
        Ok(found)
    }

    /// Ends a worker's Run and its processes. With `closing` it is closed too, and wakes the Bot no more.
    ///
    /// The state that it returns is `Stopping` until the processes have been seen gone.
    pub async fn stop(&self, id: SessionId, closing: Option<Closing>) -> Result<State, WorkerError> {
        let mut tx = self.db.write().await?;
        let mut worker = worker::find(&mut tx, id).await?;
        if worker.state == State::Closed || worker.state == State::Idle && closing.is_none() {
            return Ok(worker.state);
        }
        worker.closing = worker.closing.or(closing);
        if worker.closing.is_some() {
            release(&mut tx, &worker).await?;
        }
        let by = if closing.is_some() { "It was closed." } else { "The owner stopped it. Do not restart it unasked." };
        begin_stopping(&mut tx, worker, Ending { status: Status::Stopped, text: by.into() }).await?;
        tx.commit().await?;

        let stopped = self.wait_until(worker::CHANGED, id, |state| state != State::Stopping);
        self.db.clock().within("worker stop", STOP_PATIENCE, stopped).await.transpose()?;
        Ok(worker::find(&mut *self.db.read().await?, id).await?.state)
    }

    /// Removes a worker's transcript, reports and checkout. Refused while it holds work that is not published.
    pub async fn delete(&self, id: SessionId) -> Result<(), WorkerError> {
        let worker = at_rest(&mut *self.db.read().await?, id).await?;
        let is_last = worker::successor(&mut *self.db.read().await?, id).await?.is_none();
        if is_last && self.holds_unpublished_work(&worker).await {
            let folder = self.folder(&worker);
            return Err(WorkerError::Refused(format!(
                "worker {id} has work that is not published. Publish it, archive the worker instead, or let the \
                 owner remove {} first",
                folder.display()
            )));
        }
        let mut tx = self.db.write().await?;
        let mut worker = at_rest(&mut tx, id).await?;
        let is_last = is_last && worker::successor(&mut tx, id).await?.is_none();
        release(&mut tx, &worker).await?;
        nightjar_agent::erase(&mut tx, id).await?;
        report::erase(&mut tx, id).await?;
        (worker.state, worker.brief, worker.instructions) = (State::Deleted, String::new(), None);
        worker.save(&mut tx).await?;
        tx.commit().await?;
        let _ = std::fs::remove_file(self.began_marker(&worker));
        if is_last {
            self.remove_clone(&worker).await?;
            if let Some(checkout) = worker.checkout() {
                checkout::remove(checkout.record(&self.home)).await?;
            }
        }
        Ok(())
    }
}

pub async fn rename(tx: &mut Tx, id: SessionId, title: &str) -> Result<(), WorkerError> {
    worker::find(tx, id).await?;
    tx.announce(worker::CHANGED);
    Ok(sessions::rename(tx, id, &checked_title(title)?).await?)
}

/// An archived worker is left out of lists, and is otherwise as it was.
pub async fn archive(tx: &mut Tx, id: SessionId, archived: bool) -> Result<(), WorkerError> {
    Ok(Worker { archived, ..at_rest(tx, id).await? }.save(tx).await?)
}

async fn at_rest(conn: &mut Conn, id: SessionId) -> Result<Worker, WorkerError> {
    let worker = worker::find(conn, id).await?;
    match worker.state {
        state if state.is_at_rest() => Ok(worker),
        state => Err(WorkerError::Refused(format!("worker {id} is {state}. Stop it first"))),
    }
}

/// Stops a worker that cannot go on, and reports why.
pub(crate) async fn fail(tx: &mut Tx, id: SessionId, why: String) -> Result<()> {
    let worker = worker::get(tx, id).await?;
    begin_stopping(tx, worker, Ending { status: Status::Failed, text: why }).await
}

async fn begin_stopping(tx: &mut Tx, mut worker: Worker, ending: Ending) -> Result<()> {
    // An idle worker has reported, and one whose Run has just ended keeps its own ending.
    if !matches!(worker.state, State::Idle | State::Stopping) {
        worker.ending.get_or_insert(ending);
    }
    worker.state = State::Stopping;
    quieten(tx, worker.id).await?;
    tx.announce(STOPPING);
    worker.save(tx).await
}

/// Leaves a worker nothing to wake for. It reads what was sent to it if it is ever woken again.
pub(crate) async fn quieten(tx: &mut Tx, id: SessionId) -> Result<()> {
    drop_cards(tx, id).await?;
    for input in inbox::waiting(tx, id).await? {
        inbox::quieten(tx, input.id).await?;
    }
    Ok(())
}

/// Nothing that was asked before a stop runs after it, even if it has been approved.
pub(crate) async fn drop_cards(tx: &mut Tx, id: SessionId) -> Result<()> {
    cards::withdraw_all(tx, id).await?;
    for input in inbox::waiting(tx, id).await?.into_iter().filter(|input| input.origin == Origin::Card) {
        inbox::withdraw(tx, input.id).await?;
        let card = CardId(input.origin_id.unwrap_or_default());
        if cards::get(tx, card).await?.is_some_and(|card| card.state == CardState::Answered) {
            cards::set_outcome(tx, card, "Not run: the worker was stopped.").await?;
        }
    }
    Ok(())
}

/// For a worker that will not run again: its grants end, and a report that the Bot has not yet read wakes it no more.
pub(crate) async fn release(tx: &mut Tx, worker: &Worker) -> Result<()> {
    grants::revoke_all(tx, Holder::Worker(worker.id)).await?;
    for input in inbox::waiting(tx, SessionId::BOT).await? {
        if (input.origin, input.origin_id) == (Origin::Worker, Some(worker.id.0)) {
            inbox::quieten(tx, input.id).await?;
        }
    }
    Ok(())
}

/// Keeps the Bot and a worker from going round without the owner.
pub(crate) async fn count_follow_up(
    conn: &mut Conn,
    worker: &mut Worker,
    sender: Sender<'_>,
    most: u32,
) -> Result<(), WorkerError> {
    let word = owners_last_word(conn, worker.heard).await?;
    if let Some(word) = word {
        (worker.heard, worker.reworks) = (word, 0);
    }
    match sender {
        Sender::Bot(run) if run.attended() || run.origin == Origin::Card && word.is_some() => {}
        Sender::Bot(_) if worker.reworks >= most => {
            return Err(WorkerError::Refused(format!(
                "this work has had {most} follow-ups with no word from the owner (max_auto_rework). \
                 Tell them where it stands, and ask how to go on"
            )));
        }
        Sender::Bot(_) => worker.reworks += 1,
        Sender::Owner => worker.reworks = 0,
    }
    Ok(())
}

/// Their newest message to the Bot, or answer to its card, if that is later than `after`.
pub(crate) async fn owners_last_word(conn: &mut Conn, after: InputId) -> Result<Option<InputId>> {
    let sql = "SELECT id FROM inputs WHERE id > ? AND +session_id = ? AND (origin = 'owner'
                   OR origin = 'card' AND (SELECT answer FROM cards WHERE cards.id = origin_id) IS NOT NULL)
               ORDER BY id DESC LIMIT 1";
    Ok(sqlx::query_scalar(sql).bind(after).bind(SessionId::BOT).fetch_optional(conn).await?)
}

pub(crate) fn checked_title(title: &str) -> Result<String, WorkerError> {
    let title = title.trim();
    let fits = (1..=LONGEST_TITLE).contains(&title.chars().count()) && !title.contains(char::is_control);
    let refusal = || WorkerError::Refused(format!("a title is one line of 1 to {LONGEST_TITLE} characters"));
    fits.then(|| title.into()).ok_or_else(refusal)
}

pub(crate) fn check_text(text: &str) -> Result<(), WorkerError> {
    let fits = !text.trim().is_empty() && text.len() <= LONGEST_TEXT;
    let refusal = || WorkerError::Refused(format!("a brief or message has 1 to {LONGEST_TEXT} bytes"));
    fits.then_some(()).ok_or_else(refusal)
}

//! From a due time to a wake or a message, and from there to an outcome.

use std::time::Duration;

use chrono_tz::Tz;
use nightjar_outbox::{MessageKind, NewMessage, messages};
use nightjar_store::{
    Result, RunId, SessionId, Timestamp, Tx,
    inbox::{self, Body, Data, NewInput, Origin},
};

use crate::{
    Firing, FiringState, Schedule, ScheduleError, ScheduleId, State, Task, checks, firings, refused, schedules, words,
    zone,
};

const FAILURES_BEFORE_PAUSE: u32 = 5;
/// Less than this is not worth a word.
const LATE: Duration = Duration::from_secs(5);
/// So that a clock which leaps by decades cannot hold up the database.
const MOST_COUNTED: usize = 100_000;

/// Fires once for all the due times that have passed, unless the last firing is still under way.
pub(crate) async fn when_due(tx: &mut Tx, schedule: &Schedule, owners: Tz) -> Result<()> {
    let (now, timing, zone) = (tx.now(), &schedule.spec.timing, schedule.spec.zone_or(owners));
    let first = schedule.next_run_at.unwrap_or(now);
    let passed = timing.onwards(first, zone).take_while(|due| *due <= now).take(MOST_COUNTED);
    let (missed, due) = (0..).zip(passed).last().unwrap_or((0, first));
    let next = timing.next(now, zone).filter(|_| timing.recurs());
    match firings::latest(tx, schedule.id).await? {
        // A single time is never skipped: no later firing would make up for it.
        Some(open) if open.is_under_way() && next.is_some() => {
            firings::save(tx, &Firing { skipped: open.skipped + missed + 1, ..open }).await?;
        }
        _ => fire(tx, schedule, Some(due), missed).await?,
    }
    schedules::set_state(tx, schedule.id, if next.is_some() { State::Active } else { State::Finished }, next).await
}

/// Fires a schedule out of turn. Its due times stay as they are.
pub async fn run_now(tx: &mut Tx, id: ScheduleId) -> Result<(), ScheduleError> {
    let schedule = schedules::uncancelled(tx, id).await?;
    if firings::latest(tx, id).await?.is_some_and(|firing| firing.is_under_way()) {
        return Err(refused(format!("schedule {id} is already waiting or running")));
    }
    Ok(fire(tx, &schedule, None, 0).await?)
}

/// Runs a new check at once, so that a change before its first due time is noticed, and so is a mistake in it.
pub(crate) async fn take_baseline(tx: &mut Tx, id: ScheduleId) -> Result<()> {
    if let Some(schedule) = schedules::find(tx, id).await?
        && schedule.spec.check.is_some()
        && schedule.seen.is_none()
        && firings::latest(tx, id).await?.is_none_or(|firing| !firing.is_under_way())
    {
        fire(tx, &schedule, None, 0).await?;
    }
    Ok(())
}

async fn fire(tx: &mut Tx, schedule: &Schedule, due: Option<Timestamp>, missed: u32) -> Result<()> {
    let Some(firing) = firings::begin(tx, schedule.id, due, missed).await? else { return Ok(()) };
    if schedule.spec.check.is_some() {
        tx.announce(checks::QUEUED);
        return Ok(());
    }
    act(tx, schedule, firing, Vec::new()).await
}

/// Does the schedule's task. `data` is what its check has to show.
pub(crate) async fn act(tx: &mut Tx, schedule: &Schedule, firing: Firing, data: Vec<Data>) -> Result<()> {
    let late = late(tx, schedule, &firing).await?;
    let news = match (&firing.trouble, &schedule.spec.task) {
        (None, Task::Text(text)) => return send(tx, schedule, firing, text, late).await,
        (Some(_), _) => "could not run its check, so its task may have to wait",
        (None, _) if firing.found.is_some() => "is due: the result of its check has changed",
        (None, _) => "is due",
    };
    let late = late.map(|late| format!(" {late}")).unwrap_or_default();
    let text = format!("“{}” {news}.{late}\n{}", schedule.spec.name, schedule.spec.task.words());
    let input_id = inbox::push(tx, input(schedule, Body { data, ..Body::text(text) })).await?;
    firings::save(tx, &Firing { state: FiringState::Waking, input_id, ..firing }).await
}

/// The schedule whose text the message with this key is.
pub fn sender_of(key: &str) -> Option<ScheduleId> {
    key.strip_prefix("schedule:")?.split_once(':')?.0.parse().ok()
}

async fn send(tx: &mut Tx, schedule: &Schedule, firing: Firing, text: &str, late: Option<String>) -> Result<()> {
    let text = late.map_or_else(|| text.to_owned(), |late| format!("{text}\n\n({late})"));
    let message = NewMessage::new(MessageKind::Speech, schedule.spec.route.clone(), text.clone());
    messages::queue_once(tx, format!("schedule:{}:{}", schedule.id, firing.id), message).await?;
    // One note stands for all that the Bot has not read, or a frequent reminder would flood its context.
    let before = firings::history(tx, schedule.id, 2).await?.into_iter().nth(1).and_then(|firing| firing.input_id);
    let again = match before {
        Some(unread) if inbox::withdraw(tx, unread).await? => ", and not for the first time since you last looked",
        _ => "",
    };
    let note = Body::text(format!("This was sent to the owner for you{again}:\n{text}"));
    let input_id = inbox::push(tx, NewInput { wakes: false, ..input(schedule, note) }).await?;
    close(tx, schedule, Firing { state: FiringState::Spoke, input_id, ..firing }).await
}

fn input(schedule: &Schedule, body: Body) -> NewInput {
    let input = NewInput::waking(SessionId::BOT, Origin::Schedule, body);
    NewInput { origin_id: Some(schedule.id.0), route: Some(schedule.spec.route.clone()), ..input }
}

async fn late(tx: &mut Tx, schedule: &Schedule, firing: &Firing) -> Result<Option<String>> {
    let is_late = firing.lateness() >= LATE;
    let Some(due) = firing.due_at.filter(|_| is_late) else {
        return Ok((firing.missed > 0).then(|| format!("Missed before this one: {}.", firing.missed)));
    };
    let (due, span) = (words::time(due, schedule.spec.zone_or(zone::get(tx).await?)), words::span(firing.lateness()));
    Ok(Some(match firing.missed {
        0 => format!("This is {span} late: it was due on {due}."),
        earlier => {
            format!("{} were missed. This stands for them all, {span} late for the last, on {due}.", earlier + 1)
        }
    }))
}

/// How a Run that a schedule woke has ended.
pub enum Ending {
    /// A later Run carries on.
    Continued,
    Done,
    Failed(String),
}

/// Call in the transaction that ends the Run. Returns the schedule if its firing is now over.
pub async fn wake_ended(tx: &mut Tx, id: ScheduleId, run: RunId, ending: Ending) -> Result<Option<Schedule>> {
    let (firing, schedule) = (firings::behind(tx, id, run).await?, schedules::find(tx, id).await?);
    let Some((mut firing, schedule)) = firing.zip(schedule) else { return Ok(None) };
    firing.runs.push(run);
    if !firing.is_under_way() {
        // The owner pressed Retry.
        firing.trouble = None;
    }
    match ending {
        Ending::Continued => return firings::save(tx, &firing).await.map(|()| None),
        Ending::Failed(why) => firing.trouble = firing.trouble.or(Some(why)),
        Ending::Done => {}
    }
    let mut spoke = false;
    for run in &firing.runs {
        spoke |= messages::spoke_in(tx, *run).await?;
    }
    firing.state = match (&firing.trouble, spoke) {
        (Some(_), _) => FiringState::Failed,
        (None, true) => FiringState::Spoke,
        (None, false) => FiringState::Quiet,
    };
    close(tx, &schedule, firing).await?;
    Ok(Some(schedule))
}

/// A change that the Bot failed to deal with is not counted as seen, so the next check finds it again.
pub(crate) async fn close(tx: &mut Tx, schedule: &Schedule, mut firing: Firing) -> Result<()> {
    let failed = firing.trouble.is_some();
    let sql = "UPDATE schedules SET failures = iif(?, failures + 1, 0), seen = coalesce(?, seen) WHERE id = ?
               RETURNING failures";
    let query = sqlx::query_scalar(sql).bind(failed).bind(firing.found.take().filter(|_| !failed)).bind(schedule.id);
    let failures: u32 = query.fetch_one(tx.conn()).await?;
    firings::save(tx, &firing).await?;
    if let Some(why) = firing.trouble.filter(|_| failures >= FAILURES_BEFORE_PAUSE && schedule.state == State::Active) {
        schedules::set_state(tx, schedule.id, State::Paused, None).await?;
        let text =
            format!("{schedule} is paused after {failures} failures in a row. The last: {why}\nAsk me to resume it.");
        messages::queue(tx, NewMessage::notice(schedule.spec.route.clone(), text)).await?;
    }
    Ok(())
}

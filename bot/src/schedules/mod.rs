//! Where schedules meet the Bot's Runs and the owner's grants.

mod draft;
mod tool;

use nightjar_agent::{
    Outcome, Run, background,
    gate::{
        Kind, Permission,
        grants::{self, Holder},
    },
    spend::{self, Of, Spent},
};
use nightjar_outbox::cards;
use nightjar_scheduler::{Check, Ending, Firing, ScheduleError, ScheduleId, State, firings, schedules};
use nightjar_store::{Conn, Result, Tx, inbox::Origin, text::frame};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::owed;
pub(crate) use tool::ScheduledTask;

const MOST_CARRIED_OVER: u32 = 30;

/// A firing as its schedule's history shows it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Fired {
    #[serde(flatten)]
    pub firing: Firing,
    pub late_ms: u64,
    pub spent: Spent,
}

/// Newest first.
pub async fn history(conn: &mut Conn, id: ScheduleId, limit: u32) -> Result<Vec<Fired>, ScheduleError> {
    schedules::get(conn, id).await?;
    let mut history = Vec::new();
    for firing in firings::history(conn, id, limit).await? {
        let mut spent = Spent::default();
        for run in &firing.runs {
            spent += spend::spent(conn, Of::Run(*run)).await?;
        }
        history.push(Fired { late_ms: firing.lateness().as_millis().try_into().unwrap_or(u64::MAX), spent, firing });
    }
    Ok(history)
}

pub fn needed_by(check: &Check) -> Permission {
    match check {
        Check::Url(url) => nightjar_tools::web::site(url),
        Check::Command(command) => Permission::new(Kind::Check, command),
    }
}

pub async fn cancel(tx: &mut Tx, id: ScheduleId) -> Result<(), ScheduleError> {
    schedules::cancel(tx, id).await?;
    Ok(grants::revoke_all(tx, Holder::Schedule(id.0)).await?)
}

/// Tells a firing what came of its wake.
pub(crate) async fn run_ended(tx: &mut Tx, run: &Run, outcome: &Outcome) -> Result<()> {
    let Some(id) = run.origin_id.filter(|_| run.origin == Origin::Schedule) else { return Ok(()) };
    let ending = match outcome {
        Outcome::Done if background::is_unfinished(tx, run).await? => Ending::Continued,
        Outcome::Done => Ending::Done,
        Outcome::GaveWay => Ending::Continued,
        Outcome::Prose(_) => Ending::Failed("the model did not send what it wrote".into()),
        Outcome::Bound(bound) => Ending::Failed(bound.to_string()),
        Outcome::Rejected(why) => Ending::Failed(format!("the model's provider rejected the request ({why})")),
        Outcome::Failed(why) => Ending::Failed(why.clone()),
        Outcome::SetAside => Ending::Failed("the Host crashed on it three times".into()),
        Outcome::Halted => Ending::Failed("it was stopped".into()),
    };
    let over = nightjar_scheduler::wake_ended(tx, ScheduleId(id), run.id, ending).await?;
    let Some(schedule) = over.filter(|schedule| schedule.state == State::Finished) else { return Ok(()) };
    match outcome {
        Outcome::Done => grants::revoke_all(tx, Holder::Schedule(id)).await,
        // It has no next time, and no other notice covers this ending.
        Outcome::Prose(prose) if !run.attended() => {
            let text = format!("{schedule} was due, but the model sent nothing.");
            cards::raise(tx, owed::unsent(run, prose, text)).await.map(drop)
        }
        _ => Ok(()),
    }
}

/// What the Bot is told again after each compaction, so that no summary can forget it.
pub(crate) async fn carry_over(conn: &mut Conn) -> Result<Option<String>> {
    let shown = schedules::summaries(conn, Some(MOST_CARRIED_OVER)).await?;
    let lines: Vec<_> = shown.iter().map(|s| format!("{}: {} ({}; {})", s.id, s.name, s.when, s.state)).collect();
    let heading = format!("You have {} schedules. By id, the soonest first:", schedules::count(conn).await?);
    Ok((!lines.is_empty()).then(|| format!("{heading}\n{}", frame("schedules", &lines.join("\n")))))
}

//! The first start on a restored database.
//!
//! The original ran on after the copy was made. So whatever the copy holds as still to be done may have been done, and
//! is set aside for the owner to decide.

use nightjar_agent::{Agent, Role, runs};
use nightjar_store::{
    Db, Result, SessionId,
    inbox::{self, Body, NewInput},
    snapshot,
    text::shorten,
};

/// Call before anything runs. A crash in here leaves the mark, and all of it is done again.
pub(crate) async fn settle(db: &Db, agent: &Agent, bot: &dyn Role) -> Result<()> {
    let Some(taken_at) = snapshot::taken_at(&mut *db.read().await?).await? else { return Ok(()) };
    let was_working = runs::open(&mut *db.read().await?, SessionId::BOT).await?.is_some();
    agent.halt(bot, SessionId::BOT).await?;

    let mut tx = db.write().await?;
    let schedules = nightjar_scheduler::restored::settle(&mut tx).await?;
    let approved = nightjar_agent::gate::audit::abandon_unclaimed(&mut tx).await?;
    let workers = nightjar_workers::stop_restored(&mut tx).await?;
    let inputs = inbox::quieten_all(&mut tx).await?;
    nightjar_channels::skip_history(&mut tx).await?;
    // One that was revoked since, as after a theft, would be let in again.
    let devices = nightjar_web::devices::revoke_all(&mut tx).await?;

    let zone = nightjar_scheduler::zone::get(&mut tx).await?;
    let mut text = format!(
        "I was restored from a backup of {}, and know nothing that happened since, revoked grants included.",
        nightjar_scheduler::words::time(taken_at, zone)
    );
    let names: Vec<_> = schedules.iter().map(|schedule| schedule.spec.name.as_str()).collect();
    let set_aside = [
        (was_working, "the answer that I was working on".into()),
        (inputs > 0, format!("messages and wakes that were waiting: {inputs}")),
        (approved > 0, format!("calls that had a card: {approved}")),
        (workers > 0, format!("workers, now stopped: {workers}")),
        (!names.is_empty(), format!("schedules that fell due: {}", shorten(&names.join(", "), 1000))),
    ];
    let lines: String =
        set_aside.iter().filter(|(applies, _)| *applies).map(|(_, line)| format!("\n• {line}")).collect();
    if !lines.is_empty() {
        text += &format!("\nThese may have been dealt with already, so I will take them up only if you ask:{lines}");
    }
    if devices > 0 {
        text += "\nEvery device is signed out; `nightjar link` signs one in.";
    }

    let note = "The owner has just been sent this. Do not act on anything above it unless they ask again.";
    inbox::push(&mut tx, NewInput::note(SessionId::BOT, Body::text(note).with_data("the notice", &text))).await?;
    // More ids than the original, or an earlier restoration of the same copy, can have used.
    let gap = 10_000 + i64::try_from(tx.now().since(taken_at).as_secs()).unwrap_or_default();
    let route = bot.default_route(&mut tx).await?;
    nightjar_outbox::restored::settle(&mut tx, route, text, gap).await?;
    snapshot::unmark(&mut tx).await?;
    tx.commit().await
}

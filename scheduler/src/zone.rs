//! The owner's zone: the one chosen in conversation, or else the configured one.

use chrono_tz::Tz;
use nightjar_store::{Conn, Db, Result, Timestamp, Tx};

use crate::{CHANGED, Schedule, ScheduleError, State, refused, schedules};

/// A schedule as it was, and the due time that it has in the new zone.
pub struct Moved {
    pub schedule: Schedule,
    pub to: Timestamp,
}

pub fn parse(name: &str) -> Result<Tz, ScheduleError> {
    Tz::from_str_insensitive(&name.trim().replace(' ', "_"))
        .map_err(|_| refused("that time zone is unknown. Give an IANA name, such as Asia/Tokyo"))
}

pub async fn get(conn: &mut Conn) -> Result<Tz> {
    let name: String =
        sqlx::query_scalar("SELECT coalesce(chosen, configured) FROM owner_zone").fetch_one(conn).await?;
    Ok(name.parse().unwrap_or(Tz::UTC))
}

/// Call at start-up and on a reload. A configuration that has changed is the owner's latest word, so it wins.
pub async fn configure(db: &Db, zone: Tz) -> Result<Tz> {
    let mut tx = db.write().await?;
    let query = sqlx::query("UPDATE owner_zone SET configured = ?1, chosen = NULL WHERE configured != ?1");
    if query.bind(zone.name()).execute(tx.conn()).await?.rows_affected() > 0 {
        follow(&mut tx, zone).await?;
    }
    let zone = get(&mut tx).await?;
    tx.commit().await?;
    Ok(zone)
}

pub async fn choose(tx: &mut Tx, zone: Tz) -> Result<Vec<Moved>> {
    sqlx::query("UPDATE owner_zone SET chosen = ?").bind(zone.name()).execute(tx.conn()).await?;
    follow(tx, zone).await
}

/// What is overdue stays overdue, and a single time that has passed in the new zone stays where it was.
async fn follow(tx: &mut Tx, zone: Tz) -> Result<Vec<Moved>> {
    let (now, mut moved) = (tx.now(), Vec::new());
    for schedule in schedules::list(tx, None).await? {
        if schedule.spec.zone.is_none()
            && let Some(from) = schedule.next_run_at.filter(|due| *due > now)
            && let Some(to) = schedule.spec.timing.next(now, zone).filter(|to| *to != from)
        {
            schedules::set_state(tx, schedule.id, State::Active, Some(to)).await?;
            moved.push(Moved { schedule, to });
        }
    }
    tx.announce(CHANGED);
    Ok(moved)
}

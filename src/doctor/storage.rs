//! The disk, the database, and what is stuck in it.

use std::time::Duration;

use nightjar_store::{Clock, Conn, Home, Timestamp, snapshot};

use super::{Check, Finding};
use crate::MIGRATIONS;

const STUCK_AFTER: Duration = Duration::from_secs(600);
/// A message that was given up longer ago than this is history.
const RECENT: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) async fn examine(home: &Home) -> Vec<Finding> {
    let (check, mut findings) = (Check("database"), Vec::from_iter(disk(home)));
    if !home.database().exists() {
        findings.push(check.ok("there is none yet"));
        return findings;
    }
    let restore = "Stop the Host, and run `nightjar restore --replace` with a backup.";
    let mut conn = match snapshot::inspect(&home.database()).await {
        Ok(conn) => conn,
        Err(error) => return findings.into_iter().chain([check.problem(error, restore)]).collect(),
    };
    match (snapshot::plain_damage(&mut conn).await, nightjar_store::schema(&mut conn, &MIGRATIONS).await) {
        (Some(damage), _) => findings.push(check.problem(format!("it is damaged: {damage}"), restore)),
        (_, Err(error)) => findings.push(check.problem(error, "Upgrade, or restore a file from snapshots/.")),
        (None, Ok(_)) => findings.extend([check.ok("it is whole"), deliveries(&mut conn).await]),
    }
    findings
}

fn disk(home: &Home) -> Option<Finding> {
    let disk = home.path().ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    // An upgrade copies the database first.
    let wanted = home.database().metadata().map_or(0, |file| file.len()) + 1_000_000_000;
    let (check, detail) = (Check("disk"), format!("{} MB are free", free / 1_000_000));
    let fix = "Free some space, or lower max_files_mb under [storage]. On a full disk no message is accepted.";
    Some(match free {
        ..100_000_000 => check.problem(detail, fix),
        _ if free < wanted => check.warning(detail, fix),
        _ => check.ok(detail),
    })
}

async fn deliveries(conn: &mut Conn) -> Finding {
    let query = sqlx::query_as(
        "SELECT state IN ('queued', 'sending'), channel, coalesce(trouble, 'not yet tried'), created_at
         FROM deliveries INDEXED BY deliveries_undelivered JOIN messages ON messages.id = message_id
         WHERE state != 'delivered' ORDER BY message_id",
    );
    let (check, now) = (Check("deliveries"), Clock::System.now());
    let parts: Vec<(bool, String, String, Timestamp)> = match query.fetch_all(conn).await {
        Ok(parts) => parts,
        Err(error) => return check.warning(error, "Start the Host, which upgrades the database."),
    };
    let stuck: Vec<_> = parts.iter().filter(|(waits, .., made)| *waits && now.since(*made) > STUCK_AFTER).collect();
    let lost: Vec<_> = parts.iter().filter(|(waits, .., made)| !waits && now.since(*made) < RECENT).collect();
    match (stuck.first(), lost.last()) {
        (Some((_, channel, trouble, _)), _) => check.problem(
            format!("{} have waited over ten minutes; the first is for {channel} ({trouble})", stuck.len()),
            "Start the Host, or mend that channel. They are kept, and leave by themselves.",
        ),
        (None, Some((_, channel, trouble, _))) => check.warning(
            format!("{} of this week did not or may not arrive; the last was for {channel} ({trouble})", lost.len()),
            "Each has a notice with a button that sends it again, and all can be read in the browser.",
        ),
        (None, None) => check.ok("none is stuck"),
    }
}

//! What the Bot is told again after each compaction, so that no summary can forget it.

use nightjar_scheduler::schedules;
use nightjar_store::{Conn, Result, text::frame};

const MOST_SCHEDULES: u32 = 30;

pub(crate) async fn all(conn: &mut Conn) -> Result<Vec<String>> {
    let shown = schedules::summaries(conn, Some(MOST_SCHEDULES)).await?;
    let lines: Vec<_> = shown.iter().map(|s| format!("{}: {} ({}; {})", s.id, s.name, s.when, s.state)).collect();
    let heading = format!("You have {} schedules. By id, the soonest first:", schedules::count(conn).await?);
    Ok(Vec::from_iter((!lines.is_empty()).then(|| format!("{heading}\n{}", frame("schedules", &lines.join("\n"))))))
}

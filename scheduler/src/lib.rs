//! Due times and wakes. A firing, its input or message, and the next due time commit together.

mod checks;
mod fire;
pub mod firings;
pub mod restored;
pub mod schedules;
mod timing;
pub mod words;
pub mod zone;

use std::sync::Arc;

use chrono_tz::Tz;
use nightjar_store::{Alarm, Db, Live, Timestamp, Topic, tasks};
use tokio_util::sync::CancellationToken;

pub use checks::{Check, Checker};
pub use fire::{Ending, run_now, sender_of, wake_ended};
pub use firings::{Firing, FiringState};
pub use schedules::{Schedule, ScheduleId, Spec, State, Summary, Task};
pub use timing::Timing;

/// A schedule or a firing has changed.
pub const CHANGED: Topic = Topic("schedules");

/// The purpose of the wait until the next schedule is due.
pub const DUE_WAIT: &str = "next schedule";

/// Firings in one transaction. Between batches the owner's messages get their turn at the database.
const BATCH: u32 = 100;

#[derive(Debug, thiserror::Error)]
pub enum ScheduleError {
    #[error("no schedule has the id {0}")]
    NotFound(ScheduleId),
    /// Says why, and what to do instead.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] nightjar_store::Error),
}

impl From<sqlx::Error> for ScheduleError {
    fn from(error: sqlx::Error) -> Self {
        Self::Store(error.into())
    }
}

fn refused(why: impl Into<String>) -> ScheduleError {
    ScheduleError::Refused(why.into())
}

pub struct Scheduler {
    db: Db,
    zone: Live<Tz>,
}

impl Scheduler {
    pub async fn open(db: Db, configured_zone: Tz) -> nightjar_store::Result<Self> {
        let zone = Live::new(zone::configure(&db, configured_zone).await?);
        Ok(Self { db, zone })
    }

    /// The owner's zone as last committed, for those who cannot afford a query.
    pub fn zone(&self) -> Live<Tz> {
        self.zone.clone()
    }

    /// Fires schedules and runs their checks, until `stop`.
    pub async fn run(self, checker: Arc<dyn Checker>, stop: CancellationToken) {
        let checks = Arc::new(checks::Checks { db: self.db.clone(), checker });
        tokio::join!(self.keep_time(&stop), tasks::supervise(self.db.clone(), checks, stop.clone()));
    }

    async fn keep_time(&self, stop: &CancellationToken) {
        let (mut changes, mut alarm) = (self.db.watch(CHANGED), Alarm::new(self.db.clock().clone(), DUE_WAIT));
        while let Some(earliest) = tasks::persist(&self.db, stop, &CHANGED, || self.fire_due()).await {
            alarm.set(earliest).await;
            tokio::select! {
                biased;
                () = stop.cancelled() => return,
                () = changes.changed() => {}
                () = alarm.rung() => {}
            }
        }
    }

    /// Returns the due time that was the earliest.
    async fn fire_due(&self) -> nightjar_store::Result<Option<Timestamp>> {
        let mut conn = self.db.read().await?;
        let (zone, earliest) = (zone::get(&mut conn).await?, schedules::earliest(&mut conn).await?);
        drop(conn);
        self.zone.set(zone);
        if earliest.is_some_and(|due| due <= self.db.clock().now()) {
            let mut tx = self.db.write().await?;
            let zone = zone::get(&mut tx).await?;
            for schedule in schedules::due(&mut tx, BATCH).await? {
                fire::when_due(&mut tx, &schedule, zone).await?;
            }
            tx.commit().await?;
        }
        Ok(earliest)
    }
}

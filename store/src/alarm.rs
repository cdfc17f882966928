//! Waiting for a time of day. A plain sleep counts neither a laptop's nights nor a change of the clock.

use std::{sync::Arc, time::Duration};

use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use crate::{Clock, Timestamp};

/// The wall-time job is coarse, so it rings this much sooner and the rest is slept.
const EARLY: Duration = Duration::from_secs(2);

pub struct Alarm {
    clock: Clock,
    purpose: &'static str,
    deadline: Option<Timestamp>,
    /// Started at first need, since it ticks twice a second; then kept, since each one leaks its tasks.
    wall: Option<JobScheduler>,
    job: Option<Job>,
    bell: Arc<Notify>,
}

impl Alarm {
    pub fn new(clock: Clock, purpose: &'static str) -> Self {
        Self { clock, purpose, deadline: None, wall: None, job: None, bell: Arc::default() }
    }

    pub async fn set(&mut self, deadline: Option<Timestamp>) {
        let unchanged = std::mem::replace(&mut self.deadline, deadline) == deadline;
        let left = deadline.and_then(|deadline| deadline.since(self.clock.now()).checked_sub(EARLY));
        if let (Clock::System, false, Some(left)) = (&self.clock, unchanged, left)
            && let Err(error) = self.replace_job(left).await
        {
            tracing::warn!(%error, "this wait will be late if the machine sleeps");
        }
    }

    /// Resolves once the clock has reached the deadline, and without one never.
    pub async fn rung(&self) {
        let Some(deadline) = self.deadline else { return std::future::pending().await };
        while self.clock.now() < deadline {
            tokio::select! {
                () = self.clock.sleep_until(self.purpose, deadline) => {}
                () = self.bell.notified() => {}
            }
        }
    }

    async fn replace_job(&mut self, after: Duration) -> Result<(), JobSchedulerError> {
        let wall = match &mut self.wall {
            Some(wall) => wall,
            unstarted => {
                let wall = JobScheduler::new().await?;
                wall.start().await?;
                unstarted.insert(wall)
            }
        };
        let bell = self.bell.clone();
        let job = Job::new_one_shot(after, move |_, _| bell.notify_one())?;
        if let Some(earlier) = self.job.replace(job.clone()) {
            wall.remove(&earlier.guid()).await?;
        }
        wall.add(job).await.map(drop)
    }
}

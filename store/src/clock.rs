use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use crate::Timestamp;

/// The Host's only source of time. Every wait states its purpose, so that a test can find it and end it.
#[derive(Clone, Debug, Default)]
pub enum Clock {
    #[default]
    System,
    Manual(ManualClock),
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => chrono::Utc::now().into(),
            Self::Manual(clock) => clock.now(),
        }
    }

    pub async fn sleep_until(&self, purpose: &'static str, deadline: Timestamp) {
        match self {
            Self::System => tokio::time::sleep(deadline.since(self.now())).await,
            Self::Manual(clock) => clock.sleep_until(Sleep { purpose, deadline }).await,
        }
    }

    pub async fn sleep(&self, purpose: &'static str, span: Duration) {
        self.sleep_until(purpose, self.now() + span).await;
    }

    /// Runs `work`, or gives up with `None` after `span`.
    pub async fn within<T>(&self, purpose: &'static str, span: Duration, work: impl Future<Output = T>) -> Option<T> {
        let deadline = self.now() + span;
        tokio::select! {
            biased;
            output = work => Some(output),
            () = self.sleep_until(purpose, deadline) => None,
        }
    }
}

/// A clock that moves only when told to.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<watch::Sender<State>>);

#[derive(Debug)]
struct State {
    now: Timestamp,
    sleeps: Vec<Sleep>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Sleep {
    purpose: &'static str,
    deadline: Timestamp,
}

impl ManualClock {
    pub fn starting_at(now: Timestamp) -> Self {
        Self(Arc::new(watch::Sender::new(State { now, sleeps: Vec::new() })))
    }

    pub fn now(&self) -> Timestamp {
        self.0.borrow().now
    }

    pub fn advance(&self, span: Duration) {
        self.0.send_modify(|state| state.now = state.now + span);
    }

    /// Waits until something sleeps for `purpose`, and returns how long the earliest such sleep has left.
    pub async fn pending(&self, purpose: &str) -> Duration {
        let mut left = None;
        self.wait_for(|state| {
            let sleeps = state.sleeps.iter().filter(|sleep| sleep.purpose == purpose && sleep.deadline > state.now);
            left = sleeps.map(|sleep| sleep.deadline.since(state.now)).min();
            left.is_some()
        })
        .await;
        left.unwrap_or_default()
    }

    /// Waits until something sleeps for `purpose`, moves to the end of that sleep, and returns its length.
    pub async fn skip(&self, purpose: &str) -> Duration {
        let left = self.pending(purpose).await;
        self.advance(left);
        left
    }

    async fn wait_for(&self, holds: impl FnMut(&State) -> bool) {
        // The sender lives in `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(holds).await;
    }

    async fn sleep_until(&self, sleep: Sleep) {
        self.0.send_modify(|state| state.sleeps.push(sleep));
        let _registered = Registered(self, sleep);
        self.wait_for(|state| state.now >= sleep.deadline).await;
    }
}

/// Withdraws a sleep when it ends or is cancelled.
struct Registered<'a>(&'a ManualClock, Sleep);

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| {
            if let Some(index) = state.sleeps.iter().position(|sleep| *sleep == self.1) {
                state.sleeps.swap_remove(index);
            }
        });
    }
}

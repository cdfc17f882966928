//! Faults in the platforms, the model and the disk, and crashes at commits and at outside effects.

use std::{sync::mpsc, time::Duration};

use futures_util::future::select_all;
use nightjar_scheduler::schedules;
use nightjar_store::inbox;
use rand::{RngExt, seq::IndexedRandom};
use tokio_util::sync::CancellationToken;

use super::{Simulation, errand::Kind};
use crate::{
    Hold,
    chat::{Fault, PLATFORMS, Step},
    model::Answer,
};

/// The waits that only put work off. The simulation skips each as soon as it begins.
const DELAYS: [&str; 7] = [
    nightjar_agent::RETRY_WAIT,
    nightjar_outbox::RETRY_WAIT,
    nightjar_store::tasks::RETRY_WAIT,
    nightjar_channels::telegram::RETRY_WAIT,
    nightjar_channels::slack::RETRY_WAIT,
    nightjar_channels::discord::RETRY_WAIT,
    nightjar_channels::discord::PACE_WAIT,
];

#[derive(Default)]
pub(super) struct Hazards {
    /// The Host crashes when it reaches one of these.
    holds: Vec<Hold>,
    commit: Option<CommitTrap>,
    disk_is_full: bool,
    /// No more traps are laid.
    over: bool,
}

/// Stops SQLite inside a commit until it is dropped.
struct CommitTrap {
    sprung: CancellationToken,
    _release: mpsc::Sender<()>,
}

impl Simulation {
    pub(super) async fn lay_hazards(&mut self) {
        let hold = Hold::default();
        match self.chance.random_range(0..8) {
            0 => self.disturb_a_send(Fault::HoldBefore(hold.clone())),
            1 => self.disturb_a_send(Fault::HoldAfter(hold.clone())),
            2 => self.host.model.will([Answer::error(500, "", "too late").after(&hold)]),
            3 => drop(self.world.hold_next_with(hold.clone())),
            _ => {}
        }
        self.hazards.holds.push(hold);

        self.tally.faults += 1;
        match self.chance.random_range(0..10) {
            0 => self.disturb_a_send(Fault::RateLimit(2)),
            1 => self.disturb_a_send(Fault::LoseRequest),
            2 => self.disturb_a_send(Fault::LoseAnswer),
            3 => self.host.model.will([Answer::error(529, "overloaded", "overloaded")]),
            4 => self.host.model.will([Answer::broken_off([serde_json::json!({ "content": "half" })])]),
            5 => self.fill_disk(true).await,
            _ => self.tally.faults -= 1,
        }
        self.lay_commit_trap().await;
    }

    /// Also asks for an answer on that platform, so that the fault is met.
    fn disturb_a_send(&mut self, fault: Fault) {
        let channel = *PLATFORMS.choose(&mut self.chance).unwrap();
        self.host.app(channel).disturb(Step::SendText, fault);
        self.ask_for(Kind::Ping, channel);
    }

    pub(super) fn clear_hazards(&mut self) {
        self.hazards.over = true;
        self.hazards.commit = None;
        self.hazards.holds.drain(..).for_each(|hold| hold.release());
    }

    /// The Host dies in one of its next commits, which reaches the disk or does not.
    async fn lay_commit_trap(&mut self) {
        let (mut commits_left, reaches_disk) = (self.chance.random_range(0..16), self.chance.random_bool(0.5));
        let (sprung, (release, released)) = (CancellationToken::new(), mpsc::channel::<()>());
        self.hazards.commit = None;
        let signal = sprung.clone();
        let hook = move || {
            commits_left -= 1;
            if commits_left != -1 || released.try_recv() == Err(mpsc::TryRecvError::Disconnected) {
                return true;
            }
            signal.cancel();
            let _ = released.recv();
            reaches_disk
        };
        self.host.db().write().await.unwrap().lock_handle().await.unwrap().set_commit_hook(hook);
        self.hazards.commit = Some(CommitTrap { sprung, _release: release });
    }

    async fn fill_disk(&mut self, full: bool) {
        // The writer may be stopped in the trap, and is needed here.
        self.hazards.commit = None;
        self.hazards.disk_is_full = full;
        self.host.fill_disk(full).await;
    }

    /// Lets the Host work until nothing is left to do, crashing it at each trap that it reaches.
    pub(super) async fn run_until_quiet(&mut self) {
        loop {
            let delays = select_all(DELAYS.map(|purpose| Box::pin(self.host.clock.pending(purpose))));
            let delay = tokio::select! {
                biased;
                () = self.hazards.sprung() => None,
                (delay, ..) = delays => Some(delay),
                () = self.quiet() => break,
            };
            match delay {
                Some(delay) => self.wait(delay).await,
                None => self.crash().await,
            }
        }
        if self.hazards.disk_is_full {
            self.fill_disk(false).await;
        }
    }

    async fn quiet(&self) {
        let (db, mut fired) = (self.host.db(), self.host.db().watch(inbox::CHANGED));
        let earliest = async || {
            schedules::list(&mut db.read().await.unwrap(), None)
                .await
                .unwrap()
                .iter()
                .filter_map(|s| s.next_run_at)
                .min()
        };
        while earliest().await.is_some_and(|due| due <= db.clock().now()) {
            crate::soon("a due schedule to fire", fired.changed()).await;
        }
        self.host.settle().await;
    }

    async fn wait(&mut self, delay: Duration) {
        if self.hazards.disk_is_full {
            self.fill_disk(false).await;
        }
        self.host.clock.advance(delay);
    }

    async fn crash(&mut self) {
        self.host.crash().await;
        self.tally.crashes += 1;
        (self.hazards.commit, self.hazards.disk_is_full) = (None, false);
        self.hazards.holds.extract_if(.., |hold| hold.signal().is_cancelled()).for_each(|hold| hold.release());
        if self.chance.random_bool(0.2) {
            self.ask();
        }
        self.host.boot().await;
        // Recovery has commits of its own to die in.
        if !self.hazards.over && self.chance.random_bool(0.6) {
            self.lay_commit_trap().await;
        }
    }
}

impl Hazards {
    async fn sprung(&self) {
        let holds = self.holds.iter().map(Hold::signal);
        let signals = holds.chain(self.commit.iter().map(|trap| trap.sprung.clone())).chain([CancellationToken::new()]);
        select_all(signals.map(|signal| Box::pin(signal.cancelled_owned()))).await;
    }
}

//! Drives a real Host through a seeded mix of work, faults and crashes, and checks the five promises from outside.
//!
//! A seed fixes what is asked, and which faults and crashes are laid. How the Host's tasks interleave is up to the system.

mod errand;
mod hazards;
mod mind;
mod verdict;

use std::time::Duration;

use nightjar_store::ChannelName;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use self::{
    errand::{Errand, Kind},
    hazards::Hazards,
};
use crate::{
    Recorder, TestHost,
    chat::{PLATFORMS, Shown},
};

const ROUNDS: usize = 12;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub crashes: usize,
    pub faults: usize,
    pub errands: usize,
    pub compactions: usize,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.crashes += other.crashes;
        self.faults += other.faults;
        self.errands += other.errands;
        self.compactions += other.compactions;
    }
}

/// Panics, naming the seed, if a promise is broken.
pub async fn play(seed: u64) -> Tally {
    let world = Recorder::default();
    let tools = TestHost::builder().tool(world.gated_tool("mail")).tool(world.free_tool("pay"));
    let builder = tools.channel(ChannelName::Slack).channel(ChannelName::Discord);
    let host = builder.config("model.context_window = 8000").start().await;
    let mind = mind::Mind::default();
    host.model.script({
        let mind = mind.clone();
        move |request| mind.answer(request)
    });
    let (chance, hazards) = (StdRng::seed_from_u64(seed), Hazards::default());
    let mut simulation =
        Simulation { seed, host, world, mind, chance, hazards, errands: Vec::new(), tally: Tally::default() };
    // Slack and Discord are read from the first connection on.
    simulation.run_until_quiet().await;
    for _ in 0..ROUNDS {
        simulation.round().await;
    }
    simulation.finish().await
}

struct Simulation {
    seed: u64,
    host: TestHost,
    world: Recorder,
    mind: mind::Mind,
    chance: StdRng,
    hazards: Hazards,
    errands: Vec<Errand>,
    tally: Tally,
}

impl Simulation {
    async fn round(&mut self) {
        self.lay_hazards().await;
        for _ in 0..self.chance.random_range(1..=3) {
            self.ask();
        }
        if self.chance.random_bool(0.5) {
            self.answer_cards();
        }
        self.run_until_quiet().await;
        self.nothing_happened_twice();
    }

    /// The owner asks for something, on any platform.
    fn ask(&mut self) {
        let (kind, channel) =
            (Kind::ALL.choose(&mut self.chance).unwrap(), PLATFORMS.choose(&mut self.chance).unwrap());
        self.ask_for(*kind, *channel);
    }

    fn ask_for(&mut self, kind: Kind, channel: ChannelName) {
        let errand = Errand { kind, number: self.errands.len(), approved: false };
        let app = self.host.app(channel);
        let message = app.say(&errand.request());
        if self.chance.random_bool(0.2) {
            app.repeat(message);
        }
        self.errands.push(errand);
    }

    fn shown_with(&self, label: &str) -> Vec<(ChannelName, Shown)> {
        let in_chat = |channel| self.host.app(channel).shown().into_iter().map(move |shown| (channel, shown));
        PLATFORMS.into_iter().flat_map(in_chat).filter(|(_, shown)| shown.labels().contains(&label)).collect()
    }

    /// Answers each open approval, twice over: by its button, and by its code on any platform.
    fn answer_cards(&mut self) {
        for (channel, card) in self.shown_with("Approve once") {
            let errand = self.errands.iter_mut().find(|errand| card.text.contains(&errand.effect())).unwrap();
            errand.approved = errand.deserves_approval();
            let (label, word) = if errand.approved { ("Approve once", "yes") } else { ("Deny", "no") };
            self.host.app(channel).press(&card, label);
            let code = card.code();
            self.host.app(*PLATFORMS.choose(&mut self.chance).unwrap()).say(&format!("{code} {word}"));
        }
    }

    async fn finish(mut self) -> Tally {
        self.clear_hazards();
        self.let_reminders_fall_due().await;
        self.answer_cards();
        self.run_until_quiet().await;
        self.nothing_happened_twice();

        // What is missing now must have been offered again behind a button.
        for label in ["Resend", "Retry", "Resend"] {
            for (channel, notice) in self.shown_with(label) {
                self.host.app(channel).press(&notice, label);
            }
            self.run_until_quiet().await;
            self.let_reminders_fall_due().await;
            self.answer_cards();
            self.run_until_quiet().await;
        }
        self.nothing_was_lost();
        self.it_still_answers_and_idles_for_free().await;
        Tally { errands: self.errands.len(), compactions: self.mind.compactions(), ..self.tally }
    }

    async fn let_reminders_fall_due(&mut self) {
        self.host.clock.advance(Duration::from_secs(61));
        self.run_until_quiet().await;
    }
}

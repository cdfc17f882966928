//! The five promises, judged by what the chats, the model and the outside world have seen.

use std::time::Duration;

use super::{
    Simulation,
    errand::{Errand, Kind},
};
use crate::chat::PLATFORMS;

impl Simulation {
    fn copies(&self, text: &str) -> usize {
        PLATFORMS
            .iter()
            .flat_map(|channel| self.host.app(*channel).texts())
            .filter(|shown| shown.contains(text))
            .count()
    }

    fn effects(&self, errand: &Errand) -> usize {
        self.world.effects().iter().filter(|effect| effect.to_string().contains(&errand.effect())).count()
    }

    fn keep(&self, holds: bool, promise: &str, errand: &Errand) {
        let chats = || PLATFORMS.map(|channel| self.host.app(channel).texts());
        assert!(holds, "seed {}: {promise}: {errand:?}\n{:#?}", self.seed, chats());
    }

    /// Promises 1 to 3, as long as the owner has asked for nothing again.
    pub(super) fn nothing_happened_twice(&self) {
        for errand in &self.errands {
            self.keep(errand.answer().is_none_or(|answer| self.copies(&answer) <= 1), "a message came twice", errand);
            self.keep(self.effects(errand) <= 1, "an effect happened twice", errand);
            let was_allowed = errand.kind != Kind::Mail || errand.approved;
            self.keep(was_allowed || self.effects(errand) == 0, "an effect was not approved", errand);
        }
    }

    /// Promises 1 and 4: each errand was done, or somebody was told why not.
    pub(super) fn nothing_was_lost(&self) {
        let mut failures_reported = 0..self.mind.failed_workers();
        for errand in &self.errands {
            let took_effect = self.effects(errand) > 0;
            let was_seen_to = match errand.kind {
                Kind::Ping | Kind::Remind | Kind::Wake => self.copies(&errand.mark("answer")) > 0,
                Kind::Pay => took_effect || self.mind.was_told_to_doubt(errand),
                Kind::Mail => self.card_says(errand, if took_effect { &["Done", "unknown"] } else { &NOT_RUN }),
                Kind::Job => self.copies(&errand.mark("answer")) > 0 || failures_reported.next().is_some(),
            };
            self.keep(was_seen_to, "an errand was lost", errand);
            let was_allowed = errand.kind != Kind::Mail || errand.approved;
            self.keep(was_allowed || !took_effect, "an effect was not approved", errand);
        }
    }

    fn card_says(&self, errand: &Errand, outcomes: &[&str]) -> bool {
        let mut cards = PLATFORMS.iter().flat_map(|channel| self.host.app(*channel).texts());
        cards.any(|card| card.contains(&errand.effect()) && outcomes.iter().any(|outcome| card.contains(outcome)))
    }

    /// Promises 4 and 5.
    pub(super) async fn it_still_answers_and_idles_for_free(&mut self) {
        let replies =
            |this: &Self| this.host.model.requests().iter().filter(|r| !r.last().starts_with("[compact]")).count();
        for channel in PLATFORMS {
            let errand = Errand { kind: Kind::Ping, number: self.errands.len(), approved: false };
            self.errands.push(errand);
            let calls = replies(self);
            self.host.app(channel).say(&errand.request());
            self.run_until_quiet().await;
            self.keep(self.copies(&errand.mark("answer")) == 1, "the Bot no longer answers", &errand);
            self.keep(replies(self) == calls + 1, "a reply cost more than one model call", &errand);
        }
        let calls = replies(self);
        self.host.clock.advance(Duration::from_secs(3600));
        self.run_until_quiet().await;
        assert_eq!(replies(self), calls, "seed {}: an idle Bot called the model", self.seed);
    }
}

const NOT_RUN: [&str; 3] = ["Denied", "unknown", "was not made"];

//! A quick batch of the crash simulation. `NIGHTJAR_SEED=N` replays that seed instead.

use nightjar_testkit::simulation::{self, Tally};

/// A seed does not fix how tasks interleave, so a replay goes through several orders.
const REPLAYS: usize = 20;

#[tokio::test]
async fn the_promises_hold_through_crashes_and_faults() {
    let seeds = std::env::var("NIGHTJAR_SEED").map_or(vec![0, 1, 2, 3], |seed| vec![seed.parse().unwrap(); REPLAYS]);
    let mut tally = Tally::default();
    for seed in seeds {
        tally += simulation::play(seed).await;
    }
    assert!(tally.crashes > 0 && tally.faults > 0 && tally.compactions > 0, "{tally:?}");
}

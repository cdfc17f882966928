//! A quick batch of the crash simulation. `NIGHTJAR_SEED=N` plays that seed instead.

use nightjar_testkit::simulation::{self, Tally};

#[tokio::test]
async fn the_promises_hold_through_crashes_and_faults() {
    let seeds = std::env::var("NIGHTJAR_SEED").map_or(0..4, |seed| seed.parse().map(|seed| seed..seed + 1).unwrap());
    let mut tally = Tally::default();
    for seed in seeds {
        tally += simulation::play(seed).await;
    }
    assert!(tally.crashes > 0 && tally.faults > 0 && tally.compactions > 0, "{tally:?}");
}

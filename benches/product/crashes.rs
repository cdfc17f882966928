//! The crash simulation at length. `NIGHTJAR_CRASHES` says how long, and `NIGHTJAR_SEED` where it begins.

use futures_util::{StreamExt, stream};
use nightjar_testkit::simulation::{self, Tally};

use crate::measure::report;

const SIDE_BY_SIDE: usize = 3;

pub async fn run() {
    let setting = |name, usual: usize| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let (wanted, first) = (setting("NIGHTJAR_CRASHES", 500), setting("NIGHTJAR_SEED", 100));
    let play = |seed: usize| {
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let thread = std::thread::Builder::new().name(format!("seed {seed}"));
        let player = thread.spawn(move || runtime().block_on(simulation::play(seed as u64))).unwrap();
        tokio::task::spawn_blocking(|| player.join())
    };
    let mut plays = stream::iter(first..).map(play).buffered(SIDE_BY_SIDE);
    let (mut tally, mut seeds, mut failed) = (Tally::default(), first..first, Vec::new());
    while tally.crashes < wanted && failed.len() < 10 {
        match plays.next().await.unwrap().unwrap() {
            Ok(more) => tally += more,
            Err(_) => failed.push(seeds.end),
        }
        seeds.end += 1;
    }
    report(&format!("seeds {seeds:?}"), format!("{tally:?}"));
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

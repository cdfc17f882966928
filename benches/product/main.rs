//! `cargo bench [NAME…]` times features through the interfaces that people use.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "in a benchmark, a panic is the report")]

mod cards;
mod channels;
mod crashes;
mod features;
mod measure;
mod memory;
mod month;
mod process;
mod reach;
mod rivals;
mod sandbox;
mod schedules;
mod stage;
mod workers;

use futures_util::future::LocalBoxFuture;

type Benchmark = fn() -> LocalBoxFuture<'static, ()>;

#[rustfmt::skip]
const BENCHMARKS: &[(&str, Benchmark)] = &[
    // First, because a fork takes longer once the others have grown this process.
    ("sandbox", || Box::pin(sandbox::run())),
    ("cards", || Box::pin(cards::run())),
    ("channels", || Box::pin(channels::run())),
    ("crashes", || Box::pin(crashes::run())),
    ("features", || Box::pin(features::run())),
    ("memory", || Box::pin(memory::run())),
    ("month", || Box::pin(month::run())),
    ("schedules", || Box::pin(schedules::run())),
    ("workers", || Box::pin(workers::run())),
    ("reach", || Box::pin(reach::run())),
    ("rivals", || Box::pin(rivals::run())),
];

/// These take minutes each, and run only when named.
const LONG: &[&str] = &["crashes", "memory", "rivals"];

#[tokio::main]
async fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<_> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    assert!(wanted.iter().all(|wanted| names.contains(&wanted.as_str())), "the benchmarks are {names:?}");
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() && !LONG.contains(name) || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}");
            run().await;
        }
    }
}

//! `cargo bench [NAME…]` times features through the interfaces that people use.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "in a benchmark, a panic is the report")]

mod cards;
mod channels;
mod crashes;
mod history;
mod measure;
mod month;
mod pages;
mod reach;
mod sandbox;
mod schedules;
mod workers;

use futures_util::future::LocalBoxFuture;

type Benchmark = fn() -> LocalBoxFuture<'static, ()>;

#[rustfmt::skip]
const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("cards", || Box::pin(cards::run())),
    ("channels", || Box::pin(channels::run())),
    ("crashes", || Box::pin(crashes::run())),
    ("history", || Box::pin(history::run())),
    ("month", || Box::pin(month::run())),
    ("schedules", || Box::pin(schedules::run())),
    ("sandbox", || Box::pin(sandbox::run())),
    ("workers", || Box::pin(workers::run())),
    ("pages", || Box::pin(pages::run())),
    ("reach", || Box::pin(reach::run())),
];

#[tokio::main]
async fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}");
            run().await;
        }
    }
}

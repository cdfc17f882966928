//! Measures any bot from outside, between the Telegram and model stand-ins. See docs/comparison.md.

mod bot;
mod faults;
mod floor;
mod growth;
mod isolation;
mod launcher;
mod processes;
mod script;
mod speed;
mod storm;
mod table;

use std::{env, fmt::Debug, fs::File, io::Write, panic::AssertUnwindSafe, str::FromStr};

use futures_util::FutureExt;

use self::{launcher::Launcher, table::Table};

pub async fn run() {
    if env::var_os(floor::SWITCH).is_some() {
        floor::serve().await;
    } else if let Some(report) = isolation::report_if_inside() {
        compare(report).await;
    } else {
        isolation::run_inside();
    }
}

async fn compare(mut report: File) {
    let bots: Vec<_> = setting("RIVALS", "nightjar".to_owned()).split(',').map(Launcher::find).collect();
    let mut whole = true;
    for measure in setting("RIVALS_MEASURES", "speed,faults".to_owned()).split(',') {
        let table = match measure {
            "speed" => {
                let mut table = Table::of("Speed", &bots, speed::of_bot).await;
                table.add(&Launcher::find("floor"), speed::of_floor).await;
                table
            }
            "faults" => Table::of("Fault", &bots, faults::measure).await,
            "growth" => Table::of("Growth", &bots, growth::measure).await,
            "storm" => Table::of("Storm", &bots, storm::measure).await,
            other => panic!("RIVALS_MEASURES takes speed, faults, growth and storm, but not {other:?}"),
        };
        writeln!(report, "\n{table}").unwrap();
        whole &= table.is_whole();
    }
    assert!(whole, "some figures could not be taken");
}

fn setting<T: FromStr<Err: Debug>>(name: &str, usual: T) -> T {
    env::var(name).map_or(usual, |value| value.parse().unwrap_or_else(|why| panic!("{name}={value}: {why:?}")))
}

/// A bot that cannot be measured panics with the reason, and must not cost the others their figures.
async fn attempt<T>(measuring: impl Future<Output = T>) -> Option<T> {
    AssertUnwindSafe(measuring).catch_unwind().await.ok()
}

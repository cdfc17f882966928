//! Each feature through each interface, on a new home and on one with ten years of heavy use.
//!
//! `NIGHTJAR_DAYS` sets another age, and `NIGHTJAR_CASE` keeps only the cases with that text in a name.

mod cases;

use std::{
    env, fs,
    time::{Duration, Instant},
};

use nightjar::housekeeping;
use nightjar_testkit::{past::Day, soon};
use reqwest::Method;
use serde_json::Value;

use self::cases::{Case, Cases};
use crate::{
    measure::{Timings, report},
    process::figure,
    stage::{Stage, success},
};

const TEN_YEARS: u32 = 3650;
const MOST_ROUNDS: usize = 21;
/// A case begins no further round after this long for each of its steps.
const PATIENCE: Duration = Duration::from_secs(1);
const COUNTED: [&str; 8] = ["inputs", "entries", "runs", "messages", "cards", "workers", "schedules", "model_calls"];

pub async fn run() {
    let days = env::var("NIGHTJAR_DAYS").map_or(TEN_YEARS, |days| days.parse().unwrap());
    let (cases, wanted) = (Cases::read(), env::var("NIGHTJAR_CASE").unwrap_or_default());
    let mut new = new_home(&cases).await;
    check_coverage(&cases, &new).await;
    let began = Instant::now();
    let mut old = old_home(&cases, days).await;
    report(&format!("making a home of {days} days"), format!("{:.1?}", began.elapsed()));
    report("first load, with every asset and no compression (bytes)", first_load(&old).await);

    println!("\n| Feature | Interface | New | {days} days | Ratio | Rounds |\n|---|---|---|---|---|---|");
    for table in COUNTED {
        let count = format!("SELECT count(*) FROM {table}");
        println!("| {table} | rows | {} | {} | | |", new.number(&count).await, old.number(&count).await);
    }
    let size = |stage: &Stage| stage.host.home.database().metadata().unwrap().len() >> 20;
    let memory = [resident(&cases, &mut new).await, resident(&cases, &mut old).await];
    println!("| database | MiB | {} | {} | | |", size(&new), size(&old));
    println!("| memory after a start and a reply | MiB | {} | | |", memory.join(" | "));
    for case in cases.all.iter().filter(|case| case.steps.iter().any(|step| step.name().contains(&wanted))) {
        // Another each time, or it would not stay new.
        compare(&cases, case, &mut new_home(&cases).await, &mut old).await;
    }
    print_row("housekeeping", "Host", [housekeeping(new).await, housekeeping(old).await]);
}

async fn set_up(cases: &Cases) -> Stage {
    let mut stage = Stage::new().await;
    for case in &cases.setup {
        cases.play(case, &mut stage, case.channels()[0]).await;
    }
    stage
}

/// It has one of everything, so that each page has something to show.
async fn new_home(cases: &Cases) -> Stage {
    let mut stage = set_up(cases).await;
    live(cases, &mut stage, 1).await;
    stage
}

async fn old_home(cases: &Cases, days: u32) -> Stage {
    let mut stage = set_up(cases).await;
    let day = Day::begin(&stage.host.home).await;
    live(cases, &mut stage, usize::MAX).await;
    stage.stop().await;
    day.repeat(days).await;
    stage.start().await;
    stage.connected().await;
    stage
}

/// Plays each case as often as it happens in a day, but at most `most` times, taking the channels in turn.
async fn live(cases: &Cases, stage: &mut Stage, most: usize) {
    let times = |case: &Case| case.daily.min(most);
    let rounds = 0..cases.all.iter().map(times).max().unwrap();
    let day = rounds.flat_map(|round| cases.all.iter().enumerate().map(move |(place, case)| (round, place, case)));
    for (round, place, case) in day.filter(|(round, _, case)| *round < times(case)) {
        cases.play(case, stage, case.channels()[(round + place) % case.channels().len()]).await;
    }
}

async fn compare(cases: &Cases, case: &Case, new: &mut Stage, old: &mut Stage) {
    let mut by_channel = Vec::new();
    for &channel in case.channels() {
        let (began, mut rounds) = (Instant::now(), Vec::new());
        while rounds.len() < MOST_ROUNDS && began.elapsed() < PATIENCE * case.steps.len() as u32 {
            // In turns, so that a busy moment slows both alike.
            rounds.push([cases.play(case, new, channel).await, cases.play(case, old, channel).await]);
        }
        by_channel.push((channel, rounds));
    }
    for (place, step) in case.steps.iter().enumerate().filter(|(_, step)| !step.untimed) {
        for (channel, rounds) in &by_channel {
            let timings = [0, 1].map(|home| rounds.iter().map(|round| round[home][place]).collect());
            print_row(step.name(), &case.interface(step, *channel), timings);
        }
    }
}

fn print_row(feature: &str, interface: &str, timings: [Vec<Duration>; 2]) {
    let rounds = timings[0].len();
    let [new, old] = timings.map(|all| Timings::from_iter(all).median().as_secs_f64() * 1000.0);
    println!("| {feature} | {interface} | {new:.1} ms | {old:.1} ms | {:.2} | {rounds} |", old / new);
}

/// Fails if a route in the API's own description has no case.
async fn check_coverage(cases: &Cases, stage: &Stage) {
    let document: Value = success(stage.request(Method::GET, "/api/openapi.json")).await.json().await.unwrap();
    let steps = cases.all.iter().flat_map(|case| &case.steps).filter(|step| !step.untimed);
    let timed: Vec<_> = steps.filter_map(|step| step.http.as_deref()?.split('?').next()).collect();
    let is_timed = |route: &String| {
        let fits = |(wanted, given): (&str, &str)| wanted == given || wanted.starts_with('{');
        let is_as_deep = |request: &&&str| request.split('/').count() == route.split('/').count();
        timed.iter().filter(is_as_deep).any(|request| route.split('/').zip(request.split('/')).all(fits))
    };
    let routes = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let missing: Vec<_> = routes.filter(|route| !is_timed(route)).collect();
    assert!(missing.is_empty(), "cases.toml does not time {missing:?}");
}

async fn first_load(stage: &Stage) -> usize {
    let assets = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web/assets")).unwrap();
    let mut bytes = 0;
    for path in assets.map(|asset| format!("/assets/{}", asset.unwrap().file_name().display())).chain(["/".into()]) {
        bytes += success(stage.request(Method::GET, &path)).await.bytes().await.unwrap().len();
    }
    bytes
}

async fn resident(cases: &Cases, stage: &mut Stage) -> String {
    stage.stop().await;
    stage.start().await;
    stage.connected().await;
    // The code that only start-up needs is released after a second.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let reply = cases.all.iter().find(|case| case.steps[0].name() == "reply").unwrap();
    cases.play(reply, stage, reply.channels()[0]).await;
    figure(stage.process().mebibytes("VmRSS"), 1)
}

/// A round comes every six hours, so this Host runs in the benchmark's own process, on a clock that can be moved.
async fn housekeeping(mut stage: Stage) -> Vec<Duration> {
    stage.stop().await;
    let (host, mut times) = (&mut stage.host, Vec::new());
    host.boot().await;
    for _ in 0..5 {
        host.skip(housekeeping::WAIT).await;
        let began = Instant::now();
        soon("a round of housekeeping", host.clock.pending(housekeeping::WAIT)).await;
        times.push(began.elapsed());
    }
    host.stop().await;
    times
}

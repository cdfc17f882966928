//! What a bot costs in time, memory and model bills.

use std::{num::NonZero, time::Duration};

use nightjar_testkit::model::Request;
use tokio::time::sleep;

use super::{
    bot::{Bot, PAUSE},
    launcher::Launcher,
    setting,
    table::{Column, milliseconds},
};
use crate::measure::Timings;

const RESTARTS: usize = 3;
/// How many requests back the provider's cache is searched.
const CACHED_REQUESTS: usize = 8;
const CACHED_PRICE: f64 = 0.1;

pub async fn of_bot(launcher: &Launcher) -> Column {
    let mut bot = Bot::new(launcher);
    let (mut column, warm_up) = times(&mut bot).await;
    let requests = bot.model.take_requests();
    column.extend(idleness(&mut bot).await);
    column.extend(bill(&requests, warm_up));
    column
}

pub async fn of_floor(launcher: &Launcher) -> Column {
    times(&mut Bot::new(launcher)).await.0
}

fn messages() -> usize {
    setting("RIVALS_MESSAGES", const { NonZero::new(20).unwrap() }).get()
}

/// The first start and the first reply set things up, and are not timed. Also returns how many model calls they made.
async fn times(bot: &mut Bot) -> (Column, usize) {
    bot.start().await;
    let mut starts = Vec::new();
    for _ in 0..RESTARTS {
        bot.stop().await;
        starts.push(bot.start().await);
    }
    bot.reply_time().await;
    sleep(PAUSE).await;
    let (warm_up, mut replies) = (bot.model.requests().len(), Vec::new());
    for _ in 0..messages() {
        replies.push(bot.reply_time().await);
        sleep(PAUSE).await;
    }
    let median = |spans| milliseconds(Timings::from_iter(spans).median());
    (vec![("Start to first poll, ms", median(starts)), ("Reply overhead, ms", median(replies))], warm_up)
}

async fn idleness(bot: &mut Bot) -> Column {
    let span = Duration::from_secs(setting("RIVALS_IDLE", const { NonZero::new(20).unwrap() }).get());
    sleep(span / 4).await;
    let before = bot.processes().context_switches();
    sleep(span).await;
    let processes = bot.processes();
    let since = |(thread, now): (_, u64)| now.saturating_sub(before.get(&thread).copied().unwrap_or_default());
    let switches: u64 = processes.context_switches().into_iter().map(since).sum();
    vec![
        ("Idle memory, MiB", format!("{:.1}", processes.resident_mib())),
        ("Idle wake-ups a second", format!("{:.1}", switches as f64 / span.as_secs_f64())),
    ]
}

fn bill(requests: &[Request], warm_up: usize) -> Column {
    let prompts: Vec<_> = requests.iter().map(Request::prompt).collect();
    let first = requests.iter().position(|request| !request.tools().is_empty()).expect("no request offered tools");
    let billed: f64 = (warm_up..prompts.len()).map(|at| billed_bytes(&prompts[at], &prompts[..at])).sum();
    let replies = messages() as f64;
    vec![
        ("First prompt, bytes", prompts[first].len().to_string()),
        ("Model calls a reply", format!("{:.2}", (requests.len() - warm_up) as f64 / replies)),
        ("Billed bytes a reply", format!("{:.0}", billed / replies)),
    ]
}

fn billed_bytes(prompt: &str, earlier: &[String]) -> f64 {
    let shared = |other: &String| prompt.bytes().zip(other.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    let cached = earlier.iter().rev().take(CACHED_REQUESTS).map(shared).max().unwrap_or_default();
    (prompt.len() - cached) as f64 + cached as f64 * CACHED_PRICE
}

//! Memory must be flat over 100,000 messages. `NIGHTJAR_MESSAGES` sets another number.

use std::time::Instant;

use futures_util::future::join_all;
use nightjar_store::ChannelName;
use nightjar_testkit::chat::Draft;

use crate::{
    measure::{Timings, report},
    process::figure,
    stage::{CHANNELS, Stage},
};

/// The owner writes this many on each channel at once, and then waits for the answers.
const BURST: usize = 10;
/// Of each tenth, at least so many are sent one at a time on Telegram, and timed.
const TIMED: usize = 50;

pub async fn run() {
    let messages = std::env::var("NIGHTJAR_MESSAGES").map_or(100_000, |number| number.parse().unwrap());
    let (mut stage, mut sent, began) = (Stage::new().await, 0, Instant::now());
    println!("| Messages | Compactions | Resident MiB | Anonymous MiB | Descriptors | Threads | Reply |");
    println!("|---|---|---|---|---|---|---|");
    for tenth in 1..=10 {
        let end: usize = messages * tenth / 10;
        while sent + BURST * CHANNELS.len() + TIMED <= end {
            stage.reset().await;
            let bursts = CHANNELS.into_iter().zip((sent..).step_by(BURST));
            join_all(bursts.map(|(channel, first)| exchange(&stage, channel, first..first + BURST))).await;
            sent += BURST * CHANNELS.len();
        }
        let mut replies = Vec::new();
        while sent < end {
            stage.settle().await;
            stage.reset().await;
            let began = Instant::now();
            exchange(&stage, ChannelName::Telegram, sent..sent + 1).await;
            replies.push(began.elapsed());
            sent += 1;
        }
        let compactions = stage.number("SELECT count(*) FROM model_calls WHERE purpose = 'compaction'").await;
        let (process, reply) = (stage.process(), Timings::from_iter(replies).median());
        let [resident, anonymous] = ["VmRSS", "RssAnon"].map(|field| figure(process.mebibytes(field), 1));
        let [descriptors, threads] = [process.descriptors(), process.status("Threads")].map(|count| figure(count, 0));
        println!("| {sent} | {compactions} | {resident} | {anonymous} | {descriptors} | {threads} | {reply:.1?} |");
    }
    let answered = stage.number("SELECT count(DISTINCT text) FROM messages WHERE text LIKE 'pong %'").await;
    let said = stage.number("SELECT count(*) FROM messages").await;
    assert_eq!([answered, said], [sent as i64; 2], "each message must have one answer of its own");
    report("the most that was resident (MiB)", figure(stage.process().mebibytes("VmHWM"), 1));
    report("in all", format!("{:.0?}", began.elapsed()));
}

async fn exchange(stage: &Stage, channel: ChannelName, numbers: std::ops::Range<usize>) {
    for number in numbers.clone() {
        stage.write(channel, Draft::text(&format!("ping {number};"))).await;
    }
    // A chat's answers come in order.
    stage.see(channel, &format!("pong {};", numbers.end - 1)).await;
}

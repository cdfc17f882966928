//! Slack and Discord must be about as quick as Telegram, and a large file must not pass through memory.

use std::{fs, process::Stdio, time::Instant};

use nightjar_store::{ChannelName, Clock};
use nightjar_testkit::{TestHost, chat::PLATFORMS, model::Answer};
use serde_json::json;

use crate::measure::{Timings, report};

const REPLIES: usize = 100;
const FILE_SIZE: usize = 45_000_000;

pub async fn run() {
    reply_overheads().await;
    // Discord takes no file of this size.
    for channel in [ChannelName::Telegram, ChannelName::Slack] {
        memory_for_a_file(channel).await;
    }
}

async fn reply_overheads() {
    let mut hosts = Vec::new();
    for channel in PLATFORMS {
        let host = TestHost::builder().channel(channel).start().await;
        host.settle().await;
        hosts.push((channel, host, Vec::new()));
    }
    // In turns, so that a busy moment slows all three alike.
    for number in 0..REPLIES {
        for (channel, host, timings) in &mut hosts {
            let (text, began) = (format!("ping {number};"), Instant::now());
            host.app(*channel).say(&text);
            host.app(*channel).showing(&text).await;
            timings.push(began.elapsed());
            host.settle().await;
        }
    }
    let timings: Vec<_> = hosts.into_iter().map(|(channel, _, all)| (channel, Timings::from_iter(all))).collect();
    for (channel, own) in &timings {
        let ratio = own.median().div_duration_f64(timings[0].1.median());
        report(&format!("reply overhead on {channel}"), format!("{own}, {ratio:.2}× Telegram's (at most 1.5×)"));
    }
}

/// With the Host in a process of its own, because the stand-in keeps the whole file.
async fn memory_for_a_file(channel: ChannelName) {
    let host = TestHost::builder().channel(channel).at(Clock::System.now()).prepare();
    fs::create_dir_all(host.home.workspace()).unwrap();
    fs::write(host.home.workspace().join("large.bin"), vec![7; FILE_SIZE]).unwrap();
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_nightjar"));
    command.env("NIGHTJAR_HOME", host.home.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let process = command.kill_on_drop(true).spawn().unwrap();
    let kibibytes = |field: &str| {
        let status = fs::read_to_string(format!("/proc/{}/status", process.id()?)).ok()?;
        status.split_once(field)?.1.split_whitespace().next()?.parse::<f64>().ok()
    };
    let app = host.app(channel);
    app.all_confirmed().await;
    app.say("hello");
    app.showing("Re: hello").await;
    let before = kibibytes("VmRSS:");

    let arguments =
        json!({ "messageId": "a", "attachments": [{ "ref": "large.bin" }], "more": ["sent"], "done": true });
    host.model.will([Answer::call("SendUser", arguments)]);
    app.say("the file?");
    app.showing("sent").await;
    // Its answer follows the file.
    app.say("thanks");
    app.showing("Re: thanks").await;
    assert!(app.shown().iter().any(|shown| shown.file.as_ref().is_some_and(|(_, bytes)| bytes.len() == FILE_SIZE)));
    let extra = kibibytes("VmHWM:").zip(before).map(|(peak, before)| (peak - before) / 1024.0);
    let figure = extra.map_or("needs Linux".into(), |extra| format!("{extra:.1} MiB (under 10 MiB)"));
    report(&format!("extra memory to send 45 MB on {channel}"), figure);
}

//! Workers that wait on the model must cost little memory, and must not slow the Bot down.

use std::process::{Command, Stdio};

use nightjar_testkit::{Hold, TestHost, model::Answer};
use serde_json::json;

use crate::measure::{reply_overhead, report};

const WORKERS: usize = 50;
const REPLIES: usize = 100;

pub async fn run() {
    let alone = measure(0).await;
    let beside = measure(WORKERS).await;
    report("reply overhead beside them, as a multiple", format!("{:.2}", beside / alone));
}

/// The Host is a process of its own, so that the stand-ins' memory is not counted. Returns the median overhead.
async fn measure(workers: usize) -> f64 {
    let host = TestHost::builder().config(&format!("workers.max_running = {WORKERS}")).prepare();
    let mut serve = Command::new(env!("CARGO_BIN_EXE_nightjar"));
    let mut server = serve.env("NIGHTJAR_HOME", host.home.path()).stdout(Stdio::null()).spawn().unwrap();
    reply_overhead(&host, 10).await;
    let before = resident_kib(server.id());
    let never = Hold::default();
    for number in 0..workers {
        let brief = format!("job {number};");
        host.model.will([Answer::prose("done").after(&never)]);
        host.post("workers", json!({ "title": "A job", "brief": brief })).await;
        host.model.request_with(&brief).await;
    }
    if let Some(each) = resident_kib(server.id()).saturating_sub(before).checked_div(workers) {
        report(&format!("memory for each of {workers} waiting workers"), format!("{each} KiB"));
    }
    let timings = reply_overhead(&host, REPLIES).await;
    report(&format!("reply overhead with {workers} workers waiting on the model"), &timings);
    server.kill().unwrap();
    server.wait().unwrap();
    timings.median().as_secs_f64()
}

fn resident_kib(process: u32) -> usize {
    let output = Command::new("ps").args(["-o", "rss=", "-p", &process.to_string()]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
}

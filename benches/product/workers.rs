//! Workers that wait on the model must cost little memory, and must not slow the Bot down.

use nightjar_testkit::{Hold, TestHost, model::Answer};
use serde_json::json;

use crate::{
    measure::{reply_overhead, report},
    process::{Process, figure},
};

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
    let process = Process::serve(&host.home).await;
    reply_overhead(&host, 10).await;
    // Not all that is resident: start-up code is released meanwhile.
    let before = process.status("RssAnon");
    let never = Hold::default();
    for number in 0..workers {
        let brief = format!("job {number};");
        host.model.will([Answer::prose("done").after(&never)]);
        host.post("workers", json!({ "title": "A job", "brief": brief })).await;
        host.model.request_with(&brief).await;
    }
    if workers > 0 {
        let each = process.status("RssAnon").zip(before).map(|(now, before)| (now - before) / workers as f64);
        report(&format!("memory for each of {workers} waiting workers (KiB)"), figure(each, 0));
    }
    let timings = reply_overhead(&host, REPLIES).await;
    report(&format!("reply overhead with {workers} workers waiting on the model"), &timings);
    timings.median().as_secs_f64()
}

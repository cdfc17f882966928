//! Years of history must not slow the Host down or make it larger.

use std::{process::Stdio, time::Instant};

use nightjar_store::history;
use nightjar_testkit::TestHost;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::measure::{Timings, reply_overhead, report, time};

const QUERIES: [&str; 4] = ["word77777", "the", "what did I say about the word4242 last spring?", "even odd"];

pub async fn run() {
    for entries in [1000, 1_000_000] {
        let mut host = TestHost::start().await;
        host.chat("hello").await;
        host.invent_past(entries).await;
        for query in QUERIES {
            let mut conn = host.db().read().await.unwrap();
            let search = async || assert!(history::search(&mut conn, query, None, 10).await.is_ok());
            report(&format!("{entries} entries: search for {query:?}"), time(20, search).await);
        }
        host.stop().await;

        let mut starts = Vec::new();
        for _ in 0..10 {
            let began = Instant::now();
            let mut server = serve(&host).await;
            starts.push(began.elapsed());
            server.kill().await.unwrap();
        }
        report(&format!("{entries} entries: start-up"), Timings::from_iter(starts));
        let server = serve(&host).await;
        report(&format!("{entries} entries: reply overhead"), reply_overhead(&host, 100).await);
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.id().unwrap())).unwrap_or_default();
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or("not measured");
        report(&format!("{entries} entries: memory"), resident.trim());
    }
}

/// The real program, once it has said that it is running.
async fn serve(host: &TestHost) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nightjar"));
    command.env("NIGHTJAR_HOME", host.home.path()).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = command.kill_on_drop(true).spawn().unwrap();
    BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut String::new()).await.unwrap();
    server
}

use std::{
    fmt::Display,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use nightjar_testkit::TestHost;

pub struct Timings(Vec<Duration>);

impl FromIterator<Duration> for Timings {
    fn from_iter<I: IntoIterator<Item = Duration>>(timings: I) -> Self {
        let mut sorted: Vec<_> = timings.into_iter().collect();
        sorted.sort();
        Self(sorted)
    }
}

impl Timings {
    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() - 1) * percent / 100]
    }

    pub fn median(&self) -> Duration {
        self.percentile(50)
    }
}

impl Display for Timings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "median {:.2?}, p99 {:.2?} (n = {})", self.median(), self.percentile(99), self.0.len())
    }
}

pub async fn time(count: usize, mut once: impl AsyncFnMut()) -> Timings {
    let mut timings = Vec::new();
    for _ in 0..count {
        let began = Instant::now();
        once().await;
        timings.push(began.elapsed());
    }
    timings.into_iter().collect()
}

/// From a message reaching Telegram to its answer standing in the chat, with a model that answers at once.
pub async fn reply_overhead(host: &TestHost, count: usize) -> Timings {
    static PINGS: AtomicU64 = AtomicU64::new(0);
    let ping = async || {
        let text = format!("ping {};", PINGS.fetch_add(1, Ordering::Relaxed));
        host.telegram.say(&text);
        host.telegram.showing(&text).await;
    };
    time(count, ping).await
}

pub fn report(what: &str, figure: impl Display) {
    println!("{what:<64} {figure}");
}

//! Ten thousand schedules on the real clock: how late their wakes are, and what they cost while none is due.

use std::{fs, time::Duration};

use nightjar::{Host, Surroundings, config::Config};
use nightjar_scheduler::{Spec, Task, Timing, schedules};
use nightjar_store::{Db, Route, Timestamp, inbox};
use nightjar_testkit::{TestHost, model::Answer};

use crate::measure::{Timings, report};

const MANY: u32 = 10_000;
const SPACING: Duration = Duration::from_millis(1);
const IDLE: Duration = Duration::from_secs(3);

pub async fn run() {
    let stand_ins = TestHost::builder().prepare();
    // The model never answers, so that the wakes are timed and not ten thousand Runs.
    let _silent = stand_ins.model.will_hold(Answer::quiet());
    let config = Config::load(&stand_ins.home).unwrap();
    let host = Host::start(stand_ins.home.clone(), config, Surroundings::default()).await.unwrap();
    let db = &host.db;

    let tomorrow = db.clock().now() + Duration::from_secs(24 * 3600);
    for (more, total) in [(1, 1), (MANY - 1, MANY)] {
        create(db, tomorrow, more).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        let before = work();
        tokio::time::sleep(IDLE).await;
        let (after, seconds) = (work(), IDLE.as_secs());
        let figure = match before.zip(after) {
            Some((before, after)) => format!(
                "{:.2?} of CPU, {} wake-ups",
                after.0.saturating_sub(before.0),
                after.1.saturating_sub(before.1)
            ),
            None => "not measured: it needs /proc".into(),
        };
        report(&format!("{seconds} s idle with {total} schedules, stand-ins included"), figure);
    }

    let first = db.clock().now() + Duration::from_secs(8);
    create(db, first, MANY).await;
    let (mut arrivals, mut late, mut early) = (db.watch(inbox::CHANGED), Vec::new(), 0);
    while late.len() < MANY as usize {
        arrivals.changed().await;
        let sql = "SELECT origin_id, created_at FROM inputs WHERE id > ? ORDER BY id";
        let query = sqlx::query_as(sql).bind(late.len() as i64);
        let wakes: Vec<(u32, Timestamp)> = query.fetch_all(&mut *db.read().await.unwrap()).await.unwrap();
        let seen = db.clock().now();
        for (schedule, made) in wakes {
            let due = first + SPACING * (schedule - MANY - 1);
            early += u32::from(made < due);
            late.push(seen.since(due));
        }
    }
    report(&format!("from due to committed wake, one every {SPACING:?}"), late.into_iter().collect::<Timings>());
    report("wakes that were early", early);
    host.stop().await;
}

async fn create(db: &Db, first: Timestamp, count: u32) {
    let mut tx = db.write().await.unwrap();
    for number in 0..count {
        let (timing, task) = (Timing::Instant(first + SPACING * number), Task::Prompt("Look.".into()));
        let spec = Spec { name: number.to_string(), timing, zone: None, task, check: None, route: Route::app() };
        schedules::create(&mut tx, &spec).await.unwrap();
    }
    tx.commit().await.unwrap();
}

/// How long this process's threads have run, and how often they were put on a core.
fn work() -> Option<(Duration, u64)> {
    let mut total = (Duration::ZERO, 0);
    for thread in fs::read_dir("/proc/self/task").ok()? {
        let figures = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        let figures: Vec<u64> = figures.split_whitespace().flat_map(str::parse).collect();
        total = (total.0 + Duration::from_nanos(*figures.first()?), total.1 + figures.get(2)?);
    }
    Some(total)
}

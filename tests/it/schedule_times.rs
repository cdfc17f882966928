//! Due times, against crontab's rules written out a second time.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::{DateTime, Datelike, NaiveDateTime, Offset, TimeDelta, TimeZone, Timelike};
use chrono_tz::Tz;
use nightjar_scheduler::{
    Check, Checker, DUE_WAIT, ScheduleId, Scheduler, Spec, Task, Timing, firings, schedules, words,
};
use nightjar_store::{Alarm, Clock, Db, Home, ManualClock, Route, Timestamp};
use nightjar_testkit::soon;
use proptest::{collection::vec, prelude::*, sample::subsequence, strategy::ValueTree, test_runner::TestRunner};
use tokio_util::sync::CancellationToken;

const QUARTER: Duration = Duration::from_secs(15 * 60);
const DAY: Duration = Duration::from_secs(24 * 3600);

pub fn time(text: &str) -> Timestamp {
    DateTime::parse_from_rfc3339(text).unwrap().into()
}

#[test]
fn cron_has_the_meaning_of_crontab_across_daylight_saving() {
    #[rustfmt::skip]
    let cases = [
        ("0 9 * * 1-5", "2026-10-23T09:00:00+02:00", ["2026-10-26T09:00:00+01:00", "2026-10-27T09:00:00+01:00"]),
        ("0 9 * * 1-5", "2027-03-26T09:00:00+01:00", ["2027-03-29T09:00:00+02:00", "2027-03-30T09:00:00+02:00"]),
        ("30 2,14 * * *", "2027-03-28T00:00:00+01:00", ["2027-03-28T03:00:00+02:00", "2027-03-28T14:30:00+02:00"]),
        ("30 2 * * *", "2027-10-31T00:00:00+02:00", ["2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"]),
        ("0 0 13 * FRI", "2027-01-09T00:00:00+01:00", ["2027-01-13T00:00:00+01:00", "2027-01-15T00:00:00+01:00"]),
        ("0 0 */2 * 5", "2027-01-02T00:00:00+01:00", ["2027-01-15T00:00:00+01:00", "2027-01-29T00:00:00+01:00"]),
        (" 0  8 * * 7\r\n", "2027-01-03T07:59:59.900+01:00", ["2027-01-03T08:00:00+01:00", "2027-01-10T08:00:00+01:00"]),
        ("@daily", "2027-01-03T07:00:00+01:00", ["2027-01-04T00:00:00+01:00", "2027-01-05T00:00:00+01:00"]),
    ];
    for (cron, after, expected) in cases {
        let (timing, zone) = (Timing::cron(cron).unwrap(), Tz::Europe__Berlin);
        let found: Vec<_> = timing.onwards(timing.next(time(after), zone).unwrap(), zone).take(2).collect();
        assert_eq!(found, expected.map(time), "{cron} after {after}");
    }
}

#[test]
fn a_time_may_be_spelled_in_several_ways() {
    let (now, zone) = (time("2027-01-04T22:00:00+01:00"), Tz::Europe__Berlin);
    let spellings = ["2027-01-05T20:30", "2027-01-05 20:30:00", " 2027-1-5t20:30 ", "20:30", "8:30 pm"];
    let with_offsets =
        ["2027-01-05T19:30:00.000Z", "2027-01-05t19:30z", "2027-01-06 04:30 +09:00", "2027-01-05T20:30+01"];
    for text in spellings.into_iter().chain(with_offsets) {
        let due = Timing::at(text, now, zone).expect(text).next(now, zone).unwrap();
        assert_eq!(words::time(due, zone), "Tue 5 Jan 2027 20:30 +01:00", "{text}");
    }
}

#[tokio::test]
async fn the_real_alarm_is_never_early_and_can_be_set_again() {
    let (clock, mut alarm) = (Clock::System, Alarm::new(Clock::System, "a test"));
    alarm.set(Some(clock.now() + DAY * 2)).await;
    alarm.set(Some(clock.now() + DAY)).await;
    let deadline = clock.now() + Duration::from_millis(20);
    alarm.set(Some(deadline)).await;
    soon("the alarm", alarm.rung()).await;
    assert!(clock.now() >= deadline);
}

#[derive(Clone, Debug)]
enum Rule {
    Once(u32),
    Every(u32),
    /// No hours is `*`, and so are no weekdays.
    Cron {
        minute: u32,
        hours: Vec<u32>,
        weekdays: Vec<u32>,
    },
}

impl Rule {
    /// Spans are counted in quarters of an hour.
    fn any() -> impl Strategy<Value = Self> {
        let cron = (0..4u32, subsequence(vec![0, 1, 2, 3, 8, 23], 0..4), subsequence(vec![0, 1, 3, 6], 0..4));
        prop_oneof![
            1 => (1..35_000u32).prop_map(Self::Once),
            1 => (4..400u32).prop_map(Self::Every),
            4 => cron.prop_map(|(quarter, hours, weekdays)| Self::Cron { minute: quarter * 15, hours, weekdays }),
        ]
    }

    fn timing(&self, start: Timestamp) -> Timing {
        let field = |values: &[u32]| match values {
            [] => "*".into(),
            _ => values.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
        };
        match self {
            Self::Once(quarters) => Timing::after(&format!("{}m", quarters * 15), start),
            Self::Every(quarters) => Timing::every(&format!("{}m", quarters * 15), start),
            Self::Cron { minute, hours, weekdays } => {
                Timing::cron(&format!("{minute} {} * * {}", field(hours), field(weekdays)))
            }
        }
        .unwrap()
    }

    /// `walls` is what the zone's clocks show at each quarter of an hour.
    fn due_quarters(&self, walls: &[NaiveDateTime]) -> Vec<u32> {
        let (mut furthest, step) = (walls[0], TimeDelta::minutes(15));
        let mut is_due = |quarter: u32| match self {
            Self::Once(at) => quarter == *at,
            Self::Every(span) => quarter.is_multiple_of(*span),
            Self::Cron { minute, hours, weekdays } => {
                let holds = |values: &[u32], value| values.is_empty() || values.contains(&value);
                let matches = |wall: NaiveDateTime| {
                    wall.minute() == *minute
                        && holds(hours, wall.hour())
                        && holds(weekdays, wall.weekday().num_days_from_sunday())
                };
                // A fixed time is due when the clocks first reach or pass it; a wildcard whenever they show it.
                let (wall, mut reached) = (walls[quarter as usize], false);
                while furthest < wall {
                    furthest += step;
                    reached |= matches(furthest);
                }
                if hours.is_empty() { matches(wall) } else { reached }
            }
        };
        (1..walls.len() as u32).filter(|quarter| is_due(*quarter)).collect()
    }
}

struct NoChecks;

#[async_trait]
impl Checker for NoChecks {
    async fn check(&self, _: &Check) -> Result<String, String> {
        unreachable!("no schedule here has a check")
    }
}

/// Each life of the scheduler: how many due times it sees, how its end is timed, and the hours until the next life.
type Lives = Vec<(u32, u32, u32)>;

async fn live_a_year(zone: Tz, rules: Vec<Rule>, lives: Lives) {
    let start = time("2027-01-01T00:00:00Z");
    let (end, at) = (start + DAY * 365, |quarter: u32| start + QUARTER * quarter);
    let walls: Vec<_> = (0..=365 * 96).map(|quarter| at(quarter).utc().with_timezone(&zone).naive_local()).collect();
    let offset = |time: Timestamp| zone.offset_from_utc_datetime(&time.utc().naive_utc()).fix();
    let hours = (0..365 * 24).map(|hour| at(hour * 4));
    let changes: Vec<_> = hours.filter(|hour| offset(*hour + QUARTER * 4) != offset(*hour + QUARTER * 8)).collect();

    let (folder, clock) = (tempfile::tempdir().unwrap(), ManualClock::starting_at(start));
    let home = Home::at(folder.path()).unwrap();
    let db = Db::open(&home, &sqlx::migrate!(), Clock::Manual(clock.clone())).await.unwrap();
    let mut tx = db.write().await.unwrap();
    // The last is never due, and gives the scheduler something to wait for.
    for timing in rules.iter().chain([&Rule::Once(99_999)]).map(|rule| rule.timing(start)) {
        let task = Task::Text("Now.".into());
        let spec = Spec { name: "any".into(), timing, zone: Some(zone), task, check: None, route: Route::app() };
        schedules::create(&mut tx, &spec).await.unwrap();
    }
    tx.commit().await.unwrap();

    let advance_to = |time: Timestamp| clock.advance(time.min(end).since(clock.now()));
    for (due_times, last_moments, hours_down) in lives.into_iter().cycle() {
        let scheduler = Scheduler::open(db.clone(), zone).await.unwrap();
        let life = tokio::spawn(scheduler.run(Arc::new(NoChecks), CancellationToken::new()));
        let is_last = clock.now() == end;
        for _ in 0..due_times {
            let left = soon("the scheduler to wait", clock.pending(DUE_WAIT)).await;
            advance_to(clock.now() + left);
        }
        // It dies before, in the middle of or after its last firing.
        for _ in 0..last_moments {
            sqlx::query("SELECT 1").execute(&mut *db.read().await.unwrap()).await.unwrap();
        }
        life.abort();
        assert!(life.await.unwrap_err().is_cancelled());
        if is_last {
            break;
        }
        // It is always back in time for a change of the clocks.
        let change = changes.iter().copied().find(|change| *change > clock.now()).unwrap_or(end);
        advance_to(change.min(clock.now() + QUARTER * 4 * hours_down));
    }

    let (mut conn, mut fired) = (db.read().await.unwrap(), 0);
    for (id, rule) in (1..).map(ScheduleId).zip(&rules) {
        let mut expected = rule.due_quarters(&walls).into_iter().map(at);
        for firing in firings::history(&mut conn, id, firings::KEPT).await.unwrap().iter().rev() {
            assert_eq!(firing.due_at, expected.nth(firing.missed as usize), "{zone}, {rule:?}");
            assert!(firing.due_at <= Some(firing.fired_at), "early");
            fired += 1;
        }
        assert_eq!(expected.next(), None, "{zone}, {rule:?}: neither fired nor counted");
    }
    let sent: i64 = sqlx::query_scalar("SELECT count(*) FROM messages").fetch_one(&mut *conn).await.unwrap();
    assert_eq!(sent, fired);
}

#[test]
fn over_a_year_with_restarts_every_occurrence_fires_once_or_is_counted_as_missed() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut runner = TestRunner::new(crate::seeded(1));
    let year = (vec(Rule::any(), 5), vec((1..6u32, 0..12u32, prop_oneof![0..30u32, 500..2000u32]), 8));
    for zone in [Tz::Europe__Berlin, Tz::America__Santiago, Tz::Australia__Lord_Howe, Tz::America__New_York] {
        let (rules, lives) = year.new_tree(&mut runner).unwrap().current();
        runtime.block_on(live_a_year(zone, rules, lives));
    }
}

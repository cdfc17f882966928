//! When a schedule is due. Nothing here reads a clock or a database.

use std::{fmt, iter, time::Duration};

use chrono::{DateTime, Days, NaiveDateTime, NaiveTime, SubsecRound, TimeZone};
use chrono_tz::Tz;
use croner::parser::{CronParser, FixedTimeRule, Seconds};
use nightjar_store::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ScheduleError, refused, words};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_SPAN: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
const LONGEST_CRON: usize = 200;
/// Steps of an interval that are tried against its hours: more than a day has minutes, or a year days.
const MOST_STEPS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    /// Once, whatever the zone.
    Instant(Timestamp),
    /// Once, when the zone's clocks first show this.
    Local(NaiveDateTime),
    /// In elapsed time since `from`, so that lateness never adds up.
    Every {
        interval: Duration,
        from: Timestamp,
        hours: Option<Hours>,
    },
    Cron(Box<Cron>),
}

impl Timing {
    /// A date and time, with or without an offset, or a time of day alone for the next such time.
    pub fn at(text: &str, now: Timestamp, zone: Tz) -> Result<Self, ScheduleError> {
        let spelled = text.trim().to_uppercase().replacen(' ', "T", 1).replace(' ', "");
        let with_offset = |format| DateTime::parse_from_str(&spelled, format).ok();
        if let Some(time) = with_offset("%FT%T%.f%#z").or_else(|| with_offset("%FT%R%#z")) {
            return Ok(Self::Instant(time.into()));
        }
        let local = |format| NaiveDateTime::parse_from_str(&spelled, format).ok();
        let coming = || {
            let now = now.utc().with_timezone(&zone).naive_local();
            let today = now.date().and_time(time_of_day(text)?);
            today.checked_add_days(Days::new((today <= now).into()))
        };
        let time = local("%FT%T%.f").or_else(|| local("%FT%R")).or_else(coming).ok_or_else(|| {
            refused("`at` is not a date and time that exists. Write it as 2027-03-01T08:30, or 08:30 for the next one")
        })?;
        match zone.from_local_datetime(&time).earliest() {
            Some(_) => Ok(Self::Local(time)),
            None => Err(refused(format!("{time} does not exist in {zone}: the clocks go forward over it"))),
        }
    }

    pub fn after(span: &str, now: Timestamp) -> Result<Self, ScheduleError> {
        Ok(Self::Instant(now + duration(span)?))
    }

    pub fn every(interval: &str, from: Timestamp) -> Result<Self, ScheduleError> {
        match duration(interval)? {
            interval if interval < SHORTEST_INTERVAL => Err(refused("an interval must be at least a minute")),
            interval => Ok(Self::Every { interval, from, hours: None }),
        }
    }

    pub fn cron(text: &str) -> Result<Self, ScheduleError> {
        Ok(Self::Cron(Box::new(text.to_owned().try_into()?)))
    }

    /// Keeps an interval to active hours, such as `08:00-22:00`.
    pub fn within(self, hours: &str) -> Result<Self, ScheduleError> {
        let Self::Every { interval, from, .. } = self else { return Err(refused("`hours` goes only with `every`")) };
        let times = hours.split_once(['-', '–']).and_then(|(start, end)| time_of_day(start).zip(time_of_day(end)));
        let (start, end) = times.ok_or_else(|| refused("`hours` reads like 08:00-22:00"))?;
        Ok(Self::Every { interval, from, hours: (start != end).then_some(Hours { start, end }) })
    }

    #[must_use]
    pub fn with_hours_of(self, other: Option<&Self>) -> Self {
        match (self, other) {
            (Self::Every { interval, from, .. }, Some(&Self::Every { hours, .. })) => {
                Self::Every { interval, from, hours }
            }
            (timing, _) => timing,
        }
    }

    pub fn recurs(&self) -> bool {
        matches!(self, Self::Every { .. } | Self::Cron(_))
    }

    /// The first due time that is later than `time`.
    pub fn next(&self, time: Timestamp, zone: Tz) -> Option<Timestamp> {
        let next = match self {
            Self::Instant(instant) => *instant,
            Self::Local(local) => zone.from_local_datetime(local).earliest()?.into(),
            Self::Every { interval, from, hours } => {
                let passed = u32::try_from(time.since(*from).as_millis() / interval.as_millis()).ok()?;
                let mut steps = (passed + 1..).take(MOST_STEPS).map(|step| *from + *interval * step);
                steps.find(|step| hours.is_none_or(|hours| hours.hold(step.utc().with_timezone(&zone).time())))?
            }
            Self::Cron(cron) => {
                cron.parsed.find_next_occurrence(&time.utc().trunc_subsecs(0).with_timezone(&zone), false).ok()?.into()
            }
        };
        (next > time).then_some(next)
    }

    /// The due time `first`, and those that follow it.
    pub fn onwards(&self, first: Timestamp, zone: Tz) -> impl Iterator<Item = Timestamp> {
        iter::successors(Some(first), move |due| self.next(*due, zone).filter(|_| self.recurs()))
    }

    pub fn describe(&self, zone: Tz) -> String {
        match self {
            Self::Instant(instant) => format!("once, on {}", words::time(*instant, zone)),
            Self::Local(local) => format!("once, on {}", local.format(words::LOCAL_TIME)),
            Self::Every { interval, hours: None, .. } => format!("every {}", words::span(*interval)),
            Self::Every { interval, hours: Some(hours), .. } => format!("every {}, {hours}", words::span(*interval)),
            Self::Cron(cron) => format!("{} ({})", cron.parsed.describe().trim_end_matches('.'), cron.text),
        }
    }
}

fn duration(text: &str) -> Result<Duration, ScheduleError> {
    let span = humantime::parse_duration(&text.trim().to_lowercase()).ok().filter(|span| *span <= LONGEST_SPAN);
    span.ok_or_else(|| refused("a duration reads like 90s, 20m, 2h or 3d, and is at most 100 years"))
}

fn time_of_day(text: &str) -> Option<NaiveTime> {
    let text = text.replace(' ', "").replace("24:00", "00:00");
    ["%R", "%T", "%I:%M%p"].iter().find_map(|format| NaiveTime::parse_from_str(&text, format).ok())
}

/// From `start` until just before `end`, which may be on the next day.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hours {
    start: NaiveTime,
    end: NaiveTime,
}

impl Hours {
    fn hold(self, time: NaiveTime) -> bool {
        let Self { start, end } = self;
        if start < end { (start..end).contains(&time) } else { !(end..start).contains(&time) }
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {} to {}", self.start.format("%R"), self.end.format("%R"))
    }
}

/// Five fields, with crontab's meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cron {
    text: String,
    parsed: croner::Cron,
}

impl TryFrom<String> for Cron {
    type Error = ScheduleError;

    fn try_from(text: String) -> Result<Self, ScheduleError> {
        let wrong = |why: &str| refused(format!("`cron` needs five fields (minute hour day month weekday): {why}"));
        if text.len() > LONGEST_CRON {
            return Err(wrong("it is too long"));
        }
        let fields: Vec<_> = text.split_whitespace().collect();
        // In crontab either day field suffices, unless one begins with a star, as `*/2` does.
        let both_days =
            matches!(fields[..], [_, _, day, _, weekday] if day.starts_with('*') || weekday.starts_with('*'));
        let parser = CronParser::builder().seconds(Seconds::Disallowed).dom_and_dow(both_days).sloppy_ranges(true);
        let parsed = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(&text);
        Ok(Self { parsed: parsed.map_err(|error| wrong(&error.to_string()))?, text: fields.join(" ") })
    }
}

impl From<Cron> for String {
    fn from(cron: Cron) -> Self {
        cron.text
    }
}

//! Looking before waking, so that watching something is free until it matters.

use std::{collections::HashSet, fmt, str::FromStr, sync::Arc};

use async_trait::async_trait;
use nightjar_store::{Db, Result, Topic, Tx, inbox::Data, secret::redact, tasks::Queue, text::shorten};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::{
    Firing, FiringState, Schedule, ScheduleError, fire,
    firings::{self, FiringId},
    refused, schedules,
};

pub(crate) const QUEUED: Topic = Topic("checks");

const AT_ONCE: u32 = 4;
const LONGEST_CHECK: usize = 2000;
/// Of each thing that the Bot is shown, in characters.
const LONGEST_SHOWN: usize = 3000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Url(Url),
    Command(String),
}

/// Supplied by the root. It bounds a check's time and the size of its result.
#[async_trait]
pub trait Checker: Send + Sync {
    /// The result, or why there is none.
    async fn check(&self, check: &Check) -> Result<String, String>;
}

impl FromStr for Check {
    type Err = ScheduleError;

    fn from_str(text: &str) -> Result<Self, ScheduleError> {
        let text = text.trim();
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        match scheme.as_deref() {
            _ if text.len() > LONGEST_CHECK => Err(refused(format!("a check has at most {LONGEST_CHECK} bytes"))),
            Some("http" | "https") => {
                text.parse().map(Self::Url).map_err(|error| refused(format!("the check's URL is wrong: {error}")))
            }
            _ => Ok(Self::Command(text.into())),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => url.fmt(f),
            Self::Command(command) => command.fmt(f),
        }
    }
}

pub(crate) struct Checks {
    pub db: Db,
    pub checker: Arc<dyn Checker>,
}

impl Queue for Checks {
    type Key = FiringId;

    const TOPIC: Topic = QUEUED;

    async fn due(&self) -> Result<Vec<FiringId>> {
        let sql = "SELECT id FROM firings WHERE state IN ('queued', 'checking') ORDER BY id LIMIT ?";
        Ok(sqlx::query_scalar(sql).bind(AT_ONCE).fetch_all(&mut *self.db.read().await?).await?)
    }

    async fn work(&self, id: &FiringId, stop: &CancellationToken) -> Result<()> {
        let mut tx = self.db.write().await?;
        let Some((schedule, firing)) = unchecked(&mut tx, *id).await? else { return Ok(()) };
        let Some(check) = schedule.spec.check else { return Ok(()) };
        let was_started = firing.state == FiringState::Checking;
        firings::save(&mut tx, &Firing { state: FiringState::Checking, ..firing }).await?;
        tx.commit().await?;

        let result = match check {
            // A command may have had an effect. A fetch can simply be repeated.
            Check::Command(_) if was_started => Some(Err("it was interrupted, and was not run again".into())),
            check => stop.run_until_cancelled(self.checker.check(&check)).await,
        };
        let mut tx = self.db.write().await?;
        if let Some((result, (schedule, firing))) = result.zip(unchecked(&mut tx, *id).await?) {
            conclude(&mut tx, &schedule, firing, result).await?;
        }
        tx.commit().await
    }
}

/// `None` once the firing has been withdrawn.
async fn unchecked(tx: &mut Tx, id: FiringId) -> Result<Option<(Schedule, Firing)>> {
    match firings::get(tx, id).await? {
        Some(firing @ Firing { state: FiringState::Queued | FiringState::Checking, .. }) => {
            Ok(schedules::find(tx, firing.schedule_id).await?.map(|schedule| (schedule, firing)))
        }
        _ => Ok(None),
    }
}

async fn conclude(tx: &mut Tx, schedule: &Schedule, firing: Firing, result: Result<String, String>) -> Result<()> {
    let data = |label: &str, text: &str| Data { label: label.into(), text: shorten(text, LONGEST_SHOWN) };
    match (result.map(|found| redact(&found).into_owned()), &schedule.seen) {
        (Err(why), _) => {
            let trouble = Some(format!("its check failed: {}", shorten(&redact(&why), 200)));
            fire::act(tx, schedule, Firing { trouble, ..firing }, vec![data("why the check failed", &why)]).await
        }
        (Ok(found), Some(seen)) if found != *seen => {
            let mut shown =
                vec![data("the check's result", &found), data("lines that are gone", &only_in(seen, &found))];
            shown.push(data("lines that are new", &only_in(&found, seen)));
            shown.retain(|data| !data.text.is_empty());
            fire::act(tx, schedule, Firing { found: Some(found), ..firing }, shown).await
        }
        (Ok(found), _) => {
            fire::close(tx, schedule, Firing { state: FiringState::Unchanged, found: Some(found), ..firing }).await
        }
    }
}

fn only_in(text: &str, other: &str) -> String {
    let shared: HashSet<_> = other.lines().collect();
    text.lines().filter(|line| !shared.contains(line)).collect::<Vec<_>>().join("\n")
}

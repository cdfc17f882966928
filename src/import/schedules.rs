//! Jobs become schedules, paused, because the other program may still be running them.

use anyhow::Result;
use chrono_tz::Tz;
use nightjar_channels::Account;
use nightjar_scheduler::{ScheduleError, Spec, Task, Timing, schedules, zone};
use nightjar_store::{ChannelName, Clock, Db, Error, Home, Route, text::shorten};

use super::{
    Plan,
    found::{Job, When},
};
use crate::{MIGRATIONS, config::edit};

impl Plan {
    /// Call once the settings are planned, which give the zone and the owner.
    pub(super) async fn schedules(&mut self, home: &Home, jobs: Vec<Job>) -> Result<()> {
        let config = edit::preview(home, |draft| self.write_settings(draft))?;
        let (mut known, mut routes) = (Vec::new(), Vec::from_iter(config.channels.configured_route()));
        routes.push(Route::app());
        if home.database().exists() && !jobs.is_empty() {
            let mut conn = Db::join(home, &MIGRATIONS).await?.read().await?;
            // Also those that have been cancelled since an earlier import, which must not come back.
            known = schedules::every_spec(&mut conn).await?;
            routes.extend(nightjar_channels::known_routes(&mut conn).await?);
        }
        for job in jobs {
            let what = format!("the schedule {}", job.name);
            let is_named = |name: ChannelName| {
                job.channel.as_ref().is_some_and(|wanted| wanted.eq_ignore_ascii_case(&name.to_string()))
            };
            let channels: Vec<_> =
                config.channels.accounts().iter().map(Account::channel).chain([ChannelName::App]).collect();
            let channel =
                channels.iter().copied().find(|name| is_named(*name)).or(config.default_channel).unwrap_or(channels[0]);
            let Some(route) = routes.iter().find(|route| route.channel == channel).cloned() else {
                self.leaves.push(format!("{what}: import again once the Host has met you on {channel}"));
                continue;
            };
            let is_other_chat = |chat: &String| channel == ChannelName::Telegram && !chat.ends_with(&route.chat);
            let is_elsewhere =
                job.channel.is_some() && !is_named(channel) || job.chat.as_ref().is_some_and(is_other_chat);
            match spec(job, route, config.zone()) {
                Ok(spec) if known.iter().any(|old: &Spec| (&old.name, &old.task) == (&spec.name, &spec.task)) => {
                    self.keeps.push(what)
                }
                Ok(spec) => {
                    let (when, channel) = (spec.timing.describe(spec.zone_or(config.zone())), spec.route.channel);
                    let moved = if is_elsewhere { ", which is not where it reported before" } else { "" };
                    self.adds.push(format!("{what}, paused: {when}, to you on {channel}{moved}"));
                    self.schedules.push(spec);
                }
                Err(why) => self.leaves.push(format!("{what}: {why}")),
            }
        }
        Ok(())
    }
}

fn spec(job: Job, route: Route, owners: Tz) -> Result<Spec, ScheduleError> {
    let (now, zone) = (Clock::System.now(), job.zone.as_deref().map(zone::parse).transpose()?);
    let timing = match job.when {
        When::At(time) => Timing::at(&time, now, zone.unwrap_or(owners))?,
        When::Cron(expression) => Timing::cron(&expression)?,
        When::Every { seconds, from } => Timing::every(&format!("{seconds}s"), from)?,
    };
    let name = shorten(&job.name.replace(char::is_control, " "), 99);
    let spec = Spec { name, timing, zone, task: Task::Prompt(job.prompt), check: None, route };
    spec.validate()?;
    spec.first_due(now, owners).map(|_| spec)
}

pub(super) async fn add(home: &Home, specs: &[Spec]) -> Result<()> {
    if specs.is_empty() {
        return Ok(());
    }
    // A running Host need not hear of them: it has nothing to do for a paused schedule.
    let (db, _lock) = match home.lock() {
        Ok(lock) => (Db::open(home, &MIGRATIONS, Clock::System).await?, Some(lock)),
        Err(Error::HomeInUse(_)) => (Db::join(home, &MIGRATIONS).await?, None),
        Err(error) => return Err(error.into()),
    };
    // Schedules without a zone of their own follow the stored one, which no Host may have set yet.
    zone::configure(&db, crate::config::Config::load(home)?.zone()).await?;
    let mut tx = db.write().await?;
    for spec in specs {
        schedules::create_paused(&mut tx, spec).await?;
    }
    tx.commit().await?;
    db.close().await;
    Ok(())
}

//! A schedule as a call would leave it, and what the owner must approve first.

use chrono_tz::Tz;
use nightjar_agent::gate::{
    Kind, Permission, Proposal,
    grants::{self, Holder},
};
use nightjar_scheduler::{Check, Schedule, ScheduleError, Spec, Task, Timing, schedules, zone};
use nightjar_store::{Conn, Timestamp, Tx, text::shorten};
use nightjar_tools::web::site;
use serde_json::Value;
use url::Url;

use super::tool::{Action, Arguments, Request, receipt};

const MOST_SCHEDULES: u32 = 20_000;
const MOST_ALLOWED: usize = 30;

pub(super) struct Draft {
    old: Option<Schedule>,
    spec: Spec,
    owners_zone: Tz,
    /// Its grants so far.
    held: Vec<Permission>,
    /// Its grants from now on.
    allow: Vec<Permission>,
}

pub(super) fn refused(why: impl Into<String>) -> ScheduleError {
    ScheduleError::Refused(why.into())
}

impl Draft {
    pub async fn new(conn: &mut Conn, request: &Request, now: Timestamp) -> Result<Self, ScheduleError> {
        let (arguments, owners_zone) = (&request.arguments, zone::get(conn).await?);
        let (old, held) = match arguments.action {
            Action::Create => (None, Vec::new()),
            _ => {
                let old = schedules::uncancelled(conn, arguments.id()?).await?;
                let held = grants::held_by(conn, Holder::Schedule(old.id.0)).await?;
                (Some(old), held)
            }
        };
        let before = old.as_ref().map(|old| &old.spec);
        if let (Action::Resume | Action::Run, Some(spec)) = (arguments.action, before.cloned()) {
            return Ok(Self { old, spec, owners_zone, allow: held.clone(), held });
        }
        let spec = spec(request, before, now, owners_zone)?;
        let allow = match &arguments.allow {
            Some(_) if matches!(spec.task, Task::Text(_)) => return Err(refused("`allow` goes only with `prompt`")),
            Some(names) if names.len() > MOST_ALLOWED => {
                return Err(refused(format!("`allow` has at most {MOST_ALLOWED} entries")));
            }
            Some(names) => names.iter().map(|name| permission(name)).collect::<Result<_, _>>()?,
            None if before.is_some_and(|before| before.task == spec.task) => held.clone(),
            None => Vec::new(),
        };
        Ok(Self { old, spec, owners_zone, held, allow })
    }

    /// Grants were given for one prompt, and count for no other.
    fn keeps(&self, permission: &Permission) -> bool {
        self.held.contains(permission) && self.old.as_ref().is_some_and(|old| old.spec.task == self.spec.task)
    }

    /// The one card. It holds nothing that depends on the time, since it must be the same when it is approved.
    pub fn proposal(&self, request: &Request) -> Option<Proposal> {
        let Self { old, spec, allow, .. } = self;
        let mut permissions: Vec<_> = allow.iter().filter(|wanted| !self.keeps(wanted)).cloned().collect();
        let is_new = |check: &&Check| old.as_ref().is_none_or(|old| old.spec.check.as_ref() != Some(*check));
        permissions.extend(spec.check.as_ref().filter(is_new).map(super::needed_by));
        // Without the owner, nothing is set going for good, and nothing that they approved is given another turn.
        let reuses_approval = old.is_some() && (spec.check.is_some() || !allow.is_empty());
        if !request.attended && (spec.timing.recurs() || reuses_approval) {
            permissions.push(Permission::new(Kind::Schedule, "unattended"));
        }
        if permissions.is_empty() && !request.approved {
            return None;
        }

        let action = match (old, request.arguments.action) {
            (None, _) => "create a schedule".into(),
            (Some(old), Action::Resume) => format!("resume schedule {}", old.id),
            (Some(old), Action::Run) => format!("run schedule {} now", old.id),
            (Some(old), _) => format!("change schedule {} to this", old.id),
        };
        let zone = spec.zone_or(self.owners_zone);
        let when = match &request.arguments.after {
            Some(span) if !matches!(request.arguments.action, Action::Resume | Action::Run) => {
                format!("once, in {span}")
            }
            _ => format!("{}, {zone}", spec.timing.describe(zone)),
        };
        let mut proposal = Proposal::new(action).showing("name", &spec.name).showing("when", when);
        proposal = proposal.showing("on", spec.route.channel.to_string());
        proposal = match &spec.check {
            Some(Check::Url(url)) => proposal.showing("fetches now and each time", url.as_str()),
            Some(Check::Command(command)) => proposal.showing("runs now and each time", command),
            None => proposal,
        };
        if !allow.is_empty() {
            let names: Vec<_> = allow.iter().map(Permission::as_str).collect();
            proposal = proposal.showing("may use without asking", names.join(", "));
        }
        let kind = if matches!(spec.task, Task::Text(_)) { "text" } else { "prompt" };
        Some(Proposal { permissions, ..proposal.showing(kind, spec.task.words()) })
    }

    pub async fn save(self, tx: &mut Tx, request: &Request) -> Result<Value, ScheduleError> {
        let id = match (&self.old, schedules::twin(tx, &self.spec).await?) {
            (Some(old), _) => schedules::update(tx, old.id, &self.spec).await.map(|()| old.id)?,
            (None, Some(twin)) => twin,
            (None, None) if schedules::count(tx).await? >= MOST_SCHEDULES => {
                return Err(refused(format!("there are {MOST_SCHEDULES} schedules already. Cancel some")));
            }
            (None, None) => schedules::create(tx, &self.spec).await?,
        };
        let (holder, mut receipt) = (Holder::Schedule(id.0), receipt(tx, id).await?);
        // What needed no card is covered by a rule or a wider grant, and must go when that does.
        let granted: Vec<_> = self.allow.iter().filter(|wanted| request.approved || self.keeps(wanted)).collect();
        let lost: Vec<_> = self.held.iter().filter(|held| !granted.contains(held)).collect();
        if !lost.is_empty() {
            grants::revoke_all(tx, holder).await?;
            receipt["lost_grants"] = lost.iter().map(|permission| permission.as_str()).collect();
        }
        for permission in granted {
            grants::add(tx, holder, permission).await?;
        }
        Ok(receipt)
    }
}

/// The arguments, laid over what the schedule had before.
fn spec(request: &Request, old: Option<&Spec>, now: Timestamp, owners_zone: Tz) -> Result<Spec, ScheduleError> {
    let arguments = &request.arguments;
    let task = match (arguments.prompt.clone(), arguments.text.clone(), old) {
        (Some(prompt), None, _) => Task::Prompt(prompt),
        (None, Some(text), _) => Task::Text(text),
        (None, None, Some(old)) => old.task.clone(),
        _ => return Err(refused("give either `prompt` or `text`")),
    };
    let is_none = |text: &str| text.trim().eq_ignore_ascii_case("none");
    let zone = match arguments.timezone.as_deref() {
        Some(name) if is_none(name) => None,
        Some(name) => Some(zone::parse(name)?),
        None => old.and_then(|old| old.zone),
    };
    let check = match arguments.check.as_deref() {
        Some(check) if is_none(check) => None,
        Some(check) => Some(check.parse()?),
        None => old.and_then(|old| old.check.clone()),
    };
    let opening = || shorten(&task.words().split_whitespace().collect::<Vec<_>>().join(" "), 40);
    let spec = Spec {
        name: arguments.name.clone().or_else(|| old.map(|old| old.name.clone())).unwrap_or_else(opening),
        timing: timing(arguments, old.map(|old| &old.timing), now, zone.unwrap_or(owners_zone))?,
        route: old.filter(|_| !request.reroutes).map_or(&request.route, |old| &old.route).clone(),
        zone,
        task,
        check,
    };
    spec.validate()?;
    if old.is_none_or(|old| old.timing != spec.timing) {
        spec.first_due(now, owners_zone)?;
    }
    Ok(spec)
}

fn timing(arguments: &Arguments, old: Option<&Timing>, now: Timestamp, zone: Tz) -> Result<Timing, ScheduleError> {
    let timing = match (&arguments.at, &arguments.after, &arguments.every, &arguments.cron, old) {
        (Some(time), None, None, None, _) => Timing::at(time, now, zone)?,
        (None, Some(span), None, None, _) => Timing::after(span, now)?,
        (None, None, Some(interval), None, _) => Timing::every(interval, now)?.with_hours_of(old),
        (None, None, None, Some(cron), _) => Timing::cron(cron)?,
        (None, None, None, None, Some(old)) => old.clone(),
        _ => return Err(refused("give exactly one of `at`, `in`, `every` and `cron`")),
    };
    match &arguments.hours {
        Some(hours) => timing.within(hours),
        None => Ok(timing),
    }
}

/// A site by its name or any of its URLs, or a tool by its name. `site:` and `tool:` settle a doubt.
fn permission(name: &str) -> Result<Permission, ScheduleError> {
    let name = name.trim();
    if name.trim_start_matches("tool:") == "WebFetch" {
        return Err(refused("in `allow`, name each site that WebFetch will need, such as example.com"));
    }
    let looks_like_site = name.contains('/') || name.contains('.') && !name.contains("__");
    let permission = match (name.strip_prefix("site:"), name.strip_prefix("tool:")) {
        (None, tool) if tool.is_some() || !looks_like_site => {
            let tool = tool.unwrap_or(name);
            let is_name = !tool.is_empty() && tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
            is_name.then(|| Permission::tool(tool))
        }
        (host, _) => {
            let host = host.unwrap_or(name);
            let url = Url::parse(&format!("https://{}", host.split_once("://").map_or(host, |(_, rest)| rest)));
            url.ok().filter(|_| !host.contains('*')).as_ref().map(site)
        }
    };
    permission.ok_or_else(|| refused("each entry of `allow` is one site (example.com) or one tool's name, without `*`"))
}

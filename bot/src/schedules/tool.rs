//! Schedules in conversation.

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput};
use nightjar_model::ToolSpec;
use nightjar_outbox::Channels;
use nightjar_scheduler::{Schedule, ScheduleError, ScheduleId, schedules, words, zone};
use nightjar_store::{Conn, Db, Route, Tx, text::shorten};
use serde::Deserialize;
use serde_json::{Value, json};

use super::draft::{Draft, refused};
use crate::send_user::destination;

const MOST_LISTED: u32 = 50;
const MOST_FIRINGS: u32 = 20;
const LONGEST_LISTED_TASK: usize = 300;

pub(crate) struct ScheduledTask {
    pub db: Db,
    pub channels: Channels,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Create,
    List,
    Update,
    Pause,
    Resume,
    Cancel,
    Run,
    History,
    SetTimezone,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    pub action: Action,
    id: Option<Value>,
    pub name: Option<String>,
    pub at: Option<String>,
    #[serde(rename = "in")]
    pub after: Option<String>,
    pub every: Option<String>,
    pub cron: Option<String>,
    pub hours: Option<String>,
    pub timezone: Option<String>,
    pub prompt: Option<String>,
    pub text: Option<String>,
    pub check: Option<String>,
    pub allow: Option<Vec<String>>,
    to: Option<String>,
}

/// A call, with what had to be settled outside the database.
pub(super) struct Request {
    pub arguments: Arguments,
    /// Where it was asked for, or where `to` leads.
    pub route: Route,
    pub reroutes: bool,
    pub attended: bool,
    pub approved: bool,
}

impl Arguments {
    /// Models write an id as a number or as a string.
    pub fn id(&self) -> Result<ScheduleId, ScheduleError> {
        let id = self.id.as_ref().and_then(|id| id.as_i64().or_else(|| id.as_str()?.trim().parse().ok()));
        id.map(ScheduleId).ok_or_else(|| refused("this action needs the `id` of a schedule, which `list` shows"))
    }
}

#[async_trait]
impl Tool for ScheduledTask {
    fn spec(&self) -> ToolSpec {
        let string = |description: &str| json!({ "type": "string", "description": description });
        ToolSpec {
            name: "ScheduledTask".into(),
            description: "Reminders, briefings and watches. To create, give one of at, in, every, cron, and prompt or \
                          text; check the times returned. Use set_timezone when the owner travels."
                .into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "action": {
                        "type": "string",
                        "enum": ["create", "list", "update", "pause", "resume", "cancel", "run", "history", "set_timezone"],
                    },
                    "id": { "type": "integer" },
                    "name": { "type": "string" },
                    "at": string("Local, 2027-03-01T08:30"),
                    "in": string("20m"),
                    "every": string("2h"),
                    "cron": string("Five fields, for times of day"),
                    "hours": string("Limits every: 08:00-22:00"),
                    "timezone": string("IANA. Omit to follow the owner's"),
                    "prompt": string("Wakes you to do this. Make it complete"),
                    "text": string("Sent as it is. Best for reminders"),
                    "check": string("URL or shell command: fire only if its result changes"),
                    "allow": { "type": "array", "items": string("A site or gated tool that the prompt needs") },
                    "to": string("Another channel, only if asked"),
                },
                "required": ["action"],
            }),
        }
    }

    async fn plan(&self, mut call: Call) -> Result<Plan, ToolError> {
        // Some models fill every argument, and leave those that they do not mean blank.
        if let Some(arguments) = call.arguments.as_object_mut() {
            arguments
                .retain(|_, value| value.as_str().is_none_or(|text| !text.trim().is_empty()) && *value != json!([]));
        }
        let arguments: Arguments = call.parse()?;
        let request = Request {
            route: destination(&self.channels, arguments.to.as_deref(), &call.asked_on)?,
            reroutes: arguments.to.is_some(),
            attended: call.run.attended(),
            approved: call.approved.is_some(),
            arguments,
        };
        let proposal = match request.arguments.action {
            Action::Create | Action::Update | Action::Resume | Action::Run => {
                let draft = Draft::new(&mut *self.db.read().await?, &request, self.db.clock().now()).await;
                draft.map_err(for_model)?.proposal(&request)
            }
            _ => None,
        };
        let plan = Plan::write(move |tx| {
            Box::pin(async move { Ok(ToolOutput::text(apply(tx, &request).await.map_err(for_model)?.to_string())) })
        });
        Ok(plan.proposing(proposal))
    }
}

fn for_model(error: ScheduleError) -> ToolError {
    match error {
        ScheduleError::Store(error) => error.into(),
        error => ToolError::Failed(error.to_string()),
    }
}

async fn apply(tx: &mut Tx, request: &Request) -> Result<Value, ScheduleError> {
    let (arguments, now) = (&request.arguments, tx.now());
    match arguments.action {
        Action::List => return list(tx).await,
        Action::History => return history(tx, arguments.id()?).await,
        Action::SetTimezone => return set_timezone(tx, arguments.timezone.as_deref().unwrap_or_default()).await,
        // Drafted again, because an earlier call of the same reply may have changed the schedule or the zone.
        Action::Create | Action::Update => return Draft::new(tx, request, now).await?.save(tx, request).await,
        Action::Pause => schedules::pause(tx, arguments.id()?).await?,
        Action::Resume => schedules::resume(tx, arguments.id()?).await?,
        Action::Cancel => super::cancel(tx, arguments.id()?).await?,
        Action::Run => nightjar_scheduler::run_now(tx, arguments.id()?).await?,
    }
    receipt(tx, arguments.id()?).await
}

/// What lets the model check itself.
pub(super) async fn receipt(conn: &mut Conn, id: ScheduleId) -> Result<Value, ScheduleError> {
    let (schedule, owners) = (schedules::get(conn, id).await?, zone::get(conn).await?);
    let (shown, next) = (schedule.summary(owners), schedule.upcoming(3, owners));
    Ok(json!({ "id": id, "state": shown.state, "when": shown.when, "timezone": shown.timezone, "next": next }))
}

async fn list(conn: &mut Conn) -> Result<Value, ScheduleError> {
    let owners = zone::get(conn).await?;
    let shown = |schedule: &Schedule| {
        let mut shown = json!(schedule.summary(owners));
        shown["next_run_at"] = json!(schedule.upcoming(1, owners).pop());
        for (_, value) in shown.as_object_mut().into_iter().flatten() {
            if let Value::String(text) = value {
                *text = shorten(text, LONGEST_LISTED_TASK);
            }
        }
        shown
    };
    let soonest: Vec<_> = schedules::list(conn, Some(MOST_LISTED)).await?.iter().map(shown).collect();
    Ok(json!({ "timezone": owners, "count": schedules::count(conn).await?, "soonest": soonest }))
}

/// It has the whole prompt, which `list` may cut short.
async fn history(conn: &mut Conn, id: ScheduleId) -> Result<Value, ScheduleError> {
    let schedule = schedules::get(conn, id).await?.summary(zone::get(conn).await?);
    let shown = |fired: &super::Fired| {
        let mut shown = json!(fired);
        shown["fired_at"] = words::time(fired.firing.fired_at, schedule.timezone).into();
        shown["spent"] = fired.spent.cost().into();
        if let Some(fields) = shown.as_object_mut() {
            fields.retain(|name, _| !["id", "schedule_id", "due_at", "runs"].contains(&name.as_str()));
        }
        shown
    };
    let firings: Vec<_> = super::history(conn, id, MOST_FIRINGS).await?.iter().map(shown).collect();
    Ok(json!({ "schedule": schedule, "firings": firings }))
}

async fn set_timezone(tx: &mut Tx, name: &str) -> Result<Value, ScheduleError> {
    let zone = zone::parse(name)?;
    let moved = zone::choose(tx, zone).await?;
    let shown = |zone::Moved { schedule, to }: &zone::Moved| json!({ "id": schedule.id, "name": schedule.spec.name, "next": words::time(*to, zone) });
    let soonest: Vec<_> = moved.iter().take(MOST_LISTED as usize).map(shown).collect();
    Ok(json!({ "timezone": zone, "now": words::time(tx.now(), zone), "count": moved.len(), "moved": soonest }))
}

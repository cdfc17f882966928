//! `schedules`.

use anyhow::Result;
use clap::Subcommand;
use nightjar_bot::schedules::Fired;
use nightjar_scheduler::{ScheduleId, Summary, words};
use nightjar_web::schedules::Change;

use super::{
    client::Client,
    terminal::{Output, local_time, say},
};

#[derive(Subcommand)]
pub(super) enum Schedules {
    /// Show those that are active or paused, soonest first
    List(Output),
    /// Show each time that one fired, newest first
    History {
        id: ScheduleId,
        #[command(flatten)]
        output: Output,
    },
    /// Stop one until it is resumed
    Pause { id: ScheduleId },
    /// Carry on from its next due time
    Resume { id: ScheduleId },
    /// Stop one for good, and take back its grants
    Cancel { id: ScheduleId },
    /// Fire one now, leaving its due times as they are
    Run { id: ScheduleId },
}

impl Schedules {
    pub async fn run(self, client: Client) -> Result<()> {
        let (id, change) = match self {
            Self::List(output) => {
                return output.list(
                    &client.get::<Vec<_>>("schedules").await?,
                    "There are no schedules.",
                    schedule_line,
                );
            }
            Self::History { id, output } => {
                let history: Vec<_> = client.get(&format!("schedules/{id}/history")).await?;
                return output.list(&history, "It has not fired yet.", firing_line);
            }
            Self::Pause { id } => (id, Change::Pause),
            Self::Resume { id } => (id, Change::Resume),
            Self::Cancel { id } => (id, Change::Cancel),
            Self::Run { id } => (id, Change::Run),
        };
        Ok(say(&schedule_line(&client.post(&format!("schedules/{id}"), &change).await?))?)
    }
}

fn schedule_line(schedule: &Summary) -> String {
    let Summary { id, name, state, when, timezone, channel, .. } = schedule;
    let next = schedule.next_run_at.map_or(state.to_string(), |next| format!("next {}", words::time(next, *timezone)));
    format!("{id}  {name}\n    {when}, {timezone}, on {channel}; {next}")
}

fn firing_line(Fired { firing, spent, .. }: &Fired) -> String {
    let mut facts = vec![firing.state.to_string()];
    facts.push(firing.due_at.map_or("out of turn".into(), |_| format!("{} late", words::span(firing.lateness()))));
    facts.push(spent.cost());
    facts.extend((firing.missed > 0).then(|| format!("{} missed before it", firing.missed)));
    facts.extend((firing.skipped > 0).then(|| format!("{} skipped while it ran", firing.skipped)));
    facts.extend(firing.trouble.clone());
    format!("{}  {}", local_time(firing.fired_at), facts.join(", "))
}

//! What makes a Session the Bot: its instructions, its tools and the reply that it owes.

mod approvals;
mod ask_user;
mod files;
mod history_search;
pub mod memory;
mod owed;
pub mod schedules;
mod send_user;
mod sessions;
mod usage;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use nightjar_agent::{
    Bounds, Outage, Outcome, Reminder, Role, Run, Setup, Source, Steering, Tool, Toolbox, spend::Budget,
};
use nightjar_model::{Model, ModelError, Models};
use nightjar_outbox::Channels;
use nightjar_store::{ChannelName, Conn, Db, Result, Route, Tx, inbox, sessions::Session};

pub use files::pdf;
pub use owed::OUTAGE_NOTICE;
use send_user::SendUser;

const BOUNDS: Bounds =
    Bounds { model_calls: 25, repeats: 3, time: Duration::from_secs(30 * 60), budget: Budget::UNLIMITED };

const REMINDER: Reminder = Reminder {
    text: "[host]\nThe owner has not seen that. Send it with SendUser, or call SendUser without text to stay quiet.",
    forced_tool: send_user::NAME,
};

/// An answer that comes sooner than this needs no sign of life first.
const TYPING_DELAY: Duration = Duration::from_millis(250);
/// Telegram, the shortest, shows it for five seconds.
const TYPING_INTERVAL: Duration = Duration::from_secs(4);

/// The purpose of the wait before typing is shown.
pub const TYPING_WAIT: &str = "typing";

/// What the Bot is made from.
pub struct Parts {
    pub db: Db,
    pub models: Models,
    pub memory: memory::Memory,
    pub agent_settings: nightjar_agent::Settings,
    pub channels: Channels,
    pub default_channel: nightjar_store::Live<Option<ChannelName>>,
    pub workers: nightjar_workers::Workers,
    pub speech: nightjar_channels::speech::Speech,
    /// Nightjar itself.
    pub program: std::path::PathBuf,
    /// Found on demand, beside the Bot's own.
    pub more_tools: Vec<Arc<dyn Tool>>,
    /// The web, skills and MCP servers.
    pub reach: Arc<dyn Source>,
}

pub struct Bot {
    parts: Parts,
    setup: Setup,
}

impl Bot {
    pub fn new(parts: Parts) -> Self {
        let Parts { db, channels, workers, speech, .. } = &parts;
        let mut listed: Vec<Arc<dyn Tool>> = vec![
            Arc::new(SendUser { channels: channels.clone(), workers: workers.clone(), speech: speech.clone() }),
            Arc::new(ask_user::AskUser),
            Arc::new(schedules::ScheduledTask { db: db.clone(), channels: channels.clone() }),
            Arc::new(memory::MemoryTool(parts.memory.clone())),
        ];
        listed.extend(sessions::listed(workers));
        let mut on_demand: Vec<Arc<dyn Tool>> = vec![
            Arc::new(approvals::Approvals),
            Arc::new(history_search::HistorySearch(db.clone())),
            Arc::new(usage::Usage { db: db.clone(), settings: parts.agent_settings.clone() }),
            Arc::new(files::ReadAttachment { workers: workers.clone(), program: parts.program.clone() }),
        ];
        on_demand.extend(sessions::on_demand(workers).into_iter().chain(parts.more_tools.clone()));
        let setup = Setup {
            instructions: include_str!("instructions.md").into(),
            tools: Arc::new(Toolbox::new(listed, on_demand).with_source(parts.reach.clone())),
            bounds: BOUNDS,
            steering: Steering::ByRoute,
            reminder: Some(REMINDER),
        };
        Self { parts, setup }
    }
}

#[async_trait]
impl Role for Bot {
    async fn setup(&self, session: &Session) -> Result<Setup> {
        let instructions = format!(
            "{}{}{}",
            self.setup.instructions,
            self.parts.reach.overview(session),
            self.parts.memory.instructions()
        );
        Ok(Setup { instructions: instructions.into(), ..self.setup.clone() })
    }

    fn model(&self, _: &Session) -> Result<Arc<Model>, ModelError> {
        self.parts.models.main()
    }

    async fn default_route(&self, conn: &mut Conn) -> Result<Route> {
        let channels = &self.parts.channels;
        if let Some(route) = self.parts.default_channel.get().and_then(|name| channels.get(name)?.owner_route()) {
            return Ok(route);
        }
        Ok(inbox::last_owner_route(conn).await?.unwrap_or_else(|| channels.route_other_than(ChannelName::App)))
    }

    async fn carry_over(&self, conn: &mut Conn, _: &Session) -> Result<Vec<String>> {
        let workers = nightjar_workers::views::open_workers(conn).await?;
        Ok(schedules::carry_over(conn).await?.into_iter().chain(workers).collect())
    }

    async fn show_working(&self, run: &Run) {
        let Some(channel) = self.parts.channels.get(run.route.channel).filter(|_| run.attended()) else { return };
        self.parts.db.clock().sleep(TYPING_WAIT, TYPING_DELAY).await;
        loop {
            channel.show_typing(&run.route).await;
            self.parts.db.clock().sleep(TYPING_WAIT, TYPING_INTERVAL).await;
        }
    }

    async fn model_down(&self, tx: &mut Tx, run: &Run, outage: &Outage) -> Result<()> {
        owed::explain_delay(tx, run, outage).await
    }

    async fn run_ended(&self, tx: &mut Tx, run: &Run, outcome: &Outcome) -> Result<()> {
        schedules::run_ended(tx, run, outcome).await?;
        owed::explain_ending(tx, run, outcome).await
    }
}

//! The parts of a Host that take settings, at its start and again at each reload.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use nightjar_agent::{gate, spend};
use nightjar_bot::{Bot, memory::Memory};
use nightjar_channels::{Platforms, speech::Speech};
use nightjar_model::Models;
use nightjar_outbox::Channels;
use nightjar_scheduler::Scheduler;
use nightjar_store::{ChannelName, Db, Home, Live};
use nightjar_tools::Reach;
use nightjar_web::{App, Door, hooks::Hooks};
use nightjar_workers::Workers;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{config::Config, housekeeping, reload::Reloader, web_setup::WebSetup};

#[derive(Clone)]
pub(crate) struct Parts {
    pub home: Home,
    pub db: Db,
    pub channels: Channels,
    pub models: Models,
    pub memory: Memory,
    pub platforms: Platforms,
    pub speech: Speech,
    pub hooks: Hooks,
    pub reach: Arc<Reach>,
    pub workers: Workers,
    pub limits: Live<spend::Limits>,
    pub approvals: Live<gate::Settings>,
    pub storage: Live<housekeeping::Settings>,
    pub default_channel: Live<Option<ChannelName>>,
}

impl Parts {
    /// No channel is connected yet: that waits until a restored database has been settled.
    pub async fn new(
        home: &Home,
        db: &Db,
        config: &Config,
        reach: Arc<Reach>,
        more_tools: Vec<Arc<dyn nightjar_agent::Tool>>,
        tasks: &TaskTracker,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let (models, channels) = (Models::default(), Channels::default());
        models.configure(config.model.as_ref(), &config.models)?;
        let workers = Workers {
            db: db.clone(),
            home: home.clone(),
            models: models.clone(),
            settings: Live::new(config.workers.clone()),
            projects: Live::new(config.projects.clone()),
            more_tools,
            reach: reach.clone(),
            running: Default::default(),
        };
        let parts = Self {
            home: home.clone(),
            db: db.clone(),
            models,
            memory: Memory::new(db.clone(), home),
            platforms: Platforms::new(db, &channels, tasks, stop),
            channels,
            speech: Speech::default(),
            hooks: Hooks::default(),
            reach,
            workers,
            limits: Live::default(),
            approvals: Live::default(),
            storage: Live::default(),
            default_channel: Live::default(),
        };
        parts.configure(config).await?;
        Ok(parts)
    }

    pub fn agent_settings(&self, scheduler: &Scheduler) -> nightjar_agent::Settings {
        nightjar_agent::Settings {
            zone: scheduler.zone(),
            approvals: self.approvals.clone(),
            limits: self.limits.clone(),
        }
    }

    pub fn bot(&self, agent_settings: &nightjar_agent::Settings, program: PathBuf) -> Bot {
        let Self { db, channels, models, memory, speech, reach, workers, default_channel, .. } = self.clone();
        let (more_tools, agent_settings) = (workers.more_tools.clone(), agent_settings.clone());
        Bot::new(nightjar_bot::Parts {
            speech,
            program,
            db,
            models,
            memory,
            agent_settings,
            channels,
            default_channel,
            workers,
            more_tools,
            reach,
        })
    }

    pub fn web(
        &self,
        agent_settings: nightjar_agent::Settings,
        door: Door,
        reloader: &Reloader,
        stop: &CancellationToken,
    ) -> App {
        let Self { home, db, channels, models, memory, hooks, reach, workers, .. } = self.clone();
        let setup = Arc::new(WebSetup { home: home.clone(), models, reloader: reloader.clone() });
        let (door, stop) = (Arc::new(door), stop.clone());
        App { db, channels, hooks, workers, door, memory, agent_settings, home, reach, setup, stop }
    }

    /// Puts everything but `[server]` in force.
    pub async fn reconfigure(&self, old: &Config, new: &Config) -> Result<()> {
        if old.model != new.model || old.models != new.models {
            self.models.configure(new.model.as_ref(), &new.models)?;
        }
        if old.timezone != new.timezone {
            nightjar_scheduler::zone::configure(&self.db, new.zone()).await?;
        }
        self.platforms.configure(&new.channels).await?;
        self.workers.configure(new.workers.clone(), new.projects.clone()).await?;
        self.configure(new).await
    }

    /// What is the same at a start and at a reload.
    async fn configure(&self, config: &Config) -> Result<()> {
        self.speech.configure(config.speech.clone());
        self.hooks.configure(config.hooks.clone());
        self.approvals.set(config.approvals.clone());
        self.storage.set(config.storage.clone());
        self.default_channel.set(config.default_channel);
        self.limits.set(config.limits);
        self.db.announce(nightjar_store::RECONFIGURED);

        let Reach { web, skills, mcp, .. } = &*self.reach;
        web.settings.set(config.web.clone());
        skills.settings.set(config.skills.clone());
        skills
            .projects
            .set(config.projects.iter().map(|(name, project)| (name.clone(), project.path.clone())).collect());
        Ok(mcp.configure(&config.mcp).await?)
    }
}

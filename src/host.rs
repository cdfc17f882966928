//! Puts the crates together. `serve` and the tests start the same Host.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use nightjar_agent::{Agent, Role, Tool};
use nightjar_outbox::Channels;
use nightjar_scheduler::Scheduler;
use nightjar_store::{Clock, Db, Home, HomeLock, Secret};
use nightjar_tools::Reach;
use nightjar_web::{Door, Listeners};
use sqlx::migrate::Migrator;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{ClientAccess, config::Config, parts::Parts, reload::Reloader};

pub static MIGRATIONS: Migrator = sqlx::migrate!();

/// How long sends under way may take. A service manager is promised an exit within five seconds.
const GRACE: Duration = Duration::from_secs(4);

/// What a program that embeds a Host may supply.
#[derive(Clone, Default)]
pub struct Surroundings {
    pub clock: Clock,
    pub more_tools: Vec<Arc<dyn Tool>>,
    /// The `nightjar` program, unless that is the running one.
    pub program: Option<PathBuf>,
}

pub struct Host {
    pub db: Db,
    pub channels: Channels,
    pub access: ClientAccess,
    pub reloader: Reloader,
    pub web: nightjar_web::App,
    pub reach: Arc<Reach>,
    home: Home,
    tasks: TaskTracker,
    stop: CancellationToken,
    _lock: HomeLock,
}

pub(crate) fn prepare_tls() {
    // An error only says that it is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum algorithms, but needs no C toolchain beyond a compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Host {
    pub async fn start(home: Home, config: Config, surroundings: Surroundings) -> Result<Self> {
        prepare_tls();
        let lock = home.lock()?;
        let db = Db::open(&home, &MIGRATIONS, surroundings.clock.clone()).await?;
        let listeners = Listeners::bind(&config.server, &home).await?;
        let access = ClientAccess { url: listeners.local_url(), token: Secret::random() };
        access.publish(&home).with_context(|| format!("cannot write {}", home.client_access().display()))?;

        let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
        let url = config.server.public_url.clone().map_or_else(|| access.url.parse(), Ok)?;
        let program = surroundings.program.map_or_else(own_program, Ok)?;
        let reach = Reach::new(&db, &home, url, program.clone());
        let parts = Parts::new(&home, &db, &config, reach, surroundings.more_tools, &tasks, &stop).await?;
        let reloader = Reloader::new(parts.clone(), config.clone());
        let scheduler = Scheduler::open(db.clone(), config.zone()).await?;
        let settings = parts.agent_settings(&scheduler);
        let bot: Arc<dyn Role> = Arc::new(parts.bot(&settings, program));
        let agent = Arc::new(Agent::recover(db.clone(), settings.clone()).await?);
        crate::backup::resume::settle(&db, &agent, &*bot).await?;
        let door = Door::new(&config.server, access.url.clone(), access.token.clone());
        let web = parts.web(settings, door, &reloader, &stop);

        let Parts { channels, platforms, speech, workers, reach, storage, approvals, .. } = parts;
        // Before the outbox, which takes a channel that it cannot find for one that has been removed.
        platforms.configure(&config.channels).await?;
        tasks.spawn(platforms.download(home.clone(), speech));
        tasks.spawn(nightjar_outbox::run(db.clone(), channels.clone(), stop.clone()));
        tasks.spawn(workers.clone().run(agent.clone(), stop.clone()));
        tasks.spawn(reach.mcp.clone().run(stop.clone()));
        tasks.spawn(agent.run(bot.clone(), stop.clone()));
        tasks.spawn(nightjar_store::history::keep_up(db.clone(), stop.clone()));
        tasks.spawn(reloader.clone().follow(bot, stop.clone()));
        tasks.spawn(crate::housekeeping::run(workers, storage, stop.clone()));
        let checks = crate::checks::Checks {
            home: home.clone(),
            clock: db.clock().clone(),
            web: reach.web.clone(),
            rules: approvals,
        };
        tasks.spawn(scheduler.run(Arc::new(checks), stop.clone()));
        tasks.spawn(nightjar_web::serve(listeners, web.clone()));
        Ok(Self { db, channels, access, reloader, web, reach, home, tasks, stop, _lock: lock })
    }

    /// Lets sends under way finish. Everything else is already stored, and carries on at the next start.
    pub async fn stop(self) {
        let _ = std::fs::remove_file(self.home.client_access());
        self.stop.cancel();
        self.tasks.close();
        let drained = async {
            self.tasks.wait().await;
            self.db.close().await;
        };
        if tokio::time::timeout(GRACE, drained).await.is_err() {
            tracing::warn!("stopped without waiting longer for work under way");
        }
    }
}

fn own_program() -> std::io::Result<PathBuf> {
    // This name still works after an upgrade has replaced the file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

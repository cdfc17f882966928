//! Puts the crates together. `serve` and the tests start the same Host.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use nightjar_agent::{Agent, Role, Tool};
use nightjar_bot::Bot;
use nightjar_channels::Platforms;
use nightjar_outbox::Channels;
use nightjar_scheduler::Scheduler;
use nightjar_store::{Clock, Db, Home, HomeLock, Secret};
use nightjar_tools::Reach;
use nightjar_web::{Door, Listeners};
use sqlx::migrate::Migrator;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{ClientAccess, config::Config, parts::Parts, reload::Reloader, web_setup::WebSetup};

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
        let Surroundings { clock, more_tools, program } = surroundings;
        let db = Db::open(&home, &MIGRATIONS, clock.clone()).await?;
        let listeners = Listeners::bind(&config.server, &home).await?;
        let access = ClientAccess { url: listeners.local_url(), token: Secret::random() };
        access.publish(&home).with_context(|| format!("cannot write {}", home.client_access().display()))?;

        let (channels, tasks, stop) = (Channels::default(), TaskTracker::new(), CancellationToken::new());
        let platforms = Platforms::new(&db, &channels, &tasks, &stop);
        let program = program.map_or_else(own_program, Ok)?;
        let own_url = config.server.public_url.clone().map_or_else(|| access.url.parse(), Ok)?;
        let reach = Reach::new(&db, &home, own_url, program.clone());
        let parts = Parts::new(&home, &db, &config, platforms, reach.clone(), more_tools.clone()).await?;
        let reloader = Reloader::new(home.clone(), db.clone(), parts.clone(), config.clone());
        let Parts {
            models,
            memory,
            platforms,
            speech,
            hooks,
            workers,
            limits,
            approvals,
            storage,
            default_channel,
            ..
        } = parts;

        let scheduler = Scheduler::open(db.clone(), config.zone()).await?;
        let settings = nightjar_agent::Settings { zone: scheduler.zone(), approvals, limits };
        let setup = Arc::new(WebSetup { home: home.clone(), models: models.clone(), reloader: reloader.clone() });
        let bot = Bot::new(nightjar_bot::Parts {
            speech: speech.clone(),
            program,
            db: db.clone(),
            models,
            memory: memory.clone(),
            agent_settings: settings.clone(),
            channels: channels.clone(),
            default_channel,
            workers: workers.clone(),
            more_tools,
            reach: reach.clone(),
        });
        let bot: Arc<dyn Role> = Arc::new(bot);
        let agent = Arc::new(Agent::recover(db.clone(), settings.clone()).await?);
        crate::backup::resume::settle(&db, &agent, &*bot).await?;

        // Before the outbox, which takes a channel that it cannot find for one that has been removed.
        platforms.configure(&config.channels).await?;
        tasks.spawn(platforms.download(home.clone(), speech));
        tasks.spawn(nightjar_outbox::run(db.clone(), channels.clone(), stop.clone()));
        tasks.spawn(workers.clone().run(agent.clone(), stop.clone()));
        tasks.spawn(reach.mcp.clone().run(stop.clone()));
        tasks.spawn(agent.run(bot.clone(), stop.clone()));
        tasks.spawn(nightjar_store::history::keep_up(db.clone(), stop.clone()));
        tasks.spawn(reloader.clone().follow(bot, stop.clone()));
        tasks.spawn(crate::housekeeping::run(workers.clone(), storage, stop.clone()));
        let checks = crate::checks::Checks {
            home: home.clone(),
            clock: db.clock().clone(),
            web: reach.web.clone(),
            rules: settings.approvals.clone(),
        };
        tasks.spawn(scheduler.run(Arc::new(checks), stop.clone()));
        let door = Arc::new(Door::new(&config.server, access.url.clone(), access.token.clone()));
        let web = nightjar_web::App {
            db: db.clone(),
            channels: channels.clone(),
            hooks,
            door,
            workers,
            home: home.clone(),
            setup,
            reach: reach.clone(),
            memory,
            agent_settings: settings,
            stop: stop.clone(),
        };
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

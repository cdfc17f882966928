//! A whole Host, with real SQLite and real HTTP, on a clock that the test moves.

use std::{sync::Arc, time::Duration};

use nightjar::{ClientAccess, Host, Surroundings, config::Config};
use nightjar_agent::{Tool, runs};
use nightjar_channels::{ALBUM_WAIT, SETTLE_WAIT};
use nightjar_outbox::deliveries;
use nightjar_store::{ChannelName, Clock, Db, Home, ManualClock, Timestamp};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{
    chat::ChatApp,
    discord::Discord,
    model::{self, Model},
    slack::Slack,
    soon,
    telegram::Telegram,
};

/// Monday, 4 January 2027, 09:00 in Berlin.
const START: Timestamp = Timestamp(1_799_049_600_000);

pub struct Builder {
    config: toml::Table,
    tools: Vec<Arc<dyn Tool>>,
    channels: Vec<ChannelName>,
    paired: bool,
    now: Timestamp,
}

impl Builder {
    /// Lays this TOML over the usual configuration.
    #[must_use]
    pub fn config(mut self, toml: &str) -> Self {
        merge(&mut self.config, toml.parse().unwrap());
        self
    }

    /// Gives the Bot and its workers one more tool, which the model may call by its name.
    #[must_use]
    pub fn tool(mut self, tool: Arc<dyn Tool>) -> Self {
        self.tools.push(tool);
        self
    }

    /// Configures this platform too. Telegram always is.
    #[must_use]
    pub fn channel(mut self, channel: ChannelName) -> Self {
        self.channels.push(channel);
        self
    }

    #[must_use]
    pub fn without_owner(self) -> Self {
        Self { paired: false, ..self }
    }

    #[must_use]
    pub fn at(self, now: Timestamp) -> Self {
        Self { now, ..self }
    }

    /// Starts the stand-ins and writes the configuration, but starts no Host.
    pub fn prepare(self) -> TestHost {
        let clock = ManualClock::starting_at(self.now);
        let (telegram, model) = (Telegram::start(clock.clone()), Model::start());
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().join("home")).unwrap();
        std::fs::create_dir(home.path()).unwrap();
        let (slack, discord) = (Slack::start(clock.clone()), Discord::start(clock.clone()));
        let usual = format!(
            "timezone = 'Europe/Berlin'
             server.listen = '127.0.0.1:0'
             model = {{ base_url = '{}/v1', name = 'test-model', api_key = '{}' }}",
            model.server.url(),
            model::KEY,
        );
        std::fs::write(home.config(), usual).unwrap();
        let program = std::env::var_os("CARGO_BIN_EXE_nightjar").unwrap_or("nightjar".into()).into();
        let host = TestHost {
            program,
            telegram,
            slack,
            discord,
            model,
            clock,
            home,
            tools: self.tools,
            running: None,
            folder,
        };
        self.channels.iter().for_each(|channel| host.configure(&host.app(*channel).config(self.paired)));
        host.configure(&self.config.to_string());
        host
    }

    pub async fn start(self) -> TestHost {
        let mut host = self.prepare();
        host.boot().await;
        host
    }
}

fn merge(base: &mut toml::Table, over: toml::Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(over)) => merge(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

pub struct TestHost {
    pub telegram: Telegram,
    pub slack: Slack,
    pub discord: Discord,
    pub model: Model,
    pub clock: ManualClock,
    pub home: Home,
    /// What the Host takes for the `nightjar` program.
    pub program: std::path::PathBuf,
    tools: Vec<Arc<dyn Tool>>,
    /// The Host has a runtime of its own, so that a crash can end all its tasks at once.
    running: Option<(Host, Runtime)>,
    /// Holds the home, and whatever else the test needs on disk.
    pub folder: tempfile::TempDir,
}

impl TestHost {
    pub fn builder() -> Builder {
        Builder {
            config: toml::Table::new(),
            tools: Vec::new(),
            channels: vec![ChannelName::Telegram],
            paired: true,
            now: START,
        }
    }

    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn app(&self, channel: ChannelName) -> &dyn ChatApp {
        match channel {
            ChannelName::Telegram => &self.telegram,
            ChannelName::Slack => &self.slack,
            ChannelName::Discord => &self.discord,
            ChannelName::App => panic!("the app has no stand-in"),
        }
    }

    /// Lays this TOML over the configuration file.
    pub fn configure(&self, toml: &str) {
        let mut config = std::fs::read_to_string(self.home.config()).unwrap().parse().unwrap();
        merge(&mut config, toml.parse().unwrap());
        std::fs::write(self.home.config(), config.to_string()).unwrap();
    }

    pub async fn boot(&mut self) {
        self.try_boot().await.unwrap();
    }

    pub async fn try_boot(&mut self) -> anyhow::Result<()> {
        let config = Config::load(&self.home)?;
        let surroundings = Surroundings {
            clock: Clock::Manual(self.clock.clone()),
            more_tools: self.tools.clone(),
            program: Some(self.program.clone()),
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        match runtime.spawn(Host::start(self.home.clone(), config, surroundings)).await? {
            Ok(host) => self.running = Some((host, runtime)),
            Err(error) => {
                runtime.shutdown_background();
                return Err(error);
            }
        }
        Ok(())
    }

    /// Ends every task where it stands, as `kill -9` would.
    pub async fn crash(&mut self) {
        let (host, runtime) = self.running.take().expect("the Host is not running");
        tokio::task::spawn_blocking(move || drop(runtime)).await.unwrap();
        drop(host);
    }

    /// Stops as SIGTERM would.
    pub async fn stop(&mut self) {
        let (host, runtime) = self.running.take().expect("the Host is not running");
        runtime.spawn(host.stop()).await.unwrap();
        tokio::task::spawn_blocking(move || drop(runtime)).await.unwrap();
    }

    pub async fn crash_and_boot(&mut self) {
        self.crash().await;
        self.boot().await;
    }

    pub fn running(&self) -> &Host {
        &self.running.as_ref().expect("the Host is not running").0
    }

    pub fn db(&self) -> &Db {
        &self.running().db
    }

    /// Waits until something sleeps for `purpose`, and moves the clock to the end of that sleep.
    pub async fn skip(&self, purpose: &str) -> Duration {
        soon(purpose, self.clock.skip(purpose)).await
    }

    /// Waits until every update is confirmed, every input is answered and every message is sent or given up.
    /// It moves the clock past the waits for the rest of an album and for a lost send to show.
    pub async fn settle(&self) {
        for channel in self.running().channels.all().into_keys().filter(|channel| *channel != ChannelName::App) {
            self.app(channel).all_confirmed().await;
        }
        let (mut ended, mut delivered) = (self.db().watch(runs::ENDED), self.db().watch(deliveries::CHANGED));
        let mut workers = self.db().watch(nightjar_workers::worker::CHANGED);
        let unfinished = "SELECT (SELECT count(*) FROM inputs WHERE run_id IS NULL AND wakes)
             + (SELECT count(*) FROM runs WHERE outcome IS NULL)
             + (SELECT count(*) FROM workers WHERE state IN ('queued', 'working', 'stopping'))
             + (SELECT count(*) FROM deliveries WHERE state IN ('queued', 'sending') OR state = 'delivered' AND redraws > 0)";
        let quiet = async {
            while self.count(unfinished).await > 0 {
                tokio::select! {
                    () = ended.changed() => {}
                    () = workers.changed() => {}
                    () = delivered.changed() => {}
                    _ = self.clock.skip(ALBUM_WAIT) => {}
                    _ = self.clock.skip(SETTLE_WAIT) => {}
                }
            }
        };
        soon("the Host to settle", quiet).await;
    }

    /// The owner writes on Telegram, and everything that follows from it happens.
    pub async fn chat(&self, text: &str) {
        self.telegram.say(text);
        self.settle().await;
    }

    /// The owner writes in the app.
    pub async fn write_in_app(&self, key: &str, text: &str) -> Value {
        self.post("messages", json!({ "key": key, "text": text })).await
    }

    /// SQLite then answers as it does on a full disk: it never sets its limit below the present size.
    pub async fn fill_disk(&self, full: bool) {
        let limit = if full { "PRAGMA max_page_count = 1" } else { "PRAGMA max_page_count = 100000000" };
        sqlx::query(limit).execute(self.db().write().await.unwrap().conn()).await.unwrap();
    }

    /// The number that a query gives.
    pub async fn count(&self, sql: &'static str) -> i64 {
        sqlx::query_scalar(sql).fetch_one(&mut *self.db().read().await.unwrap()).await.unwrap()
    }

    /// A request to `/api/PATH`, with the local clients' token.
    pub fn api(&self, method: Method, path: &str) -> RequestBuilder {
        let access = ClientAccess::read(&self.home).unwrap();
        reqwest::Client::new().request(method, format!("{}/api/{path}", access.url)).bearer_auth(access.token.expose())
    }

    pub async fn get(&self, path: &str) -> Value {
        success(self.api(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        success(self.api(Method::POST, path).json(&body)).await
    }
}

async fn success(request: RequestBuilder) -> Value {
    let response = request.send().await.unwrap();
    let (status, body) = (response.status(), response.text().await.unwrap());
    assert!(status.is_success(), "{status}: {body}");
    serde_json::from_str(&body).unwrap()
}

impl Drop for TestHost {
    fn drop(&mut self) {
        if let Some((_, runtime)) = self.running.take() {
            runtime.shutdown_background();
        }
    }
}

//! The real program on a home of its own, between stand-ins for the three platforms, the model and an MCP server.

pub mod mind;
mod owner;

use std::time::Duration;

use nightjar::ClientAccess;
use nightjar_store::{ChannelName, Clock, Conn, snapshot};
use nightjar_testkit::{TestHost, chat::PLATFORMS, mcp::Mcp, past::TODAY, soon};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection};

use self::mind::Mind;
pub use self::owner::Seen;
use crate::process::Process;

pub const CHANNELS: [ChannelName; 4] =
    [ChannelName::Telegram, ChannelName::Slack, ChannelName::Discord, ChannelName::App];

const UNFINISHED: &str = "(SELECT count(*) FROM inputs WHERE run_id IS NULL AND wakes)
    + (SELECT count(*) FROM runs INDEXED BY runs_open WHERE outcome IS NULL)
    + (SELECT count(*) FROM workers WHERE state IN ('queued', 'working', 'stopping'))
    + (SELECT count(*) FROM deliveries WHERE state IN ('queued', 'sending'))
    + (SELECT count(*) FROM deliveries WHERE state = 'delivered' AND redraws > 0)";

pub struct Stage {
    // First, so that the process has ended before its folder is removed.
    running: Option<Running>,
    pub host: TestHost,
    pub mind: Mind,
    client: reqwest::Client,
    /// The last line that the app has seen.
    cursor: i64,
    _mcp: Mcp,
}

struct Running {
    process: Process,
    access: ClientAccess,
    /// Opened on first use, so never as a part of start-up.
    conn: Option<Conn>,
}

impl Stage {
    pub async fn new() -> Self {
        let builder = TestHost::builder().channel(ChannelName::Slack).channel(ChannelName::Discord);
        let (host, mind, mcp) = (builder.at(Clock::System.now()).prepare(), Mind::start(), Mcp::start());
        mcp.offer("look_up", "Looks something up.", true);
        mcp.offer("send", "Sends a mail.", false);
        mcp.answer_with("look_up", json!({ "content": [{ "type": "text", "text": prose(0, 1500) }] }));
        host.configure(&mcp.config("office"));
        host.configure(&format!("model.base_url = '{}/v1'", mind.server.url()));
        host.configure(include_str!("config.toml"));
        let mut stage = Self { running: None, host, mind, client: reqwest::Client::new(), cursor: 0, _mcp: mcp };
        stage.start().await;
        stage.connected().await;
        stage
    }

    pub async fn start(&mut self) {
        let process = Process::serve(&self.host.home).await;
        self.running = Some(Running { process, access: ClientAccess::read(&self.host.home).unwrap(), conn: None });
    }

    pub async fn stop(&mut self) {
        let Running { process, conn, .. } = self.running.take().unwrap();
        if let Some(conn) = conn {
            conn.close().await.unwrap();
        }
        process.stop().await;
    }

    pub fn process(&self) -> &Process {
        &self.running.as_ref().unwrap().process
    }

    pub async fn connected(&self) {
        let connecting = async {
            loop {
                let status: Value = success(self.request(Method::GET, "/api/status")).await.json().await.unwrap();
                if PLATFORMS.iter().all(|name| status["channels"][name.to_string()]["state"] == "connected") {
                    break;
                }
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        soon("the channels to connect", connecting).await;
    }

    /// Waits until the Host has nothing left to do.
    pub async fn settle(&mut self) {
        let settling = async {
            while self.number(UNFINISHED).await > 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        soon("the Host to settle", settling).await;
    }

    /// Brings the stand-ins' clock up to date, and empties their records. The app skips what it has not read.
    pub async fn reset(&mut self) {
        self.host.clock.advance(Clock::System.now().since(self.host.clock.now()));
        PLATFORMS.iter().for_each(|channel| self.host.app(*channel).forget());
        self.cursor = self.number("SELECT coalesce(max(position), 0) FROM lines").await;
    }

    /// What an SQL expression gives, if anything.
    pub async fn value(&mut self, expression: &str) -> Option<String> {
        let running = self.running.as_mut().unwrap();
        if running.conn.is_none() {
            running.conn = Some(snapshot::inspect(&self.host.home.database()).await.unwrap());
        }
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT CAST(({expression}) AS TEXT)")));
        query.fetch_one(running.conn.as_mut().unwrap()).await.unwrap()
    }

    pub async fn number(&mut self, expression: &str) -> i64 {
        self.value(expression).await.unwrap().parse().unwrap()
    }

    /// With the owner's credentials, or those of the webhook in `config.toml`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let access = &self.running.as_ref().unwrap().access;
        let token = if path.starts_with("/hooks/") { "a-secret-for-loopback-only" } else { access.token.expose() };
        self.client.request(method, format!("{}{path}", access.url)).bearer_auth(token)
    }
}

pub async fn success(request: RequestBuilder) -> Response {
    let response = request.send().await.unwrap();
    let (status, url) = (response.status(), response.url().clone());
    assert!(status.is_success(), "{url}: {status}: {}", response.text().await.unwrap());
    response
}

/// About `bytes` of words, a few of them common and most of them rare, as in a language.
pub fn prose(seed: u64, bytes: usize) -> String {
    const COMMON: [&str; 12] = ["the", "to", "and", "of", "it", "is", "what", "about", "say", "did", "last", "note"];
    let (mut random, mut text) = (StdRng::seed_from_u64(seed), TODAY.to_owned());
    while text.len() < bytes {
        let rank = 20_000_f64.powf(random.random()) as usize;
        text += &COMMON.get(rank - 1).map_or_else(|| format!(" word{rank}"), |word| format!(" {word}"));
    }
    text
}

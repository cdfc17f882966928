//! MCP servers, as a source of tools.

mod browser;
mod client;
mod connection;
mod health;
mod login;
mod results;
mod server;
mod settings;
mod tool;

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::join_all;
use nightjar_agent::{Findable, Offer, ToolError, background};
use nightjar_outbox::cards::{
    CardId,
    connection::{self as cards, SignIn},
};
use nightjar_store::{
    Db, Home, Live, Result, Topic,
    sessions::{Session, SessionKind},
    tasks::{self, Queue},
    text::frame,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

pub use connection::Trouble;
pub use health::{ServerHealth, Standing};
use server::{Link, Server, State};
pub use settings::{Name, Servers, Settings};

use crate::web::Web;

/// A server's tools have been listed.
pub const LISTED: Topic = Topic("mcp lists");

/// The purpose of the wait that enforces a server's `timeout`.
pub const CALL_WAIT: &str = "mcp timeout";
/// The purpose of the wait for a sign of life, after a call that was not answered.
pub const PING_WAIT: &str = "mcp ping";
/// The purpose of a search's wait for a server that has never been listed.
pub const SEARCH_WAIT: &str = "mcp first list";
const SEARCH_PATIENCE: Duration = Duration::from_secs(3);

struct Shared {
    db: Db,
    home: Home,
    web: Web,
    /// Where a browser is sent after signing in.
    return_url: Url,
    tasks: TaskTracker,
    stop: CancellationToken,
}

#[derive(Clone)]
pub struct Mcp {
    shared: Arc<Shared>,
    servers: Live<Vec<Arc<Server>>>,
}

impl Mcp {
    pub(crate) fn new(db: Db, home: Home, web: Web, mut own_url: Url) -> Self {
        own_url.set_path(cards::RETURN_PATH);
        let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
        Self { shared: Arc::new(Shared { db, home, web, return_url: own_url, tasks, stop }), servers: Live::default() }
    }

    /// Starts nothing. A server whose settings are the same keeps running, and one that is gone loses its sign-in.
    pub async fn configure(&self, settings: &Servers) -> Result<()> {
        let earlier = self.servers.get();
        let is_kept = |server: &Server| settings.get(&server.name) == Some(&server.settings);
        let server = |(name, settings): (&Name, &Settings)| {
            let kept = earlier.iter().find(|server| server.name == *name && is_kept(server)).cloned();
            kept.unwrap_or_else(|| Server::new(name.clone(), settings.clone(), self.shared.clone()))
        };
        self.servers.set(settings.iter().map(server).collect());
        earlier.iter().filter(|server| !is_kept(server)).for_each(|server| server.stop.cancel());
        // From the database, since a server may have been removed while the Host was down.
        let known = sqlx::query_scalar("SELECT server FROM mcp_logins UNION SELECT server FROM mcp_lists");
        let known: Vec<String> = known.fetch_all(&mut *self.shared.db.read().await?).await?;
        for gone in known.iter().filter(|name| self.server(name).is_none()) {
            let mut tx = self.shared.db.write().await?;
            for sql in ["DELETE FROM mcp_logins WHERE server = ?", "DELETE FROM mcp_lists WHERE server = ?"] {
                sqlx::query(sql).bind(gone).execute(tx.conn()).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }

    /// Finishes sign-ins until `stop`, and then closes every server.
    pub async fn run(self, stop: CancellationToken) {
        tasks::supervise(self.shared.db.clone(), Arc::new(self.clone()), stop).await;
        self.shared.stop.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }

    fn server(&self, name: &str) -> Option<Arc<Server>> {
        self.servers.get().iter().find(|server| server.name.as_str() == name).cloned()
    }

    /// Each server's name, as a Session of this kind should know it.
    pub(crate) fn names(&self, kind: SessionKind) -> Vec<String> {
        let name = |server: &Arc<Server>| {
            format!("{}{}", server.name, if server.is_open_to(kind) { "" } else { " (for workers only)" })
        };
        self.servers.get().iter().map(name).collect()
    }

    /// The folders into which browsers download.
    pub(crate) fn outputs(&self) -> Vec<PathBuf> {
        let servers = self.servers.get();
        let browsers = servers.iter().filter(|server| server.settings.is_browser());
        browsers.map(|server| browser::output(&self.shared.home, &server.name)).collect()
    }

    pub(crate) async fn offer(&self, session: &Session) -> Offer {
        let (servers, mut offer) = (self.servers.get(), Offer::default());
        let open: Vec<_> = servers.iter().filter(|server| server.is_open_to(session.kind)).collect();
        let states = join_all(open.iter().map(|server| server.listed(SEARCH_WAIT, SEARCH_PATIENCE))).await;
        for (server, State { list, link, .. }) in open.into_iter().zip(states) {
            let name = &server.name;
            let why = match (list, link) {
                (Some(list), _) => {
                    offer.tools.extend(list.tools.iter().cloned());
                    continue;
                }
                (None, Link::Down { trouble: Trouble::Failed(why), .. }) => frame("it did not start", &why),
                (None, Link::Down { trouble, .. }) => trouble.to_string(),
                (None, _) => "it is still starting".into(),
            };
            offer.notes.push(format!("The tools of {name} are missing. If you need them, call {name}__connect: {why}"));
            offer.tools.push(server.stand_in());
        }
        offer
    }

    pub(crate) async fn find(&self, session: &Session, name: &str) -> Result<Option<Arc<Findable>>, ToolError> {
        let Some(server) = name.split_once("__").and_then(|(server, _)| self.server(server)) else { return Ok(None) };
        if !server.is_open_to(session.kind) {
            return Err(ToolError::Failed(format!(
                "refused: {} is for workers only. Give the task to one",
                server.name
            )));
        }
        let patience = if session.kind == SessionKind::Bot { background::PATIENCE } else { server.settings.timeout };
        let list = server.listed(background::PATIENCE_WAIT, patience).await.list;
        let listed = list.as_ref().and_then(|list| list.tools.iter().find(|tool| tool.spec.name == name).cloned());
        Ok(listed.or_else(|| (list.is_none() || name.ends_with("__connect")).then(|| server.stand_in())))
    }

    async fn finish(&self, sign_in: &SignIn) -> Result<(), Trouble> {
        let server = self.server(&sign_in.server).ok_or(Trouble::Failed("it is no longer configured".into()))?;
        // Without it, the Host died during the exchange. Connecting shows whether the tokens were stored.
        if let Some(pending) = &sign_in.pending {
            let mut tx = self.shared.db.write().await?;
            cards::spend(&mut tx, sign_in.card_id).await?;
            tx.commit().await?;
            login::finish(&server, pending, &sign_in.reply).await?;
        }
        server.reconnect().await
    }
}

impl Server {
    fn is_open_to(&self, kind: SessionKind) -> bool {
        kind == SessionKind::Worker || !self.settings.is_for_workers()
    }

    fn stand_in(self: &Arc<Self>) -> Arc<Findable> {
        Findable::new(Arc::new(tool::Connect(self.clone())))
    }
}

impl Queue for Mcp {
    type Key = CardId;

    const TOPIC: Topic = cards::ANSWERED;

    async fn due(&self) -> Result<Vec<CardId>> {
        let answered = cards::answered(&mut *self.shared.db.read().await?).await?;
        Ok(answered.iter().map(|sign_in| sign_in.card_id).collect())
    }

    async fn work(&self, card: &CardId, stop: &CancellationToken) -> Result<()> {
        let answered = cards::answered(&mut *self.shared.db.read().await?).await?;
        let Some(sign_in) = answered.iter().find(|sign_in| sign_in.card_id == *card) else { return Ok(()) };
        let Some(outcome) = stop.run_until_cancelled(self.finish(sign_in)).await else { return Ok(()) };
        let mut tx = self.shared.db.write().await?;
        cards::finish(&mut tx, sign_in, outcome.map_err(|trouble| trouble.to_string())).await?;
        tx.commit().await
    }
}

/// Starts a server apart from any Host, and counts its tools. It has no stored sign-in to offer.
pub async fn check(home: &Home, name: &Name, settings: &Settings) -> Result<usize, Trouble> {
    let count = async {
        let connection = connection::Connection::open(home, name, settings, None).await?;
        let tools = connection.tools().await;
        connection.close().await;
        Ok(tools?.len())
    };
    let counted = tokio::time::timeout(settings.timeout, count).await;
    counted.unwrap_or_else(|_| Err(Trouble::Failed("it did not start within its `timeout`".into())))
}

fn folder(home: &Home, name: &Name) -> PathBuf {
    home.path().join("mcp").join(name.as_str())
}

//! A configured server: started on first use, started again after it dies, and remembered between Hosts.

use std::{sync::Arc, time::Duration};

use nightjar_agent::Findable;
use nightjar_store::{Backoff, Result, Timestamp};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResult, ClientRequest, PingRequest, Tool},
};
use serde_json::Value;
use sqlx::types::Json;
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;

use super::{
    CALL_WAIT, LISTED, Name, PING_WAIT, Settings, Shared, Trouble, browser, connection::Connection, login, tool::Remote,
};

const RETRY: Backoff = Backoff::up_to(Duration::from_secs(60));
/// A server may say that its tools have changed each time that they are listed.
const BETWEEN_LISTS: Duration = Duration::from_secs(1);
const PING_LIMIT: Duration = Duration::from_secs(5);
/// After this, a search starts the server in order to list its tools again.
const LIST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Server {
    pub name: Name,
    pub settings: Settings,
    pub shared: Arc<Shared>,
    pub stop: CancellationToken,
    state: watch::Sender<State>,
    recalled: OnceCell<()>,
}

#[derive(Clone, Default)]
pub(super) struct State {
    pub list: Option<Arc<List>>,
    pub link: Link,
    failures: u32,
}

pub(super) struct List {
    pub tools: Vec<Arc<Findable>>,
    pub read_only: Vec<String>,
    listed_at: Timestamp,
}

#[derive(Clone, Default)]
pub(super) enum Link {
    #[default]
    Idle,
    Starting {
        since: Timestamp,
    },
    /// Cancelling the token closes the connection.
    Up(Peer<RoleClient>, CancellationToken),
    Down {
        trouble: Trouble,
        until: Timestamp,
    },
}

impl Server {
    pub fn new(name: Name, settings: Settings, shared: Arc<Shared>) -> Arc<Self> {
        let stop = shared.stop.child_token();
        Arc::new(Self { name, settings, shared, stop, state: watch::Sender::default(), recalled: OnceCell::new() })
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Starts the server if its tools are not known, and waits for them until `patience` after that start.
    pub async fn listed(self: &Arc<Self>, purpose: &'static str, patience: Duration) -> State {
        if let Err(error) = self.recalled.get_or_try_init(|| self.recall()).await {
            tracing::warn!(server = %self.name, %error, "its stored tools cannot be read");
        }
        let clock = self.shared.db.clock();
        if self.state().list.is_none_or(|list| clock.now().since(list.listed_at) > LIST_LIFETIME) {
            self.start();
        }
        if let State { list: None, link: Link::Starting { since }, .. } = self.state() {
            clock.within(purpose, (since + patience).since(clock.now()), self.started()).await;
        }
        self.state()
    }

    pub async fn connect(self: &Arc<Self>) -> Result<(Peer<RoleClient>, CancellationToken), Trouble> {
        self.start();
        match self.started().await {
            Link::Up(peer, open) => Ok((peer, open)),
            Link::Down { trouble, .. } => Err(trouble),
            Link::Idle | Link::Starting { .. } => Err(Trouble::Failed("it is being restarted".into())),
        }
    }

    /// For new credentials.
    pub async fn reconnect(self: &Arc<Self>) -> Result<(), Trouble> {
        if let Link::Up(_, open) = self.started().await {
            open.cancel();
        }
        self.state.send_modify(|state| {
            if matches!(state.link, Link::Down { .. }) {
                state.link = Link::Idle;
            }
        });
        self.connect().await.map(drop)
    }

    /// A call is never made again: if it was not answered, nobody knows what it did.
    pub async fn call(self: &Arc<Self>, tool: &str, arguments: Value) -> Result<CallToolResult, Trouble> {
        let (peer, open) = self.connect().await?;
        let request = CallToolRequestParams::new(tool.to_owned());
        let request = request.with_arguments(serde_json::from_value(arguments).map_err(Trouble::failed)?);
        let (clock, timeout) = (self.shared.db.clock(), self.settings.timeout);
        let why = match clock.within(CALL_WAIT, timeout, peer.call_tool(request)).await {
            Some(Ok(result)) => return Ok(result),
            Some(Err(ServiceError::McpError(error))) => {
                return Ok(CallToolResult::error(vec![rmcp::model::ContentBlock::text(error.message)]));
            }
            Some(Err(error)) => match (Trouble::from(error), self.state().link) {
                (Trouble::Failed(_), Link::Down { trouble: cause, .. }) => cause.to_string(),
                (Trouble::Failed(why), _) => why,
                (sign_in, _) => return Err(sign_in),
            },
            None => format!("no answer came within {}", humantime::format_duration(timeout)),
        };
        let ping = peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
        if !matches!(clock.within(PING_WAIT, PING_LIMIT, ping).await, Some(Ok(_) | Err(ServiceError::McpError(_)))) {
            open.cancel();
        }
        Err(Trouble::Failed(format!("{why}. The call's outcome is unknown, so check before you repeat it")))
    }

    async fn started(&self) -> Link {
        let mut changes = self.state.subscribe();
        let state = changes.wait_for(|state| !matches!(state.link, Link::Starting { .. })).await;
        state.map(|state| state.link.clone()).unwrap_or_default()
    }

    fn start(self: &Arc<Self>) {
        let now = self.shared.db.clock().now();
        let begins = self.state.send_if_modified(|state| {
            let is_due = match &state.link {
                Link::Idle => true,
                Link::Starting { .. } => false,
                Link::Up(peer, open) => open.is_cancelled() || peer.is_transport_closed(),
                Link::Down { until, .. } => *until <= now,
            };
            if is_due && let Link::Up(_, open) = std::mem::replace(&mut state.link, Link::Starting { since: now }) {
                open.cancel();
            }
            is_due
        });
        if begins {
            self.shared.tasks.spawn(self.clone().serve());
        }
    }

    async fn serve(self: Arc<Self>) {
        let (clock, open) = (self.shared.db.clock(), self.stop.child_token());
        let opening = clock.within(CALL_WAIT, self.settings.timeout, open.run_until_cancelled(self.open()));
        let connection = match opening.await {
            Some(Some(Ok(connection))) => connection,
            Some(Some(Err(trouble))) => return self.fail(trouble),
            Some(None) => return self.fail(Trouble::Failed("it was stopped".into())),
            None => return self.fail(Trouble::Failed("it did not start within its `timeout`".into())),
        };
        let link = Link::Up(connection.service.peer().clone(), open.clone());
        self.state.send_modify(|state| (state.link, state.failures) = (link, 0));
        let follow = async {
            loop {
                connection.client().tools_changed.notified().await;
                if let Some(Err(error)) = clock.within(CALL_WAIT, self.settings.timeout, self.list(&connection)).await {
                    tracing::warn!(server = %self.name, %error, "its changed tools cannot be listed");
                }
                clock.sleep("mcp next list", BETWEEN_LISTS).await;
            }
        };
        tokio::select! {
            () = open.cancelled() => {}
            () = connection.exited() => open.cancel(),
            trouble = connection.client().refused() => self.fail(trouble),
            () = follow => {}
        }
        connection.close().await;
    }

    async fn open(self: &Arc<Self>) -> Result<Connection, Trouble> {
        let connection =
            Connection::open(&self.shared.home, &self.name, &self.settings, login::resume(self).await?).await?;
        self.list(&connection).await?;
        Ok(connection)
    }

    fn fail(&self, trouble: Trouble) {
        tracing::warn!(server = %self.name, %trouble, "an MCP server has failed");
        self.state.send_modify(|state| {
            state.failures += 1;
            state.link = Link::Down { trouble, until: self.shared.db.clock().now() + RETRY.after(state.failures) };
        });
    }

    async fn list(self: &Arc<Self>, connection: &Connection) -> Result<(), Trouble> {
        let tools = connection.tools().await?;
        let mut tx = self.shared.db.write().await?;
        let sql = "INSERT OR REPLACE INTO mcp_lists (server, identity, tools, listed_at) VALUES (?, ?, ?, ?)";
        let query = sqlx::query(sql).bind(self.name.as_str()).bind(self.settings.identity()).bind(Json(&tools));
        query.bind(tx.now()).execute(tx.conn()).await.map_err(Trouble::failed)?;
        let list = self.index(tools, tx.now());
        self.state.send_modify(|state| state.list = Some(list));
        tx.announce(LISTED);
        Ok(tx.commit().await?)
    }

    async fn recall(self: &Arc<Self>) -> Result<()> {
        let query = sqlx::query_as("SELECT tools, listed_at FROM mcp_lists WHERE server = ? AND identity = ?");
        let query = query.bind(self.name.as_str()).bind(self.settings.identity());
        if let Some((Json(tools), listed_at)) = query.fetch_optional(&mut *self.shared.db.read().await?).await? {
            self.state.send_modify(|state| _ = state.list.get_or_insert(self.index(tools, listed_at)));
        }
        Ok(())
    }

    fn index(self: &Arc<Self>, tools: Vec<Tool>, listed_at: Timestamp) -> Arc<List> {
        let remotes: Vec<_> = tools.into_iter().map(|tool| Remote::new(self, tool)).collect();
        let read_only = remotes.iter().filter(|tool| tool.read_only).map(|tool| tool.name.clone()).collect();
        let mut tools: Vec<_> = remotes.into_iter().map(|tool| Findable::new(Arc::new(tool))).collect();
        tools.extend(self.settings.is_browser().then(|| Findable::new(Arc::new(browser::HandOff::new(self)))));
        Arc::new(List { tools, read_only, listed_at })
    }
}

//! The servers as the owner sees them.

use nightjar_store::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Mcp, Trouble,
    server::{Link, State},
};

#[derive(Debug, Serialize, ToSchema)]
pub struct ServerHealth {
    pub name: String,
    pub state: Standing,
    /// What is wrong.
    pub detail: Option<String>,
    /// How many it has, if it has been asked since the Host started.
    pub tools: Option<usize>,
    pub is_signed_in: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It starts when it is first used.
    Idle,
    Starting,
    Connected,
    NeedsLogin,
    Failed,
}

impl Mcp {
    pub async fn health(&self) -> Result<Vec<ServerHealth>> {
        let logins = sqlx::query_scalar("SELECT server FROM mcp_logins");
        let logins: Vec<String> = logins.fetch_all(&mut *self.shared.db.read().await?).await?;
        let servers = self.servers.get();
        let health = servers.iter().map(|server| {
            let (State { list, link, .. }, name) = (server.state(), server.name.to_string());
            let (state, detail) = match link {
                Link::Idle => (Standing::Idle, None),
                Link::Starting { .. } => (Standing::Starting, None),
                Link::Up(..) => (Standing::Connected, None),
                Link::Down { trouble: Trouble::SignIn(_), .. } => (Standing::NeedsLogin, None),
                Link::Down { trouble, .. } => (Standing::Failed, Some(trouble.to_string())),
            };
            ServerHealth {
                is_signed_in: logins.contains(&name),
                name,
                state,
                detail,
                tools: list.map(|list| list.tools.len()),
            }
        });
        Ok(health.collect())
    }

    /// Returns whether there is such a server. What came of it is then in its health.
    pub async fn reconnect(&self, name: &str) -> bool {
        let Some(server) = self.server(name) else { return false };
        let _ = server.reconnect().await;
        true
    }

    /// Returns whether there is such a server.
    pub async fn sign_out(&self, name: &str) -> Result<bool> {
        let mut tx = self.shared.db.write().await?;
        sqlx::query("DELETE FROM mcp_logins WHERE server = ?").bind(name).execute(tx.conn()).await?;
        tx.commit().await?;
        // The open connection still holds its token.
        Ok(self.reconnect(name).await)
    }
}

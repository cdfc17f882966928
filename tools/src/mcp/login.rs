//! OAuth. Everything between the card and the token is in the database, so a restart loses none of it.

use std::time::Duration;

use async_trait::async_trait;
use nightjar_agent::{Call, ToolOutput, ToolResult};
use nightjar_outbox::{
    NewMessage,
    cards::{
        Answer, CardKind, Choice, NewCard,
        connection::{self, HEADING},
    },
};
use nightjar_store::{Db, Secret};
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, CredentialStore, InMemoryStateStore, OAuthClientConfig,
    StateStore, StoredAuthorizationState, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::types::Json;
use url::Url;

use super::{CALL_WAIT, Trouble, server::Server};

const CARD_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// How the authorisation server knows this Host.
#[derive(Clone, Serialize, Deserialize)]
struct Client {
    id: String,
    /// Only one that came with a registration. One from the configuration stays there.
    secret: Option<String>,
    return_url: String,
    /// It says where to find the authorisation server.
    challenge: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Pending {
    url: Url,
    client: Client,
    state: StoredAuthorizationState,
}

/// Raises a connection card, unless this Session has one open for the server.
pub(super) async fn ask(server: &Server, challenge: Option<String>, call: &Call) -> ToolResult {
    let (db, name) = (&server.shared.db, server.name.as_str());
    let open = connection::open(&mut *db.read().await?, name, Some(call.session.id)).await?.pop();
    let card = match open {
        Some(card) => card,
        None => {
            let (link, pending) =
                in_time(server, begin(server, challenge)).await.map_err(|why| why.of(&server.name))?;
            // The link comes last, beyond the opening that a model is shown of any card.
            let text = format!(
                "{HEADING}\nSign in to connect {name}. The work that needs it then goes on by itself.\n\
                 If your browser ends on a page that does not load, copy that page's whole address and send it here. \
                 The Host keeps it from the model.\n{link}"
            );
            let message = NewMessage::notice(call.run.route.clone(), text).of_run(call.run.id);
            let card = NewCard {
                session: Some(call.session.id),
                expires_at: Some(db.clock().now() + CARD_LIFETIME),
                ..NewCard::new(CardKind::Connection, message, vec![Choice::new("Cancel", Answer::Skip)])
            };
            let mut tx = db.write().await?;
            let card =
                connection::raise(&mut tx, card, name, &pending.state.csrf_token, &json!(pending).to_string()).await?;
            tx.commit().await?;
            card
        }
    };
    Ok(ToolOutput::waiting(card, "Not done. The owner has been asked to sign in. An input will say when to go on."))
}

async fn begin(server: &Server, challenge: Option<String>) -> Result<(Url, Pending), Trouble> {
    let (settings, return_url) = (&server.settings, server.shared.return_url.to_string());
    let (mut manager, url) = discover(server, challenge.as_deref()).await?;
    let mut scopes = settings.scopes.clone();
    if scopes.is_empty() {
        // Asking for one more must not give up the others.
        scopes = manager.select_initial_scopes(&[]).await;
        scopes.extend(stored(server).await?.into_iter().flat_map(|(_, credentials)| credentials.granted_scopes));
        scopes.sort();
        scopes.dedup();
    }
    let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
    let (id, secret) = match &settings.client_id {
        Some(id) => (id.clone(), None),
        None => match manager.register_client("Nightjar", &return_url, &scopes).await {
            Ok(registered) => (registered.client_id, registered.client_secret),
            Err(error) => {
                let advice = format!("The owner can register {return_url} with it, and set `client_id`");
                return Err(Trouble::Failed(format!("{}. {advice}", Trouble::failed(error))));
            }
        },
    };
    let (client, states) = (Client { id, secret, return_url, challenge }, InMemoryStateStore::new());
    manager.set_state_store(states.clone());
    manager.configure_client(client.config(server))?;
    let link: Url = manager.get_authorization_url(&scopes).await?.parse().map_err(Trouble::failed)?;
    let state = states.load(&parameter(link.query().unwrap_or_default(), "state").unwrap_or_default()).await?;
    let state = state.filter(|_| matches!(link.scheme(), "https" | "http"));
    Ok((link, Pending { url, client, state: state.ok_or(Trouble::Failed("its sign-in link is unusable".into()))? }))
}

/// Exchanges the code in `reply` for tokens, and stores them.
pub(super) async fn finish(server: &Server, pending: &str, reply: &str) -> Result<(), Trouble> {
    let Pending { url, client, state } = serde_json::from_str(pending).map_err(Trouble::failed)?;
    if let Some(error) = parameter(reply, "error") {
        return Err(Trouble::Failed(format!("the service answered {}", nightjar_store::text::shorten(&error, 100))));
    }
    if server.settings.url.as_ref() != Some(&url) {
        return Err(Trouble::Failed("its `url` has changed".into()));
    }
    let callback = AuthorizationCallback::from_redirect_url(&format!("{}?{reply}", client.return_url))?;
    let (code, states) = (Secret::new(&callback.code), InMemoryStateStore::new());
    states.save(&state.csrf_token.clone(), state).await?;
    let exchange = async {
        let mut manager = manager(server, client).await?;
        manager.set_state_store(states);
        let issuer = callback.issuer.as_deref();
        Ok(manager.exchange_code_for_token_with_issuer(code.expose(), &callback.csrf_token, issuer).await?)
    };
    in_time(server, exchange).await.map(drop)
}

/// What supplies and refreshes the token, if the owner has signed in.
pub(super) async fn resume(server: &Server) -> Result<Option<AuthorizationManager>, Trouble> {
    match stored(server).await? {
        Some((client, _)) => Ok(Some(manager(server, client).await?)),
        None => Ok(None),
    }
}

async fn manager(server: &Server, client: Client) -> Result<AuthorizationManager, Trouble> {
    let (mut manager, url) = discover(server, client.challenge.as_deref()).await?;
    manager.configure_client(client.config(server))?;
    manager.set_credential_store(Tokens { db: server.shared.db.clone(), server: server.name.to_string(), url, client });
    Ok(manager)
}

async fn discover(server: &Server, challenge: Option<&str>) -> Result<(AuthorizationManager, Url), Trouble> {
    let url = server.settings.url.clone().ok_or(Trouble::Failed("it has no `url`".into()))?;
    let mut manager = AuthorizationManager::new(url.as_str()).await?;
    let found = manager.resolve_metadata_from_challenge(challenge).await?;
    manager.set_metadata(found.metadata);
    Ok((manager, url))
}

async fn in_time<T>(server: &Server, work: impl Future<Output = Result<T, Trouble>>) -> Result<T, Trouble> {
    let done = server.shared.db.clock().within(CALL_WAIT, server.settings.timeout, work).await;
    done.unwrap_or_else(|| Err(Trouble::Failed("its authorisation server did not answer".into())))
}

fn parameter(query: &str, name: &str) -> Option<String> {
    url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
}

impl Client {
    fn config(&self, server: &Server) -> OAuthClientConfig {
        let mut config = OAuthClientConfig::new(&self.id, &self.return_url);
        let secret = self.secret.as_deref().map(Secret::new).or_else(|| server.settings.client_secret.clone());
        config.client_secret = secret.map(|secret| secret.expose().into());
        config
    }
}

async fn stored(server: &Server) -> nightjar_store::Result<Option<(Client, StoredCredentials)>> {
    match &server.settings.url {
        Some(url) => load(&server.shared.db, server.name.as_str(), url).await,
        None => Ok(None),
    }
}

/// Tokens belong to the URL for which they were given.
async fn load(db: &Db, server: &str, url: &Url) -> nightjar_store::Result<Option<(Client, StoredCredentials)>> {
    let query = sqlx::query_as("SELECT client, credentials FROM mcp_logins WHERE server = ? AND url = ?");
    let row = query.bind(server).bind(url.as_str()).fetch_optional(&mut *db.read().await?).await?;
    Ok(row.map(|(Json(client), Json(credentials))| (client, registered(credentials))))
}

/// From here on, no log, message or transcript can hold these tokens.
fn registered(credentials: StoredCredentials) -> StoredCredentials {
    let response = json!(credentials.token_response);
    for token in ["access_token", "refresh_token", "id_token"].iter().filter_map(|name| response[name].as_str()) {
        Secret::new(token);
    }
    credentials
}

struct Tokens {
    db: Db,
    server: String,
    url: Url,
    client: Client,
}

impl Tokens {
    async fn replace(&self, credentials: Option<StoredCredentials>) -> nightjar_store::Result<()> {
        let query = match credentials.map(registered) {
            None => sqlx::query("DELETE FROM mcp_logins WHERE server = ?").bind(&self.server),
            Some(credentials) => {
                let sql = "INSERT OR REPLACE INTO mcp_logins (server, url, client, credentials) VALUES (?, ?, ?, ?)";
                sqlx::query(sql)
                    .bind(&self.server)
                    .bind(self.url.as_str())
                    .bind(Json(&self.client))
                    .bind(Json(credentials))
            }
        };
        let mut tx = self.db.write().await?;
        query.execute(tx.conn()).await?;
        tx.commit().await
    }
}

fn unstored(error: nightjar_store::Error) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

#[async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(load(&self.db, &self.server, &self.url).await.map_err(unstored)?.map(|(_, credentials)| credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.replace(Some(credentials)).await.map_err(unstored)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.replace(None).await.map_err(unstored)
    }
}

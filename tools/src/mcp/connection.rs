//! One connection to a server, over stdio or streamable HTTP.

use std::time::Duration;

use nightjar_agent::ToolError;
use nightjar_store::{
    Home,
    secret::redact,
    text::{root_cause, shorten},
};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    RoleClient, ServiceError, ServiceExt,
    model::{PaginatedRequestParams, Tool},
    service::{ClientInitializeError, RunningService},
    transport::{
        StreamableHttpClientTransport,
        auth::{AuthClient, AuthError, AuthorizationManager},
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use url::Url;

use super::{Name, Settings, browser, client::Client};
use crate::sandbox::{Captured, Policy, Process};

const MOST_PAGES: usize = 200;
const MOST_TOOLS: usize = 2000;
const LARGEST_LIST: usize = 8 << 20;
/// In real time: it is how long a program gets to save its state and exit.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Trouble {
    /// With the server's challenge, if it gave one.
    #[error("it needs the owner to sign in")]
    SignIn(Option<String>),
    #[error("{0}")]
    Failed(String),
}

impl Trouble {
    pub(super) fn failed(error: impl std::error::Error) -> Self {
        // A URL's path or query may hold a key.
        let cause = root_cause(&error);
        Self::Failed(shorten(cause.split(" for url (").next().unwrap_or_default(), 500))
    }

    pub(super) fn of(self, server: &Name) -> ToolError {
        ToolError::Failed(format!("{server} is not available: {self}"))
    }
}

impl From<ClientInitializeError> for Trouble {
    fn from(error: ClientInitializeError) -> Self {
        let sign_in = error.is_authorization_required().then(|| Self::SignIn(error.auth_challenge().map(Into::into)));
        sign_in.unwrap_or_else(|| Self::failed(error))
    }
}

impl From<ServiceError> for Trouble {
    fn from(error: ServiceError) -> Self {
        match error.auth_challenge() {
            None if !error.is_authorization_required() => Self::failed(error),
            challenge => Self::SignIn(challenge.map(Into::into)),
        }
    }
}

impl From<AuthError> for Trouble {
    fn from(error: AuthError) -> Self {
        Self::failed(error)
    }
}

impl From<nightjar_store::Error> for Trouble {
    fn from(error: nightjar_store::Error) -> Self {
        Self::failed(error)
    }
}

/// Dropping it ends the server's processes.
pub(super) struct Connection {
    pub service: RunningService<RoleClient, Client>,
    process: Option<Process>,
}

impl Connection {
    pub async fn open(
        home: &Home,
        name: &Name,
        settings: &Settings,
        login: Option<AuthorizationManager>,
    ) -> Result<Self, Trouble> {
        let client = Client::default();
        let open = async {
            match &settings.url {
                Some(url) => {
                    Ok(Self { service: over_http(client.clone(), url, settings, login).await?, process: None })
                }
                None => Self::over_stdio(client.clone(), home, name, settings).await,
            }
        };
        client.unless_refused(open).await
    }

    async fn over_stdio(client: Client, home: &Home, name: &Name, settings: &Settings) -> Result<Self, Trouble> {
        // Never a folder that a worker can write: npx and its kin run what they find there.
        let own = super::folder(home, name).join("files");
        tokio::fs::create_dir_all(&own).await.map_err(Trouble::failed)?;
        let mut policy = Policy::new(home, &format!("mcp-{name}"), settings.cwd.as_ref().unwrap_or(&own)).unsandboxed();
        let mut command = settings.command.clone();
        if settings.is_browser() {
            (command, policy) = browser::launch(home, name, settings, policy);
        }
        let policy = settings.env.over(policy);
        let (program, arguments) = command.split_first().ok_or(Trouble::Failed("it has no command".into()))?;
        let mut process = policy.command(program).args(arguments).spawn().await.map_err(Trouble::failed)?;
        let complaints = tokio::spawn(Captured::read(process.stderr.take(), 600, None));
        let pipes = process.stdout.take().map(|stdout| client.screen(stdout)).zip(process.stdin.take());
        match client.serve(pipes.ok_or(Trouble::Failed("it has no pipes".into()))?).await {
            Ok(service) => Ok(Self { service, process: Some(process) }),
            Err(error) => {
                let _ = tokio::time::timeout(GRACE, process.wait()).await;
                let ending = process.end().await;
                let said = complaints.await.map(|complaints| complaints.text()).unwrap_or_default();
                Err(Trouble::Failed(format!("{} ({ending}). {}", Trouble::from(error), redact(said.trim()))))
            }
        }
    }

    pub fn client(&self) -> &Client {
        self.service.service()
    }

    /// Measured page by page, so that an endless list is refused before it has filled the memory.
    pub async fn tools(&self) -> Result<Vec<Tool>, Trouble> {
        let (mut tools, mut size, mut request) = (Vec::new(), 0, PaginatedRequestParams::default());
        for _ in 0..MOST_PAGES {
            let page = async { Ok(self.service.list_tools(Some(request.clone())).await?) };
            let page = self.client().unless_refused(page).await?;
            size += serde_json::to_vec(&page.tools).map_err(Trouble::failed)?.len();
            tools.extend(page.tools);
            match page.next_cursor {
                _ if tools.len() > MOST_TOOLS || size > LARGEST_LIST => break,
                None => return Ok(tools),
                next => request.cursor = next,
            }
        }
        let limits = format!("{MOST_TOOLS} tools, {MOST_PAGES} pages or {} MiB", LARGEST_LIST >> 20);
        Err(Trouble::Failed(format!("its list has more than {limits}")))
    }

    /// Never returns for a server that is not our process.
    pub async fn exited(&self) {
        match &self.process {
            Some(process) => _ = process.wait().await,
            None => std::future::pending().await,
        }
    }

    pub async fn close(self) {
        let politely = async {
            let _ = self.service.cancel().await;
            if let Some(process) = &self.process {
                process.wait().await;
            }
        };
        let _ = tokio::time::timeout(GRACE, politely).await;
    }
}

async fn over_http(
    client: Client,
    url: &Url,
    settings: &Settings,
    login: Option<AuthorizationManager>,
) -> Result<RunningService<RoleClient, Client>, Trouble> {
    let header = |(name, value): (&String, &nightjar_store::Secret)| {
        Some((name.parse::<HeaderName>().ok()?, value.expose().parse::<HeaderValue>().ok()?))
    };
    let headers = settings.headers.iter().filter_map(header).collect();
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    let served = match login {
        None => client.serve(StreamableHttpClientTransport::from_config(config)).await,
        Some(login) => {
            // A redirect would take the token elsewhere, and a connection that has sat idle may be dead.
            let http = reqwest13::Client::builder().redirect(reqwest13::redirect::Policy::none());
            let http = http.pool_max_idle_per_host(0).build().map_err(Trouble::failed)?;
            let transport = StreamableHttpClientTransport::with_client(AuthClient::new(http, login), config);
            client.serve(transport).await
        }
    };
    served.map_err(|error| match Trouble::from(error) {
        Trouble::SignIn(_) if !settings.headers.is_empty() && settings.client_id.is_none() => {
            Trouble::Failed("it refuses the credentials in its `headers`".into())
        }
        trouble => trouble,
    })
}

//! A server's tools as the model sees them, and what each call needs.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use nightjar_agent::{
    Call, Plan, Tool, ToolError, ToolOutput, ToolResult, background,
    gate::{Permission, Proposal},
};
use nightjar_model::ToolSpec;
use nightjar_store::text::shorten;
use serde_json::{Value, json};
use url::Url;

use super::{Trouble, browser, login, results, server::Server};
use crate::web::{self, FetchError, seen};

const LONGEST_DESCRIPTION: usize = 2000;
const LONGEST_NAME: usize = 200;
/// A search gives a model the whole of a schema.
const LARGEST_SCHEMA: usize = 100_000;

pub(super) struct Remote {
    server: Weak<Server>,
    spec: ToolSpec,
    /// The server's own name for it.
    pub name: String,
    pub read_only: bool,
}

impl Remote {
    pub fn new(server: &Arc<Server>, tool: rmcp::model::Tool) -> Self {
        let about = shorten(tool.description.as_deref().or(tool.title.as_deref()).unwrap_or(""), LONGEST_DESCRIPTION);
        let mut schema = Value::Object(Arc::unwrap_or_clone(tool.input_schema));
        if schema.to_string().len() > LARGEST_SCHEMA {
            schema = json!({ "type": "object", "description": "Its schema is too large to show" });
        }
        let mut spec = server.spec(&shorten(&tool.name, LONGEST_NAME), &about, schema);
        if let Some(properties) = spec.parameters.get_mut("properties").filter(|_| server.settings.is_browser()) {
            browser::withhold(properties);
        }
        let read_only = tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true);
        Self { server: Arc::downgrade(server), spec, name: tool.name.into(), read_only }
    }
}

impl Server {
    pub fn spec(&self, tool: &str, about: &str, parameters: Value) -> ToolSpec {
        let description = format!("{about}\n{}", self.settings.description).trim().into();
        ToolSpec { name: format!("{}__{tool}", self.name), description, parameters }
    }

    /// What the model is told of a trouble. If the owner can mend it by signing in, they get a card.
    async fn explain(&self, trouble: Trouble, call: &Call) -> ToolResult {
        match trouble {
            Trouble::SignIn(challenge) => login::ask(self, challenge, call).await,
            other => Err(other.of(&self.name)),
        }
    }
}

pub(super) fn upgrade(server: &Weak<Server>) -> Result<Arc<Server>, ToolError> {
    server.upgrade().ok_or_else(|| ToolError::failed("that server's settings have just changed. Search again"))
}

#[async_trait]
impl Tool for Remote {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn plan(&self, mut call: Call) -> Result<Plan, ToolError> {
        let server = upgrade(&self.server)?;
        let (db, is_browser) = (server.shared.db.clone(), server.settings.is_browser());
        // What else is sent is content, which the owner reads on the card.
        let mut urls: Vec<Url> = Vec::new();
        if is_browser {
            browser::ensure_ours(&server).await?;
            browser::withhold(&mut call.arguments);
            urls.extend(browser::destination(&call.arguments)?);
        } else if self.read_only {
            collect_urls("", &call.arguments, &mut urls);
        }
        urls.iter().try_for_each(|url| only_if_private(server.shared.web.screen(url)))?;
        let proposal = Proposal::of_call(&call.tool, &call.arguments);
        let proposal = match (self.read_only, is_browser) {
            (true, _) => Proposal { permissions: seen::needed(&db, &urls).await?, ..proposal },
            (false, true) => browser::proposal(&server, &self.name, proposal),
            (false, false) => proposal.needing(Permission::tool(&call.tool)),
        };
        let sites: Vec<_> = urls.iter().map(web::site).collect();
        let action = run(server, self.name.clone(), self.read_only, urls, call.clone());
        let plan = background::act(&db, &call, action).touching(sites);
        Ok(if proposal.permissions.is_empty() { plan } else { plan.proposing(proposal) })
    }
}

async fn run(server: Arc<Server>, tool: String, read_only: bool, urls: Vec<Url>, call: Call) -> ToolResult {
    for url in &urls {
        only_if_private(server.shared.web.resolve(url).await.map(drop))?;
    }
    if let Err(trouble) = server.connect().await {
        return server.explain(trouble, &call).await;
    }
    // The gate may have gone by a stored list.
    if read_only && !server.state().list.is_some_and(|list| list.read_only.contains(&tool)) {
        return Err(ToolError::failed("it was not run, because that tool has changed. Search for it again"));
    }
    match server.call(&tool, call.arguments.clone()).await {
        Ok(result) => results::read(&server, result).await,
        Err(trouble) => server.explain(trouble, &call).await,
    }
}

/// The server does the fetching, and may know schemes and names that the Host does not.
fn only_if_private(checked: Result<(), FetchError>) -> Result<(), FetchError> {
    checked.or_else(|error| if matches!(error, FetchError::Private(_)) { Err(error) } else { Ok(()) })
}

/// The URLs in any text, and the whole of a value that is one or whose name says so.
fn collect_urls(name: &str, value: &Value, urls: &mut Vec<Url>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| collect_urls(name, value, urls)),
        Value::Array(items) => items.iter().for_each(|item| collect_urls(name, item, urls)),
        Value::String(text) => {
            let name = name.to_lowercase();
            let is_named = ["url", "uri", "href", "link"].iter().any(|end| name.trim_end_matches('s').ends_with(end));
            // As lenient as the server's parser may be: `http:host/a b` is a URL too.
            let whole = Url::parse(text).ok().filter(Url::has_host);
            let bare = || seen::parse(text).ok().filter(|url| is_named && url.has_host() && text.contains(['.', ':']));
            let whole = whole.or_else(bare);
            if whole.is_none() || text.contains(char::is_whitespace) {
                urls.extend(seen::links(text));
            }
            urls.extend(whole);
        }
        _ => {}
    }
}

/// Stands for a server whose tools are not known yet.
pub(super) struct Connect(pub Arc<Server>);

#[async_trait]
impl Tool for Connect {
    fn spec(&self) -> ToolSpec {
        let about =
            "Connect to this service, so that its tools can be found. The owner is asked to sign in if need be.";
        self.0.spec("connect", about, json!({ "type": "object" }))
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let (server, asking) = (self.0.clone(), call.clone());
        let connect = async move {
            let text = format!("{} is connected now. Nothing else was done: search for its tools.", server.name);
            match server.connect().await {
                Ok(_) if asking.tool.ends_with("__connect") => Ok(ToolOutput::text(text)),
                Ok(_) => Err(ToolError::Failed(text)),
                Err(trouble) => server.explain(trouble, &asking).await,
            }
        };
        Ok(background::act(&self.0.shared.db, &call, connect))
    }
}

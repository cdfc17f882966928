//! `WebSearch`, through the provider that the owner has chosen.

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Query, Tool, ToolError, ToolOutput, ToolResult, background};
use nightjar_model::ToolSpec;
use nightjar_store::{
    Clock, Secret,
    text::{frame, shorten},
};
use reqwest::{Client, RequestBuilder, header};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Web, download, seen};

const MOST_HITS: usize = 8;
/// Brave's limit, which is the lowest.
const LONGEST_QUERY: usize = 400;
const LARGEST_ANSWER: usize = 1 << 20;

/// `[web.search]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "provider", rename_all = "lowercase", deny_unknown_fields)]
pub(super) enum Settings {
    #[serde(alias = "Brave")]
    Brave { api_key: Secret, url: Option<Url> },
    #[serde(alias = "Tavily")]
    Tavily { api_key: Secret, url: Option<Url> },
    #[serde(alias = "SearXNG")]
    Searxng { url: Url },
}

impl Settings {
    /// The request, and where its answer holds the hits.
    fn request(&self, client: &Client, query: &str) -> (RequestBuilder, &'static str) {
        let at = |url: Option<&Url>, usual: &str, path: &str| {
            format!("{}{path}", url.map_or(usual, Url::as_str).trim_end_matches('/').trim_end_matches(path))
        };
        match self {
            Self::Brave { api_key, url } => {
                let request = client.get(at(url.as_ref(), "https://api.search.brave.com", "/res/v1/web/search"));
                let query = [("q", query), ("count", &MOST_HITS.to_string()), ("text_decorations", "false")];
                (request.query(&query).header("X-Subscription-Token", api_key.expose()), "/web/results")
            }
            Self::Tavily { api_key, url } => {
                let request = client.post(at(url.as_ref(), "https://api.tavily.com", "/search"));
                let body = json!({ "query": query, "max_results": MOST_HITS });
                (request.bearer_auth(api_key.expose()).json(&body), "/results")
            }
            Self::Searxng { url } => {
                (client.get(at(Some(url), "", "/search")).query(&[("q", query), ("format", "json")]), "/results")
            }
        }
    }

    fn likely_cause(&self) -> &'static str {
        match self {
            Self::Searxng { .. } => "SearXNG answers 403 unless search.formats in its settings.yml lists json",
            _ => "If that persists, the owner should check api_key under [web.search]",
        }
    }
}

#[derive(Deserialize)]
struct Hit {
    url: Url,
    title: Option<String>,
    #[serde(alias = "description")]
    content: Option<String>,
}

pub(super) struct WebSearch(pub Web);

#[async_trait]
impl Tool for WebSearch {
    fn spec(&self) -> ToolSpec {
        Query::spec(
            "WebSearch",
            "Search the web (internet) to look up news, weather or facts. Gives links and extracts.",
        )
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let Query { query } = call.parse()?;
        if query.trim().is_empty() || query.chars().count() > LONGEST_QUERY {
            return Err(ToolError::Failed(format!("a query has 1 to {LONGEST_QUERY} characters")));
        }
        let missing = "no search is set up. The owner can add [web.search] to the configuration, with provider = \
                       \"brave\" or \"tavily\" and an api_key, or \"searxng\" and a url";
        let provider = self.0.settings.get().search.clone().ok_or_else(|| ToolError::failed(missing))?;
        Ok(background::act(&self.0.db, &call, search(self.0.clone(), provider, query)))
    }
}

impl super::Settings {
    /// Makes one real search, apart from any Host.
    pub async fn check_search(&self) -> Result<(), ToolError> {
        let provider = self.search.as_ref().ok_or_else(|| ToolError::failed("no search is set up"))?;
        find(&Clock::System, provider, "nightjar").await.map(drop)
    }
}

async fn find(clock: &Clock, provider: &Settings, query: &str) -> Result<Vec<Hit>, ToolError> {
    let ask = async {
        let (request, place) = provider.request(&download::client().build()?, query);
        let response = request.header(header::ACCEPT, "application/json").send().await?;
        Ok((download::body(response, LARGEST_ANSWER).await?, place))
    };
    let failed = |error: &dyn std::fmt::Display| {
        ToolError::Failed(format!("the search failed: {error}. {}", provider.likely_cause()))
    };
    let (body, place) = download::in_time(clock, ask).await.map_err(|error| failed(&error))?;
    let answer: Value = serde_json::from_slice(&body).map_err(|_| failed(&"its answer is not JSON"))?;
    let hits = answer.pointer(place).and_then(Value::as_array).into_iter().flatten();
    let hits = hits.filter_map(|hit| Hit::deserialize(hit).ok());
    Ok(hits.filter(|hit| hit.url.as_str().len() <= download::LONGEST_URL).take(MOST_HITS).collect())
}

async fn search(web: Web, provider: Settings, query: String) -> ToolResult {
    let hits = find(web.db.clock(), &provider, &query).await?;
    if hits.is_empty() {
        return Ok(ToolOutput::text("Nothing was found."));
    }
    // Only the hits themselves: an extract may repeat the query, which the model wrote.
    seen::remember(&web.db, hits.iter().map(|hit| hit.url.clone()).collect::<Vec<_>>()).await?;
    let plain = |text: &Option<String>| shorten(&html_escape::decode_html_entities(text.as_deref().unwrap_or("")), 500);
    let lines: Vec<_> =
        hits.iter().map(|hit| format!("{}\n{}\n{}", plain(&hit.title), hit.url, plain(&hit.content))).collect();
    Ok(ToolOutput::text(frame("search hits", &lines.join("\n\n"))))
}

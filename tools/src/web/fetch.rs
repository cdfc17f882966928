//! `WebFetch`: a URL as readable text, a page at a time.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput, ToolResult, background, gate::Proposal};
use nightjar_model::ToolSpec;
use nightjar_store::text::frame;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{FetchError, Web, addresses::host, seen, site};
use crate::received;

const NAME: &str = "WebFetch";
const PAGE_SIZE: usize = 16_000;
const MOST_PAGES: usize = 60;
const MOST_KEPT: usize = 4;

#[derive(Clone)]
pub(super) struct WebFetch {
    web: Web,
    /// The latest long texts, so that their later pages fit the first and need no second request or card.
    kept: Arc<Mutex<VecDeque<Arc<Text>>>>,
}

#[derive(Deserialize)]
struct Arguments {
    url: String,
    page: Option<usize>,
}

struct Text {
    request: Request,
    pages: Vec<String>,
}

#[derive(Clone)]
struct Request {
    url: Url,
    /// Nobody but the model has written it.
    is_composed: bool,
}

#[async_trait]
impl Tool for WebFetch {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: NAME.into(),
            description: "Fetch a web page, link or file by its URL, and read it as text. Give the URL exactly as the \
                          owner, a search hit or a page gave it: any other needs the owner's approval."
                .into(),
            parameters: json!({
                "type": "object",
                "properties": { "url": { "type": "string" }, "page": { "type": "integer", "minimum": 1 } },
                "required": ["url"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let Arguments { url, page } = call.parse()?;
        let url = seen::parse(&url).map_err(|error| ToolError::Failed(format!("that is not a URL: {error}")))?;
        let (url, page) = (seen::without_fragment(url), page.unwrap_or(1));
        self.web.screen(&url)?;
        let permissions = seen::needed(&self.web.db, std::slice::from_ref(&url)).await?;
        let (kept, is_composed) = (self.kept(&url).filter(|_| page > 1), !permissions.is_empty());
        let proposal = Proposal { permissions, ..Proposal::new("fetch a URL").showing("url", url.as_str()) };
        let (asks, site) = (is_composed && kept.is_none(), site(&url));
        let (request, tool) = (Request { url, is_composed }, self.clone());
        let read = async move {
            match kept {
                Some(text) => tool.show(&text, page).await,
                None => tool.fetch(request, page).await,
            }
        };
        let plan = background::act(&self.web.db, &call, read).touching([site]);
        // Once a card has been shown, the call must propose the same, even if the URL has been seen since.
        let was_shown = call.approved.is_some_and(|shown| shown.action == proposal.action);
        Ok(if asks || was_shown { plan.proposing(proposal) } else { plan })
    }
}

impl WebFetch {
    pub fn new(web: Web) -> Self {
        Self { web, kept: Arc::default() }
    }

    fn kept(&self, url: &Url) -> Option<Arc<Text>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner).iter().find(|text| text.request.url == *url).cloned()
    }

    async fn fetch(&self, request: Request, page: usize) -> ToolResult {
        let download = match self.web.get_within_site(&request.url).await {
            Err(FetchError::Elsewhere(next)) => {
                self.remember(&request, vec![(*next).clone()]).await?;
                return Ok(ToolOutput::text(format!("It redirects to another site. To follow, fetch {next}")));
            }
            download => download?,
        };
        let Some(text) = self.web.readable(&download).await? else {
            let kept = received::keep(&self.web.db, &self.web.home, download.url.path(), download.body).await;
            let text = format!("It is a file, not text. {}", kept.note);
            return Ok(ToolOutput { images: kept.image.into_iter().collect(), ..ToolOutput::text(text) });
        };
        let text = Arc::new(Text { request, pages: pages(&text) });
        {
            let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
            kept.retain(|earlier| earlier.request.url != text.request.url);
            if text.pages.len() > 1 {
                kept.push_front(text.clone());
                kept.truncate(MOST_KEPT);
            }
        }
        self.show(&text, page).await
    }

    async fn show(&self, text: &Text, page: usize) -> ToolResult {
        let count = text.pages.len();
        let content = text.pages.get(page - 1).ok_or_else(|| ToolError::Failed(format!("its last page is {count}")))?;
        self.remember(&text.request, seen::links(content)).await?;
        let foot = if count > 1 { format!("\nPage {page} of {count}. `page` gives another.") } else { String::new() };
        Ok(ToolOutput::text(frame(text.request.url.as_str(), content) + &foot))
    }

    /// A site can repeat what it was sent, and a link that the model put into its own URL is still the model's.
    async fn remember(&self, request: &Request, mut links: Vec<Url>) -> nightjar_store::Result<()> {
        if request.is_composed {
            let sent = url::form_urlencoded::parse(request.url[url::Position::BeforePath..].as_bytes());
            let sent = sent.map(|(name, value)| format!("{name}={value}&")).collect::<String>().to_lowercase();
            links.retain(|link| !sent.contains(host(link)));
        }
        seen::remember(&self.web.db, links).await
    }
}

/// Cut between lines or words where that is near, so that no link is cut in two.
fn pages(mut text: &str) -> Vec<String> {
    let mut pages = Vec::new();
    while text.len() > PAGE_SIZE && pages.len() < MOST_PAGES {
        let room = &text[..text.floor_char_boundary(PAGE_SIZE)];
        let gap = ['\n', ' '].into_iter().find_map(|gap| room.rfind(gap).filter(|at| *at > PAGE_SIZE / 2));
        let (page, rest) = text.split_at(gap.map_or(room.len(), |at| at + 1));
        pages.push(page.into());
        text = rest;
    }
    pages.push(if text.len() > PAGE_SIZE { "(The rest is too long to read.)" } else { text }.into());
    pages
}

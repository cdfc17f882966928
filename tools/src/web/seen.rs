//! The URL rule. A URL that somebody other than a model wrote cannot carry away what the model knows.

use linkify::{LinkFinder, LinkKind};
use nightjar_agent::gate::Permission;
use nightjar_store::{Db, Result};
use sqlx::types::Json;
use url::Url;

use super::{addresses::host, site};

const MOST_REMEMBERED: i64 = 100_000;

/// The URLs that stand in `text` with their scheme.
pub(crate) fn links(text: &str) -> Vec<Url> {
    LinkFinder::new().kinds(&[LinkKind::Url]).links(text).filter_map(|link| link.as_str().parse().ok()).collect()
}

/// People leave out the scheme.
pub(crate) fn parse(text: &str) -> Result<Url, url::ParseError> {
    let text = text.trim();
    let has_scheme = text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '.']));
    if has_scheme { text.parse() } else { format!("https://{text}").parse() }
}

pub(crate) fn without_fragment(mut url: Url) -> Url {
    url.set_fragment(None);
    url
}

pub(super) async fn remember(db: &Db, urls: impl IntoIterator<Item = Url>) -> Result<()> {
    let urls: Vec<_> = urls.into_iter().map(without_fragment).collect();
    if urls.is_empty() {
        return Ok(());
    }
    let mut tx = db.write().await?;
    let insert = sqlx::query("INSERT OR REPLACE INTO seen_urls (url) SELECT value FROM json_each(?)");
    insert.bind(Json(urls)).execute(tx.conn()).await?;
    let prune = sqlx::query("DELETE FROM seen_urls WHERE id <= (SELECT max(id) FROM seen_urls) - ?");
    prune.bind(MOST_REMEMBERED).execute(tx.conn()).await?;
    tx.commit().await
}

/// What it takes to reach those of `urls` that have not been seen.
pub(crate) async fn needed(db: &Db, urls: &[Url]) -> Result<Vec<Permission>> {
    let mut needed = Vec::new();
    for url in urls {
        if !needed.contains(&site(url)) && !is_seen(db, url).await? {
            needed.push(site(url));
        }
    }
    Ok(needed)
}

async fn is_seen(db: &Db, url: &Url) -> Result<bool> {
    let mut conn = db.read().await?;
    let remembered = sqlx::query("SELECT 1 FROM seen_urls WHERE url = ?").bind(url.as_str());
    if remembered.fetch_optional(&mut *conn).await?.is_some() {
        return Ok(true);
    }
    // Read here rather than noted on arrival, which every reply would pay for. A body's `data` is not the owner's.
    let sql = "SELECT coalesce(body ->> 'text', '') FROM inputs
               WHERE +origin = 'owner' AND body LIKE '%' || ? || '%' ORDER BY id DESC LIMIT ?";
    // The owner does not type the ASCII form of an international name.
    let ascii = host(url).split('.').filter(|label| !label.starts_with("xn--")).max_by_key(|label| label.len());
    // It has usually just been written, and then years of messages need not be read.
    for newest in [1, i64::MAX] {
        let query = sqlx::query_scalar::<_, String>(sql).bind(ascii.unwrap_or(".")).bind(newest);
        if query.fetch_all(&mut *conn).await?.iter().any(|text| names(text, url)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn names(text: &str, url: &Url) -> bool {
    let mut finder = LinkFinder::new();
    finder.url_must_have_scheme(false);
    let written = finder.links(text).filter(|link| *link.kind() == LinkKind::Url);
    let mut meant =
        written.flat_map(|link| [parse(link.as_str()), format!("http://{}", link.as_str()).parse()]).flatten();
    meant.any(|meant| meant == *url || without_fragment(meant) == *url)
}

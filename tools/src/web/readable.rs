//! A download as text that is worth a model's tokens.

use std::{
    io::{self, Seek, Write},
    time::Duration,
};

use dom_smoothie::Readability;
use encoding_rs::{Encoding, UTF_8};
use htmd::{
    HtmlToMarkdown,
    options::{BulletListMarker, Options},
};
use nightjar_store::Error;
use url::Url;

use super::{Download, FetchError, Web, download::LARGEST_BODY};
use crate::apart::{Reader, Reading};

/// It calls [`print_page`].
pub const PAGE_READER: Reader = Reader {
    command: "page-text",
    processor_time: Duration::from_secs(10),
    memory: 256 << 20,
    longest_output: LARGEST_BODY,
};

const MOST_TAGS: usize = 60_000;
/// Converting recurses.
const DEEPEST: usize = 200;

const UNREAD_TAGS: [&str; 9] = ["head", "script", "style", "svg", "img", "template", "iframe", "select", "noscript"];

impl Web {
    /// A page's main content as Markdown, or other text as it is. `None` if it is not text.
    pub async fn readable(&self, download: &Download) -> Result<Option<String>, FetchError> {
        let html = match download.decoded() {
            Some(text) if download.content_type.contains("html") => text,
            other => return Ok(other),
        };
        let folder = self.home.path();
        let mut input = tempfile::tempfile_in(folder).map_err(Error::file(folder))?;
        write!(input, "{}\n{html}", download.url).and_then(|()| input.rewind()).map_err(Error::file(folder))?;
        match PAGE_READER.read(&self.program, &self.home, self.db.clock(), input).await? {
            Reading::Text(text) => Ok(Some(text)),
            Reading::TooSlow | Reading::Failed => Err(FetchError::TooComplex),
        }
    }
}

/// Takes a URL's line and its HTML from standard input.
pub fn print_page() -> io::Result<()> {
    PAGE_READER.limit_this_process();
    let input = io::read_to_string(io::stdin())?;
    let (url, html) = input.split_once('\n').unwrap_or_default();
    write!(io::stdout(), "{}", page(html, &url.parse().map_err(io::Error::other)?))
}

impl Download {
    fn decoded(&self) -> Option<String> {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(1024)]).to_lowercase();
        let declared = |text: &str| {
            let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
            Encoding::for_label(label.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
        };
        let in_page = || declared(&start).filter(|_| self.content_type.contains("html"));
        let (text, _, damaged) = declared(&self.content_type).or_else(in_page).unwrap_or(UTF_8).decode(&self.body);
        let is_text = ["text/", "html", "json", "+xml", "/xml"].iter().any(|kind| self.content_type.contains(kind));
        (is_text || !(damaged || text.contains('\0') || text.starts_with("%PDF"))).then(|| text.into_owned())
    }
}

/// With no limit of time or memory.
pub fn page(html: &str, url: &Url) -> String {
    let cut = html.match_indices('<').nth(MOST_TAGS).map(|(at, _)| at);
    let mut page = Readability::from(&html[..cut.unwrap_or(html.len())]);
    let document = &page.doc;
    let too_deep = document.root().descendants_it().any(|node| node.ancestors_it(None).nth(DEEPEST).is_some());
    if too_deep {
        return format!("(This page nests more than {DEEPEST} elements deep, and was not read.)");
    }
    let base = document.base_uri().and_then(|base| url.join(&base).ok()).unwrap_or_else(|| url.clone());
    for link in document.select("a[href]").nodes() {
        let target = link.attr("href").filter(|href| !href.starts_with('#')).and_then(|href| base.join(&href).ok());
        link.remove_attr("title");
        match target.filter(|target| matches!(target.scheme(), "http" | "https" | "mailto")) {
            Some(target) => link.set_attr("href", target.as_str()),
            None => link.remove_attr("href"),
        }
    }
    let (title, whole) = (document.select("head > title").text().trim().to_owned(), document.html());
    // An index or a list of results has no article, and all of it matters.
    let article = page.is_probably_readable().then(|| page.parse().ok()).flatten();
    let options = Options { bullet_list_marker: BulletListMarker::Dash, ul_bullet_spacing: 1, ..Options::default() };
    let converter = HtmlToMarkdown::builder().options(options).skip_tags(UNREAD_TAGS.into()).build();
    let text = converter.convert(&*article.map_or(whole, |article| article.content)).unwrap_or_default();
    // A model must repeat a link exactly, so it is shown without Markdown's escapes.
    let text = text.replace("\\&", "&").replace("\\(", "(").replace("\\)", ")");
    let rest = cut.map_or("", |_| "(The rest of this page is too long to read.)");
    format!("{title}\n\n{text}\n\n{rest}").trim().into()
}

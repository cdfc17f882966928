//! The Bot's Markdown as HTML that can neither run nor load anything.

use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{Alignment, CowStr, Event, LinkType, Tag, TagEnd, html};
use url::Url;

pub fn to_html(markdown: &str) -> String {
    // For each open link or image: whether it is shown as a link, which only the outermost can be.
    let (mut links, mut in_code, mut events) = (Vec::new(), false, Vec::new());
    for event in pulldown_cmark::TextMergeStream::new(nightjar_channels::markdown::events(markdown)) {
        match event {
            // An image becomes a link: loading it would tell its server what the model put in the address.
            Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
                let is_shown = links.is_empty() && (link_type == LinkType::Email || is_harmless(&dest_url));
                links.push(is_shown);
                let link = Tag::Link { link_type, title: dest_url.clone(), dest_url, id: "".into() };
                events.extend(is_shown.then_some(Event::Start(link)));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                events.extend((links.pop() == Some(true)).then_some(Event::End(TagEnd::Link)));
            }
            Event::Text(text) if links.is_empty() && !in_code => link_addresses(&text, &mut events),
            Event::Html(text) | Event::InlineHtml(text) => events.push(Event::Text(text)),
            Event::Start(Tag::HtmlBlock) => events.push(Event::Start(Tag::Paragraph)),
            Event::End(TagEnd::HtmlBlock) => events.push(Event::End(TagEnd::Paragraph)),
            // Alignment would be an inline style, which the content security policy refuses.
            Event::Start(Tag::Table(columns)) => {
                events.push(Event::Start(Tag::Table(vec![Alignment::None; columns.len()])))
            }
            Event::SoftBreak => events.push(Event::HardBreak),
            other => {
                in_code = matches!(other, Event::Start(Tag::CodeBlock(_)));
                events.push(other);
            }
        }
    }
    let mut page = String::new();
    html::push_html(&mut page, events.into_iter());
    page
}

/// The Host's plain text, with its addresses as links.
pub(crate) fn plain_to_html(text: &str) -> String {
    let (mut events, mut page) = (Vec::new(), String::new());
    link_addresses(text, &mut events);
    html::push_html(&mut page, events.into_iter());
    page
}

/// By how it is written: `Url` takes spellings that a browser would follow to the Host's own pages.
fn is_harmless(address: &str) -> bool {
    let lower = address.to_ascii_lowercase();
    ["http://", "https://", "mailto:", "tel:"].iter().any(|start| lower.starts_with(start))
        && Url::parse(address).is_ok()
}

fn link_addresses(text: &str, events: &mut Vec<Event<'_>>) {
    for span in LinkFinder::new().kinds(&[LinkKind::Url]).spans(text) {
        let words = CowStr::from(span.as_str().to_owned());
        if span.kind().is_some() && is_harmless(&words) {
            let link =
                Tag::Link { link_type: LinkType::Autolink, dest_url: words.clone(), title: "".into(), id: "".into() };
            events.extend([Event::Start(link), Event::Text(words), Event::End(TagEnd::Link)]);
        } else {
            events.push(Event::Text(words));
        }
    }
}

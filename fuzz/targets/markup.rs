use nightjar_channels::{
    discord::{Content, Embed},
    markdown::{Dialect, Document},
    slack::{self, RichText},
    telegram::Html,
};
use nightjar_outbox::Format;
use nightjar_testkit as stand_in;

use super::{Scratch, stretched, text};

/// Every part fits, the platform's stand-in takes it, and nothing is lost or added.
pub fn chat(input: &[u8], _: &Scratch) {
    let markdown = stretched(input);
    let document = Document::new(&markdown, Format::Markdown);
    // Markdown hides a link's title, a fence's label, an entity's name and the cells beyond a table's width.
    if !markdown.contains(['[', '`', '~', '&', '|']) {
        assert!(keeps_letters(&markdown, document.text()), "the parser lost words: {document:?}");
    }
    let on_slack = |part: &str| Ok(stand_in::slack::visible(&serde_json::from_str(part).unwrap())?);
    assert_eq!(ink(&seen::<Html>(&document, stand_in::telegram::visible)), ink(document.text()));
    assert_eq!(ink(&seen::<RichText>(&document, on_slack)), ink(document.text()));
    // Discord has no link to a mail address, and shows an address encoded.
    let on_discord = seen::<Content>(&document, stand_in::discord::visible);
    assert!(keeps_letters(document.text(), &on_discord), "Discord shows {on_discord:?}");
    let card = Document::new(&markdown, Format::Plain);
    assert_eq!(ink(&seen::<Embed>(&card, stand_in::discord::visible)), ink(&markdown));
}

fn seen<D: Dialect>(document: &Document, visible: impl Fn(&str) -> Result<String, String>) -> String {
    let fits = |text: &str| text.encode_utf16().count() <= D::LIMIT && !text.trim().is_empty();
    let mut seen = String::new();
    for part in document.parts::<D>() {
        let markup = part.markup().unwrap();
        let shown = visible(markup).unwrap_or_else(|why| panic!("{why} in {markup:?}"));
        assert!(fits(part.plain()) && fits(if D::MARKUP_COUNTS { markup } else { shown.trim() }), "{part:?}");
        seen += &shown;
    }
    seen
}

fn ink(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || c == '\u{200B}', "")
}

fn keeps_letters(written: &str, shown: &str) -> bool {
    let mut shown = shown.chars();
    written.chars().filter(|c| c.is_alphabetic()).all(|letter| shown.any(|c| c == letter))
}

/// A page gets only tags that can neither run nor load anything, and links that lead out of it.
pub fn page(input: &[u8], _: &Scratch) {
    const TAGS: &str =
        "p h1 h2 h3 h4 h5 h6 blockquote pre code ul ol li em strong del a br hr input table thead tbody tr th td";
    const ATTRIBUTES: &str = "href= title= class= start= type= disabled= checked= /";
    let html = nightjar_web::markdown::to_html(&stretched(input));
    for tag in html.split('<').skip(1).map(|rest| rest.split_once('>').unwrap().0) {
        let unquoted = tag.split('"').step_by(2).collect::<Vec<_>>().join(" ");
        let mut words = unquoted.trim_start_matches('/').split_whitespace();
        assert!(words.next().is_some_and(|name| TAGS.split(' ').any(|known| known == name)), "<{tag}>");
        assert!(words.all(|name| ATTRIBUTES.split(' ').any(|known| known == name)), "<{tag}>");
        if let Some(address) = tag.to_lowercase().strip_prefix("a href=\"") {
            assert!(
                ["http://", "https://", "mailto:", "tel:"].iter().any(|scheme| address.starts_with(scheme)),
                "<{tag}>"
            );
        }
    }
}

/// The text of a page holds none of its scripts.
pub fn readable(input: &[u8], _: &Scratch) {
    // The fuzzer would learn a fixed word, and write it as text.
    let word = format!("{:x}", rand::random::<u128>());
    let html = format!("<script>{word}()</script>{}", stretched(input));
    assert!(!nightjar_tools::web::page(&html, &"https://page.example/a/b".parse().unwrap()).contains(&word));
}

/// What the owner typed comes back from Slack's escapes, and no address is lost from its wrapping.
pub fn slack_text(input: &[u8], _: &Scratch) {
    let typed = text(input);
    assert_eq!(slack::words(&html_escape::encode_text(&typed)), typed);
    let words = slack::words(&typed);
    assert!(typed.contains(['&', '|']) || keeps_letters(&typed, &words), "{words:?}");
}

//! One parse and one splitter for every platform. A platform adds only a [`Dialect`].

mod events;
mod parse;
mod split;
mod table;

use std::{ops::Range, sync::Arc};

use nightjar_outbox::{Format, Part};

pub use events::events;

/// Text as the reader sees it. Lists, headings and tables have already become plain lines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    text: String,
    /// Each style holds up to its offset, from the offset before.
    styles: Vec<(usize, Style)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Style {
    pub bold: bool,
    pub italic: bool,
    pub struck: bool,
    pub quoted: bool,
    pub code: Option<Code>,
    pub link: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Code {
    Inline,
    Block { language: Arc<str> },
}

#[derive(Clone, Copy, Debug)]
pub struct Span<'a> {
    pub text: &'a str,
    pub style: &'a Style,
}

/// How a platform writes styled text.
pub trait Dialect {
    /// The longest message, in UTF-16 units.
    const LIMIT: usize;
    /// Whether the markup counts towards the limit, or only what the reader sees.
    const MARKUP_COUNTS: bool;

    fn render(spans: &[Span<'_>]) -> String;
}

impl Document {
    pub fn new(text: &str, format: Format) -> Self {
        let parsed = (format == Format::Markdown).then(|| parse::parse(text));
        // Markdown can consist of nothing visible, such as a lone link definition.
        parsed.filter(|document| !document.text.trim().is_empty()).unwrap_or_else(|| {
            let mut document = Self::default();
            document.push(text, &Style::default());
            document
        })
    }

    /// What the reader sees.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn parts<D: Dialect>(&self) -> Vec<Part> {
        split::split::<D>(self)
    }

    fn push(&mut self, text: &str, style: &Style) {
        self.text += text;
        match self.styles.last_mut() {
            _ if text.is_empty() => {}
            Some((end, last)) if last == style => *end = self.text.len(),
            _ => self.styles.push((self.text.len(), style.clone())),
        }
    }

    fn drop_final_newline(&mut self) {
        if let Some((end, _)) = self.styles.last_mut().filter(|_| self.text.ends_with('\n')) {
            *end -= 1;
            self.text.pop();
        }
        let starts = self.styles.iter().rev().nth(1).map_or(0, |(end, _)| *end);
        self.styles.pop_if(|(end, _)| *end == starts);
    }

    fn spans(&self, range: Range<usize>) -> Vec<Span<'_>> {
        let first = self.styles.partition_point(|(end, _)| *end <= range.start);
        let mut start = range.start;
        let spans = self.styles[first..].iter().map_while(|(end, style)| {
            let piece = start..range.end.min(*end);
            start = piece.end;
            (!piece.is_empty()).then(|| Span { text: &self.text[piece], style })
        });
        spans.collect()
    }
}

/// An address with nothing in it that could end a link's markup.
pub(crate) fn encode_link(address: &str) -> String {
    let encode = |c: char| match c {
        '\0'..=' ' | '<' | '>' | '(' | ')' | '`' | '*' | '|' | '\\' => format!("%{:02X}", u32::from(c)),
        _ => c.into(),
    };
    address.chars().map(encode).collect()
}

/// Without markup, a link's address follows its text.
fn plain(spans: &[Span<'_>]) -> String {
    let mut text = String::new();
    for run in spans.chunk_by(|a, b| a.style.link == b.style.link) {
        let label: String = run.iter().map(|span| span.text).collect();
        text += &label;
        if let Some(link) = run[0].style.link.as_deref().filter(|link| *link != label) {
            text += &format!(" ({link})");
        }
    }
    text
}

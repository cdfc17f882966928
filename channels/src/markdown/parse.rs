//! Markdown to styled lines.

use std::{mem, sync::Arc};

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Tag, TagEnd};

use super::{Code, Document, Style, table};

/// Deeper lists are not indented further: a phone has no room, and the text would grow quadratically.
const DEEPEST_INDENT: usize = 4;
const LONGEST_LANGUAGE: usize = 20;
/// A longer address is shown as text, which can be split.
const LONGEST_LINK: usize = 1000;

pub(super) fn parse(markdown: &str) -> Document {
    let mut writer = Writer::default();
    super::events(markdown).for_each(|event| writer.event(event));
    writer.document
}

#[derive(Default)]
struct Writer {
    document: Document,
    style: Style,
    /// For each open tag: the style to return to, and text to write when it closes.
    open: Vec<(Style, String)>,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u64>>,
    /// Line breaks that are due before any further text.
    breaks: usize,
    /// A list marker was just written, so the item's first block stays on its line.
    after_marker: bool,
    /// The text around the table that is being read, and its cells so far.
    table: Option<(Document, Vec<Vec<Document>>)>,
}

impl Writer {
    fn event(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Code(text) => {
                let outer = self.style.code.replace(Code::Inline);
                self.write(&text);
                self.style.code = outer;
            }
            // HTML stays text.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text),
            Event::SoftBreak | Event::HardBreak => self.write("\n"),
            Event::TaskListMarker(ticked) => self.write(if ticked { "☑ " } else { "☐ " }),
            Event::Rule => {
                self.break_block();
                self.write("———");
                self.break_block();
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        let (outer, mut suffix) = (self.style.clone(), String::new());
        if is_block(tag.to_end()) {
            self.break_block();
        }
        match tag {
            Tag::Heading { .. } | Tag::Strong => self.style.bold = true,
            Tag::Emphasis => self.style.italic = true,
            Tag::Strikethrough => self.style.struck = true,
            Tag::BlockQuote(_) => self.style.quoted = true,
            Tag::CodeBlock(kind) => self.style.code = Some(Code::Block { language: language(&kind).into() }),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => self.marker(),
            Tag::Link { link_type: LinkType::Email, .. } if self.style.link.is_some() => {}
            Tag::Link { dest_url, link_type: LinkType::Email, .. } => {
                self.style.link = Some(format!("mailto:{dest_url}").into()).filter(|_| dest_url.len() <= LONGEST_LINK);
            }
            Tag::Link { dest_url, link_type, .. } | Tag::Image { dest_url, link_type, .. } => {
                if self.style.link.is_none() && is_safe_link(&dest_url) {
                    self.style.link = Some((*dest_url).into());
                } else if link_type != LinkType::Autolink && !dest_url.is_empty() {
                    suffix = format!(" ({dest_url})");
                }
            }
            Tag::Table(_) => {
                self.flush_breaks();
                self.table = Some((mem::take(&mut self.document), Vec::new()));
            }
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(|(_, rows)| rows.push(Vec::new())),
            _ => {}
        }
        self.open.push((outer, suffix));
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Item => self.after_marker = false,
            TagEnd::CodeBlock | TagEnd::HtmlBlock => self.document.drop_final_newline(),
            TagEnd::Link | TagEnd::Image => self.label_if_empty(),
            TagEnd::TableCell => {
                let row = self.table.as_mut().and_then(|(_, rows)| rows.last_mut());
                row.into_iter().for_each(|row| row.push(mem::take(&mut self.document)));
            }
            TagEnd::Table => {
                let (around, rows) = self.table.take().unwrap_or_default();
                self.document = around;
                table::write(&mut self.document, &rows);
            }
            _ => {}
        }
        let (outer, suffix) = self.open.pop().unwrap_or_default();
        self.style = outer;
        self.write(&suffix);
        if is_block(tag) {
            self.break_block();
        }
    }

    /// A link with no text shows its address.
    fn label_if_empty(&mut self) {
        let shown = self.document.styles.last().and_then(|(_, style)| style.link.as_ref());
        if let Some(link) = self.style.link.clone().filter(|link| shown != Some(link)) {
            self.write(&link);
        }
    }

    fn marker(&mut self) {
        self.after_marker = false;
        self.break_block();
        let indent = "   ".repeat(self.lists.len().saturating_sub(1).min(DEEPEST_INDENT));
        let marker = match self.lists.last_mut() {
            Some(Some(number)) => format!("{indent}{}. ", mem::replace(number, *number + 1)),
            _ => format!("{indent}• "),
        };
        self.write(&marker);
        self.after_marker = true;
    }

    fn break_block(&mut self) {
        if !self.after_marker {
            self.breaks = self.breaks.max(if self.lists.is_empty() { 2 } else { 1 });
        }
    }

    fn flush_breaks(&mut self) {
        let breaks = mem::take(&mut self.breaks);
        if let Some((_, before)) = self.document.styles.last() {
            let between = Style { quoted: before.quoted && self.style.quoted, ..Style::default() };
            self.document.push(&"\n".repeat(breaks), &between);
        }
    }

    fn write(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        self.flush_breaks();
        self.after_marker = false;
        // A link keeps the style in which it began, because every change of style would repeat its address.
        let is_same_link =
            |last: &&Style| last.link.as_ref().zip(self.style.link.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
        let begun = self.document.styles.last().map(|(_, last)| last).filter(is_same_link).cloned();
        self.document.push(text, begun.as_ref().unwrap_or(&self.style));
    }
}

fn is_block(tag: TagEnd) -> bool {
    use TagEnd::{BlockQuote, CodeBlock, Heading, HtmlBlock, List, Paragraph, Table};
    matches!(tag, Paragraph | Heading(_) | BlockQuote(_) | CodeBlock | HtmlBlock | List(_) | Table)
}

/// Other schemes can make the reader's app act, as `tg://` does. Discord takes no other spelling of these for a link.
fn is_safe_link(address: &str) -> bool {
    ["http://", "https://", "mailto:"].iter().any(|scheme| address.starts_with(scheme))
        && super::encode_link(address).len() <= LONGEST_LINK
        && url::Url::parse(address).is_ok()
}

fn language<'a>(kind: &'a CodeBlockKind<'_>) -> &'a str {
    let CodeBlockKind::Fenced(info) = kind else { return "" };
    let word = info.split([' ', ',']).next().unwrap_or_default();
    let is_name = word.chars().all(|c| c.is_ascii_alphanumeric() || "+#-_.".contains(c));
    if is_name && word.len() <= LONGEST_LANGUAGE { word } else { "" }
}

//! Cuts a document into messages. It cuts the text and renders afterwards, so every part's markup is balanced.

use nightjar_outbox::Part;
use unicode_segmentation::UnicodeSegmentation;

use super::{Dialect, Document, plain};

/// The best place first.
const BOUNDARIES: [&str; 5] = ["\n\n", "\n", ". ", "。", " "];

pub(super) fn split<D: Dialect>(document: &Document) -> Vec<Part> {
    let (mut parts, mut start) = (Vec::new(), 0);
    while start < document.text.len() {
        let mut budget = D::LIMIT;
        start = loop {
            let end = start + cut(&document.text[start..], budget);
            let spans = document.spans(start..start + document.text[start..end].trim_end().len());
            let (markup, plain) = (D::render(&spans), plain(&spans));
            // The plain form must fit too: it is sent if the markup is refused.
            let size = units(&plain).max(if D::MARKUP_COUNTS { units(&markup) } else { 0 });
            if size <= D::LIMIT || budget <= 1 {
                // Platforms refuse a message of white space.
                parts.extend((!spans.is_empty()).then_some(Part::Text { markup: Some(markup), plain }));
                break end;
            }
            budget = (units(&document.text[start..end]) * D::LIMIT / size).clamp(1, budget - 1);
        };
    }
    parts
}

fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// How many bytes of `text` go into a part of `budget` units: one character at least.
fn cut(text: &str, budget: usize) -> usize {
    let mut used = 0;
    let overflow = text.char_indices().find(|&(offset, c)| {
        used += c.len_utf16();
        used > budget && offset > 0
    });
    let Some((most, next)) = overflow else { return text.len() };
    let after = |boundary: &&str| text[..most].rfind(boundary).map(|at| at + boundary.len());
    let sensible = BOUNDARIES.iter().filter_map(after).find(|&end| end > most / 2);
    let whole_grapheme = || text[..most + next.len_utf8()].grapheme_indices(true).next_back().map(|(at, _)| at);
    sensible.or_else(whole_grapheme).filter(|&end| end > 0).unwrap_or(most)
}

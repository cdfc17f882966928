//! The one way in which Markdown is read, for chats and for pages.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// The parser fills every short row up to its table's width, so a few kilobytes can become a million cells.
const MOST_CELLS: usize = 100_000;
/// The parser visits every open quote and list for each line.
const DEEPEST: usize = 200;

/// Markdown that would take far more than linear time or memory is one code block, as it was written.
pub fn events(markdown: &str) -> Box<dyn Iterator<Item = Event<'_>> + '_> {
    if is_too_complex(markdown) {
        let start = Event::Start(Tag::CodeBlock(CodeBlockKind::Indented));
        return Box::new([start, Event::Text(markdown.into()), Event::End(TagEnd::CodeBlock)].into_iter());
    }
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Box::new(Parser::new_ext(markdown, options))
}

/// By upper bounds, since it must be known before parsing.
fn is_too_complex(markdown: &str) -> bool {
    let (mut columns, mut cells) = (0, 0);
    markdown.lines().any(|line| {
        // An empty line ends a table.
        columns = if line.is_empty() { 0 } else { columns };
        // The parser takes a lone carriage return for the end of a line too.
        line.split('\r').any(|line| {
            columns = line.matches('|').count().max(columns);
            cells += columns;
            let markers = line.bytes().take_while(|byte| b" \t>-+*.)0123456789".contains(byte));
            cells > MOST_CELLS || markers.filter(|byte| b" \t>".contains(byte)).count() > DEEPEST
        })
    })
}

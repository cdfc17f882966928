//! Discord's Markdown. Mentions are kept from being live by `allowed_mentions`, not here.

use crate::markdown::{Code, Dialect, Span, encode_link};

/// Takes no room, and keeps two marks from being read as one.
const SEPARATOR: char = '\u{200B}';

/// A message's own text.
pub struct Content;

/// The text of an embed, which may be longer.
pub struct Embed;

impl Dialect for Content {
    const LIMIT: usize = 2000;
    const MARKUP_COUNTS: bool = true;

    fn render(spans: &[Span<'_>]) -> String {
        let mut out = String::new();
        for run in spans.chunk_by(|a, b| a.style.quoted == b.style.quoted) {
            let mut text = String::new();
            run.iter().for_each(|span| append(&mut text, &styled(span)));
            if run[0].style.quoted {
                let lines: Vec<_> = text.split('\n').map(|line| format!("> {line}")).collect();
                text = format!("{}{}", if out.is_empty() || out.ends_with('\n') { "" } else { "\n" }, lines.join("\n"));
            }
            append(&mut out, &text);
        }
        out
    }
}

impl Dialect for Embed {
    const LIMIT: usize = 4096;
    const MARKUP_COUNTS: bool = true;

    fn render(spans: &[Span<'_>]) -> String {
        Content::render(spans)
    }
}

fn append(out: &mut String, more: &str) {
    let is_mark = |c: char| "*~`".contains(c);
    if out.ends_with(is_mark) && more.starts_with(is_mark) {
        out.push(SEPARATOR);
    }
    *out += more;
}

fn styled(&Span { text, style }: &Span<'_>) -> String {
    if let Some(Code::Block { language }) = &style.code {
        // Nothing can be escaped in a fence, so one inside it is pulled apart.
        return format!(
            "```{language}\n{}\n```",
            text.replace("```", &format!("`{SEPARATOR}`{SEPARATOR}`{SEPARATOR}"))
        );
    }
    // A mark must touch what it marks.
    let core = text.trim();
    if core.is_empty() {
        return text.into();
    }
    let (before, after) = (&text[..text.len() - text.trim_start().len()], &text[text.trim_end().len()..]);
    let inner = match (&style.link, &style.code) {
        (Some(link), _) if link.starts_with("mailto:") => match link.strip_prefix("mailto:") {
            Some(address) if address != core => escape(&format!("{core} ({address})")),
            _ => escape(core),
        },
        (Some(link), _) if **link == *core => format!("<{}>", encode_link(link)),
        (Some(link), _) => format!("[{}](<{}>)", escape(core), encode_link(link)),
        (None, Some(_)) if !core.contains('`') => format!("`{core}`"),
        (None, Some(_)) if !core.contains("``") => format!("`` {core} ``"),
        (None, _) => escape_around_addresses(core),
    };
    let marks = [(style.struck, "~~"), (style.bold, "**"), (style.italic, "*")];
    let marked = marks.iter().filter(|(set, _)| *set).fold(inner, |inner, (_, mark)| format!("{mark}{inner}{mark}"));
    format!("{before}{marked}{after}")
}

/// A backslash inside an address would become part of it.
fn escape_around_addresses(mut text: &str) -> String {
    let mut out = String::new();
    let start = |text: &str| {
        let is_scheme = |at: &usize| text[*at..].starts_with("https://") || text[*at..].starts_with("http://");
        text.match_indices("http").map(|(at, _)| at).find(is_scheme)
    };
    while let Some((before, rest)) = start(text).map(|at| text.split_at(at)) {
        let end = rest.find(|c: char| c.is_whitespace() || "<>`*|\\\"[]".contains(c)).unwrap_or(rest.len());
        let mut address = rest[..end].trim_end_matches(['.', ',', ';', ':', '!', '?', '\'']);
        if !address.contains('(') {
            address = address.trim_end_matches(')');
        }
        out += &format!("{}<{address}>", escape(before));
        text = &rest[address.len()..];
    }
    out + &escape(text)
}

fn escape(text: &str) -> String {
    let (mut out, mut starts_line) = (String::with_capacity(text.len()), true);
    for c in text.chars() {
        if "\\*_~`|[]<".contains(c) || (starts_line && "#->".contains(c)) {
            out.push('\\');
        }
        out.push(c);
        starts_line = c == '\n' || (starts_line && c == ' ');
    }
    out
}

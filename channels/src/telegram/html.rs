use html_escape::{encode_double_quoted_attribute, encode_text};

use crate::markdown::{Code, Dialect, Span};

/// Telegram's HTML.
pub struct Html;

impl Dialect for Html {
    const LIMIT: usize = 4096;
    const MARKUP_COUNTS: bool = false;

    fn render(spans: &[Span<'_>]) -> String {
        let runs = spans.chunk_by(|a, b| a.style.quoted == b.style.quoted);
        runs.map(|run| wrap(run[0].style.quoted, "blockquote", run.iter().map(span).collect())).collect()
    }
}

fn span(&Span { text, style }: &Span<'_>) -> String {
    let text = encode_text(text).into_owned();
    // Telegram lets no other style overlap code.
    let inner = match (&style.code, &style.link) {
        (_, Some(link)) => format!("<a href=\"{}\">{text}</a>", encode_double_quoted_attribute(link)),
        (Some(Code::Inline), None) => return wrap(true, "code", text),
        (Some(Code::Block { language }), None) if language.is_empty() => return wrap(true, "pre", text),
        (Some(Code::Block { language }), None) => {
            return format!("<pre><code class=\"language-{language}\">{text}</code></pre>");
        }
        (None, None) => text,
    };
    wrap(style.bold, "b", wrap(style.italic, "i", wrap(style.struck, "s", inner)))
}

fn wrap(wanted: bool, tag: &str, inner: String) -> String {
    if wanted { format!("<{tag}>{inner}</{tag}>") } else { inner }
}

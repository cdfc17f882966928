use serde_json::{Value, json};

use crate::markdown::{Code, Dialect, Span, encode_link};

/// Slack's `rich_text` block, as JSON. Its text is never parsed, so nothing in it can become a mention or a style.
pub struct RichText;

impl Dialect for RichText {
    const LIMIT: usize = 4000;
    const MARKUP_COUNTS: bool = false;

    fn render(spans: &[Span<'_>]) -> String {
        let runs: Vec<_> = spans.chunk_by(|a, b| container(a) == container(b)).collect();
        let containers = runs.iter().enumerate().filter_map(|(index, run)| {
            let mut run = run.to_vec();
            // A container begins on a line of its own, which stands for one line break.
            if index > 0 && container(&runs[index - 1][0]) != SECTION {
                run[0].text = run[0].text.strip_prefix('\n').unwrap_or(run[0].text);
            }
            let elements: Vec<_> = run.iter().filter(|span| !span.text.is_empty()).map(element).collect();
            (!elements.is_empty()).then(|| json!({ "type": container(&run[0]), "elements": elements }))
        });
        json!({ "type": "rich_text", "elements": Value::from_iter(containers) }).to_string()
    }
}

const SECTION: &str = "rich_text_section";

fn container(span: &Span<'_>) -> &'static str {
    match span.style.code {
        Some(Code::Block { .. }) => "rich_text_preformatted",
        _ if span.style.quoted => "rich_text_quote",
        _ => SECTION,
    }
}

fn element(&Span { text, style }: &Span<'_>) -> Value {
    let mut element = match &style.link {
        Some(link) => json!({ "type": "link", "url": encode_link(link), "text": text }),
        None => json!({ "type": "text", "text": text }),
    };
    let is_code = style.code == Some(Code::Inline);
    for (name, set) in [("bold", style.bold), ("italic", style.italic), ("strike", style.struck), ("code", is_code)] {
        if set {
            element["style"][name] = json!(true);
        }
    }
    element
}

use nightjar_channels::{markdown::Document, telegram::Html};
use nightjar_outbox::{Format, Part};
use nightjar_testkit::telegram::visible;
use proptest::prelude::*;

fn html(markdown: &str) -> Vec<String> {
    let markup = |part| match part {
        Part::Text { markup, .. } => markup.unwrap(),
        Part::File(_) => unreachable!(),
    };
    Document::new(markdown, Format::Markdown).parts::<Html>().into_iter().map(markup).collect()
}

#[test]
fn markdown_becomes_telegram_html() {
    for (markdown, expected) in [
        ("# Plan\n\n**a** *b* ~~c~~ `d<e`", "<b>Plan</b>\n\n<b>a</b> <i>b</i> <s>c</s> <code>d&lt;e</code>"),
        ("- a\n  1. b\n  2. c\n- [x] d\n\nend", "• a\n   1. b\n   2. c\n• ☑ d\n\nend"),
        ("> a\n>\n> > b\n\nc", "<blockquote>a\n\nb</blockquote>\n\nc"),
        ("```rust\nif a < b {}\n```\nc", "<pre><code class=\"language-rust\">if a &lt; b {}</code></pre>\n\nc"),
        ("```\"><b>\nx\n```", "<pre>x</pre>"),
        ("[a](https://x.example/?a=1&b=\"2\")", "<a href=\"https://x.example/?a=1&amp;b=&quot;2&quot;\">a</a>"),
        (
            "[a](tg://user?id=1) ![](https://x.example/i)",
            "a (tg://user?id=1) <a href=\"https://x.example/i\">https://x.example/i</a>",
        ),
        ("<script>alert(1)</script> & snake_case_name", "&lt;script&gt;alert(1)&lt;/script&gt; &amp; snake_case_name"),
        ("|a|b|\n|-|-|\n|one|2|", "<pre>a    b\none  2</pre>"),
        (
            "|Train|Note|\n|-|-|\n|ICE 1|a remark that is too wide for a phone|",
            "<b>Train:</b> ICE 1\n<b>Note:</b> a remark that is too wide for a phone",
        ),
        ("[only]: https://x.example", "[only]: https://x.example"),
    ] {
        assert_eq!(html(markdown), [expected], "{markdown}");
    }
}

#[test]
fn a_split_falls_between_paragraphs_and_never_inside_an_emoji() {
    let (first, second) = ("a ".repeat(1500), "b ".repeat(1500));
    assert_eq!(html(&format!("{first}\n\n{second}")), [first.trim(), second.trim()]);
    let family = "👨‍👩‍👧";
    assert!(html(&format!("x{}", family.repeat(1000)))[1].starts_with(family));
}

/// Markdown of the awkward kind: syntax, long runs and wide characters in any order.
pub fn any_markdown() -> impl Strategy<Value = String> {
    let syntax = [
        "**",
        "*",
        "_",
        "`",
        "```",
        "```rust\n",
        "\n",
        "\n\n",
        " ",
        "> ",
        "- ",
        "1. ",
        "# ",
        "[",
        "](https://x.example/)",
        "|",
        "\n|-|-|\n",
        "<",
        ">",
        "&",
        "<b>",
        "~~",
        "\\",
        "😀",
        "語",
        "word",
        "@everyone",
        "<!channel>",
    ];
    let piece = (proptest::sample::select(syntax.to_vec()), prop_oneof![8 => Just(1), 1 => 1..1500_usize]);
    proptest::collection::vec(piece, 1..40).prop_map(|pieces| pieces.iter().map(|(s, n)| s.repeat(*n)).collect())
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn telegram_accepts_every_part_and_no_character_is_lost(markdown in any_markdown()) {
        let parts: Vec<_> = html(&markdown).iter().map(|part| visible(part).unwrap()).collect();
        for part in &parts {
            prop_assert!((1..=4096).contains(&part.trim().encode_utf16().count()));
        }
        let document = Document::new(&markdown, Format::Markdown);
        prop_assert_eq!(parts.concat().replace(char::is_whitespace, ""), document.text().replace(char::is_whitespace, ""));
        prop_assert!(parts.concat().matches('語').count() >= markdown.matches('語').count() || markdown.contains(['|', '`', '~', '[']));
    }
}

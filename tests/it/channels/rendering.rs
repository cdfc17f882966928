use nightjar_channels::{
    discord::{Content, Embed},
    markdown::{Dialect, Document},
    slack::RichText,
};
use nightjar_outbox::Format;
use nightjar_testkit::{discord, slack};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::markdown::any_markdown;

fn markup<D: Dialect>(document: &Document) -> Vec<String> {
    document.parts::<D>().iter().map(|part| part.markup().unwrap().into()).collect()
}

fn ink(text: &str) -> String {
    text.replace(char::is_whitespace, "")
}

#[test]
fn markdown_becomes_discords() {
    for (markdown, expected) in [
        ("# Plan\n\n**a** *b* ~~c~~ `d_e` f_g_", "**Plan**\n\n**a** *b* ~~c~~ `d_e` f\\_g\\_"),
        ("**a *b***", "**a** ***b***"),
        ("> a\n> b\n\nc", "> a\n> b\n\nc"),
        ("````md\n```\n````", "```md\n`\u{200B}`\u{200B}`\u{200B}\n```"),
        ("``a`b``", "`` a`b ``"),
        (
            "[a](https://x.example/(b)) https://x.example/a_b.",
            "[a](<https://x.example/%28b%29>) <https://x.example/a_b>.",
        ),
        ("\\# ||secret|| \\<@1>", "\\# \\|\\|secret\\|\\| \\<@1>"),
    ] {
        assert_eq!(markup::<Content>(&Document::new(markdown, Format::Markdown)), [expected], "{markdown}");
    }
}

#[test]
fn markdown_becomes_slacks_rich_text() {
    let document = Document::new("**a** [b](https://x.example)\n\n```\n<!here>\n```", Format::Markdown);
    let section = json!([
        { "type": "text", "text": "a", "style": { "bold": true } },
        { "type": "text", "text": " " },
        { "type": "link", "url": "https://x.example", "text": "b" },
        { "type": "text", "text": "\n\n" },
    ]);
    let expected = json!([
        { "type": "rich_text_section", "elements": section },
        { "type": "rich_text_preformatted", "elements": [{ "type": "text", "text": "<!here>" }] },
    ]);
    assert_eq!(serde_json::from_str::<Value>(&markup::<RichText>(&document)[0]).unwrap()["elements"], expected);
}

proptest! {
    #![proptest_config(crate::seeded(120))]

    #[test]
    fn slack_accepts_every_part_and_no_character_is_lost(markdown in any_markdown()) {
        let document = Document::new(&markdown, Format::Markdown);
        let visible = |part: &String| slack::visible(&serde_json::from_str(part).unwrap()).unwrap();
        let parts: Vec<_> = markup::<RichText>(&document).iter().map(visible).collect();
        for part in &parts {
            prop_assert!((1..=4000).contains(&ink(part).chars().count()));
        }
        prop_assert_eq!(ink(&parts.concat()), ink(document.text()));
    }

    #[test]
    fn discord_accepts_every_part_and_no_character_is_lost(markdown in any_markdown(), is_card: bool) {
        let document = Document::new(&markdown, if is_card { Format::Plain } else { Format::Markdown });
        let (parts, limit) = if is_card { (markup::<Embed>(&document), 4096) } else { (markup::<Content>(&document), 2000) };
        let mut seen = String::new();
        for part in &parts {
            prop_assert!((1..=limit).contains(&part.trim().encode_utf16().count()));
            seen += &discord::visible(part).map_err(|why| TestCaseError::fail(format!("{why} in {part:?}")))?;
        }
        prop_assert_eq!(ink(&seen), ink(document.text()));
    }
}

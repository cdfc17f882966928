//! Answers that the owner types. The Host reads them; the model never decides what a "yes" was for.

use std::time::Duration;

use nightjar_store::{Conn, InputId, Result, inbox};

use super::{Answer, Card, CardId, CardKind, CardState, Scope};
use crate::{deliveries, intake::OwnerMessage};

/// A "yes" typed sooner than this after a card appeared was meant for something else.
const TIME_TO_READ: Duration = Duration::from_secs(3);

const YES: [&str; 6] = ["yes", "y", "ok", "okay", "approve", "approved"];
const NO: [&str; 4] = ["no", "n", "deny", "denied"];

/// Letter, digit, letter, digit: no word looks like that. Neighbouring cards get unlike codes.
pub(super) fn code(id: CardId) -> String {
    const LETTERS: &[u8] = b"ABCDEFGHJKMNPQRSTUVWXYZ";
    const DIGITS: &[u8] = b"23456789";
    let mut rest = usize::try_from(id.0).unwrap_or_default().wrapping_mul(7919);
    let next = |alphabet: &[u8]| {
        let character = char::from(alphabet[rest % alphabet.len()]);
        rest /= alphabet.len();
        character
    };
    [LETTERS, DIGITS, LETTERS, DIGITS].map(next).iter().collect()
}

pub(crate) enum Typed {
    Answer(Box<Card>, Answer),
    /// A card's code, with nothing that answers it.
    CodeAlone(Box<Card>),
}

/// What `message`, stored as `input`, says to a card, if anything.
pub(crate) async fn read(conn: &mut Conn, input: InputId, message: &OwnerMessage) -> Result<Option<Typed>> {
    let body = &message.body;
    // Forwarded words are data, so `text` is empty for them.
    let text = body.text.trim();
    if text.is_empty() || body.edited || !body.attachments.is_empty() {
        return Ok(None);
    }
    let answering = |card: Card, answer: Option<Answer>| answer.map(|answer| Typed::Answer(card.into(), answer));
    if let Some((code, rest)) = split_code(text)
        && let Some(card) = super::with_code(conn, code).await?
    {
        let answer = addressed(&card, rest);
        return Ok(if rest.is_empty() { Some(Typed::CodeAlone(card.into())) } else { answering(card, answer) });
    }
    if let Some(replied_to) = &body.reply_to_id {
        let Some(card) = deliveries::card_in(conn, &message.route, replied_to).await? else { return Ok(None) };
        let answer = addressed(&card, text);
        return Ok(answering(card, answer));
    }
    // Where a reply opens a thread, as on Slack.
    if let Some(card) = deliveries::card_heading(conn, &message.route).await? {
        let answer = addressed(&card, text);
        return Ok(answering(card, answer));
    }
    let Some(card) = newest_before(conn, input, message).await? else { return Ok(None) };
    let answer = bare(&card, text);
    Ok(answering(card, answer))
}

/// A code at the start, or as the second of two words.
fn split_code(text: &str) -> Option<(&str, &str)> {
    let separator = |c: char| c.is_whitespace() || ":,".contains(c);
    let is_code = |word: &str| {
        matches!(word.as_bytes(), [a, b, c, d]
            if a.is_ascii_alphabetic() && b.is_ascii_digit() && c.is_ascii_alphabetic() && d.is_ascii_digit())
    };
    let (first, rest) = text.split_once(separator).unwrap_or((text, ""));
    let rest = rest.trim_start_matches(separator);
    [(first, rest), (rest, first)].into_iter().find(|(code, _)| is_code(code))
}

/// The open card that, in the platform's own order, stood last in the chat when `message` was written.
async fn newest_before(conn: &mut Conn, input: InputId, message: &OwnerMessage) -> Result<Option<Card>> {
    let Some(order) = message.body.order else { return Ok(None) };
    let Some(shown) = deliveries::newest_if_open_card(conn, &message.route, order).await? else { return Ok(None) };
    let Some(card) = super::get(conn, shown.card_id).await? else { return Ok(None) };
    let was_read = card.kind == CardKind::Prompt || message.sent_at.since(shown.shown_at) >= TIME_TO_READ;
    let owner_wrote_since = inbox::owner_order_before(conn, input, &message.route).await? > Some(shown.platform_order);
    Ok((was_read && !owner_wrote_since).then_some(card))
}

fn normal(text: &str) -> String {
    text.trim().trim_end_matches(['.', '!']).to_lowercase()
}

/// A choice's number or label, or yes or no to an approval.
fn chosen(card: &Card, text: &str) -> Option<Answer> {
    let word = normal(text);
    let numbered = word.parse::<usize>().ok().and_then(|number| card.choices.get(number.checked_sub(1)?));
    // A label comes first, because a choice may itself be a number. A lone "Skip" has no number to speak of.
    let labelled = card.choices.iter().find(|choice| normal(&choice.label) == word);
    match labelled.or(numbered.filter(|_| card.choices.len() > 1 || card.kind == CardKind::Notice)) {
        Some(choice) => Some(choice.answer.clone()),
        None if card.kind != CardKind::Approval => None,
        None if YES.contains(&word.as_str()) => Some(Answer::Approve(Scope::Once)),
        None => NO.contains(&word.as_str()).then_some(Answer::Deny { reason: None }),
    }
}

/// Text that names no card.
fn bare(card: &Card, text: &str) -> Option<Answer> {
    let word = normal(text);
    let is_short_answer = ["yes", "no"].contains(&word.as_str()) || word.parse::<u32>().is_ok();
    match card.kind {
        // A "yes" here is for whatever came before the notice.
        CardKind::Notice | CardKind::Connection | CardKind::HandOff => None,
        CardKind::Prompt => addressed(card, text),
        CardKind::Question if is_short_answer => addressed(card, text),
        // "ok" is said to anything.
        CardKind::Approval if word.starts_with("ok") => None,
        CardKind::Question | CardKind::Approval => chosen(card, text),
    }
}

/// Text that is meant for this card. What does not answer it, such as "make it shorter", is chat.
fn addressed(card: &Card, text: &str) -> Option<Answer> {
    chosen(card, text).or_else(|| match card.kind {
        CardKind::Notice | CardKind::Connection | CardKind::HandOff => None,
        CardKind::Question if card.state != CardState::Open => None,
        CardKind::Question | CardKind::Prompt => Some(Answer::Text(text.into())),
        CardKind::Approval => {
            let (first, reason) = text.split_once([',', ':', '\n', '.'])?;
            NO.contains(&normal(first).as_str()).then(|| Answer::Deny { reason: Some(reason.trim().into()) })
        }
    })
}

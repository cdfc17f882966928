//! A card as text. Channels add only the buttons.

use icu_properties::{CodePointSetData, props::DefaultIgnorableCodePoint};
use nightjar_store::text::shorten;

use super::{Answer, Card, CardKind, CardState, Scope};

/// The card's message, then how to answer it or what became of it.
pub fn draw(text: &str, card: &Card) -> String {
    let foot = if card.state == CardState::Open { card.instructions() } else { card.status() };
    format!("{text}\n\n{foot}").trim_end().into()
}

impl Card {
    fn instructions(&self) -> String {
        let example = match self.kind {
            CardKind::Notice | CardKind::Prompt | CardKind::Connection => return String::new(),
            CardKind::Approval => "yes",
            CardKind::HandOff => "Continue",
            CardKind::Question => "your answer",
        };
        let line = |(number, choice): (usize, &super::Choice)| match &choice.detail {
            Some(detail) => format!("{number}. {}: {detail}\n", choice.label),
            None => format!("{number}. {}\n", choice.label),
        };
        let choices: String = (1..).zip(&self.choices).map(line).collect();
        format!("{choices}Press, reply to this, or write “{} {example}”.", self.code)
    }

    /// In a few words, what became of it.
    pub fn status(&self) -> String {
        let chosen = self.choices.iter().find(|choice| Some(&choice.answer) == self.answer.as_ref());
        let status = match (self.state, &self.answer) {
            (CardState::Open, _) => "Waiting for an answer".into(),
            (CardState::Expired, _) => "Expired without an answer".into(),
            (CardState::Replaced, _) => "Replaced by a newer version".into(),
            (CardState::Withdrawn, _) => "Withdrawn".into(),
            (_, Some(Answer::Deny { reason: Some(reason) })) => format!("Denied: {}", shorten(reason, 100)),
            (CardState::Denied, _) => "Denied".into(),
            (_, Some(Answer::Approve(Scope::Once))) => "Approved once".into(),
            (_, Some(Answer::Approve(Scope::Asker))) => "Approved, also for this asker's later calls".into(),
            (_, Some(Answer::Approve(Scope::Always))) => "Approved always".into(),
            _ if self.kind == CardKind::Connection && chosen.is_none() => "Connected".into(),
            // Not the text: it may be something that only the Host should keep.
            _ if self.kind == CardKind::Prompt && chosen.is_none() => "Received".into(),
            (_, Some(Answer::Text(text))) => format!("Answered: {}", shorten(text, 100)),
            _ => format!("Chosen: {}", chosen.map_or("", |choice| &choice.label)),
        };
        self.outcome.as_ref().map_or_else(|| status.clone(), |outcome| format!("{status}. {outcome}"))
    }
}

/// Spells out the characters that a reader cannot see, or that reorder what they see.
pub fn visible(text: &str) -> String {
    let ignorable = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let hidden =
        |c: char| ignorable.contains(c) || (c.is_control() && !"\n\t".contains(c)) || "\u{2028}\u{2029}".contains(c);
    text.chars().fold(String::with_capacity(text.len()), |mut shown, c| {
        if hidden(c) {
            shown += &format!("⟨U+{:04X}⟩", u32::from(c));
        } else {
            shown.push(c);
        }
        shown
    })
}

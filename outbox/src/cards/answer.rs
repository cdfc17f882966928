//! Closing a card, and what follows from that in the same transaction.

use std::fmt;

use nightjar_store::{
    ChannelName, Result, Route, SessionId, Tx,
    inbox::{self, Body, NewInput, Origin},
    text::shorten,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Answer, Card, CardId, CardKind, CardState, Choice, NewCard};
use crate::{Message, MessageKind, NewMessage, deliveries, messages};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Answered {
    Taken,
    /// The card was in this state already, and nothing has changed.
    TooLate(CardState),
    NoSuchButton,
}

impl fmt::Display for Answered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Taken => "Got it.",
            Self::TooLate(CardState::Expired) => "That card has expired. Nothing was done.",
            Self::TooLate(CardState::Replaced) => "That card was replaced by a newer version. Nothing was done.",
            Self::TooLate(CardState::Withdrawn) => "That card was withdrawn. Nothing was done.",
            Self::TooLate(_) => "That card has already been answered.",
            Self::NoSuchButton => "There is no such button.",
        })
    }
}

/// Takes the owner's answer, given at `from`. Only the first answer to a card counts.
pub async fn answer(tx: &mut Tx, card: Card, answer: Answer, from: &Route) -> Result<Answered> {
    if card.state != CardState::Open {
        return Ok(Answered::TooLate(card.state));
    }
    // The timer may be late, as after a laptop's sleep.
    if card.expires_at.is_some_and(|deadline| deadline <= tx.now()) {
        expire(tx, &card).await?;
        return Ok(Answered::TooLate(CardState::Expired));
    }
    let state = match &answer {
        Answer::BeginEdit(fields) => return begin_edit(tx, &card, fields, from).await,
        Answer::Deny { .. } => CardState::Denied,
        Answer::Edit { .. } => CardState::Replaced,
        _ => CardState::Answered,
    };
    close(tx, card.id, state, Some((&answer, from.channel))).await?;
    let news = match answer {
        Answer::Approve(_) => "The owner approved this:".into(),
        Answer::Deny { reason: None } => "The owner denied this, so it was not done:".into(),
        Answer::Deny { reason: Some(reason) } => format!("The owner denied this, saying: {reason}"),
        Answer::Edit { field, text } => format!("The owner changed the {field} of this to: {text}"),
        Answer::Skip => "The owner skipped this:".into(),
        Answer::Text(text) => match card.edits {
            Some(draft) => return finish_edit(tx, draft, text, from).await,
            None => format!("The owner answered: {text}"),
        },
        remedy => return apply_remedy(tx, remedy, from).await.map(|()| Answered::Taken),
    };
    // The owner is waiting where they answered, unless that is only the app's list of cards.
    let route = if from.channel == ChannelName::App { &card.route } else { from };
    tell_session(tx, &card, news, route).await?;
    Ok(Answered::Taken)
}

pub(super) async fn expire(tx: &mut Tx, card: &Card) -> Result<()> {
    close(tx, card.id, CardState::Expired, None).await?;
    tell_session(tx, card, "This expired before the owner answered. Nothing was done:".into(), &card.route).await
}

/// Closes a card as `Withdrawn` or `Replaced`, telling no Session. Returns whether it was open.
pub async fn withdraw(tx: &mut Tx, id: CardId, state: CardState) -> Result<bool> {
    close(tx, id, state, None).await
}

pub async fn withdraw_all(tx: &mut Tx, session: SessionId) -> Result<()> {
    for card in super::open(tx, Some(session)).await? {
        withdraw(tx, card.id, CardState::Withdrawn).await?;
    }
    Ok(())
}

pub(super) async fn close(
    tx: &mut Tx,
    id: CardId,
    state: CardState,
    answer: Option<(&Answer, ChannelName)>,
) -> Result<bool> {
    // A prompt for an edit closes with its draft.
    let query = sqlx::query_scalar(
        "UPDATE cards SET state = iif(id = ?1, ?2, 'withdrawn'), answer = iif(id = ?1, ?3, NULL), answered_on = ?4
         WHERE state = 'open' AND (id = ?1 OR edits = ?1) RETURNING id",
    );
    let (answer, channel) = answer.unzip();
    let closed: Vec<CardId> = query.bind(id).bind(state).bind(answer).bind(channel).fetch_all(tx.conn()).await?;
    for card in &closed {
        super::changed(tx, *card).await?;
    }
    Ok(closed.contains(&id))
}

pub(super) async fn tell_session(tx: &mut Tx, card: &Card, news: String, route: &Route) -> Result<()> {
    let Some(session) = card.session_id else { return Ok(()) };
    let shown = messages::get(tx, card.message_id).await?.text;
    let input = NewInput::waking(session, Origin::Card, Body::text(news).with_data("the card", shorten(&shown, 200)));
    inbox::push(tx, NewInput { origin_id: Some(card.id.0), route: Some(route.clone()), ..input }).await?;
    Ok(())
}

async fn apply_remedy(tx: &mut Tx, remedy: Answer, from: &Route) -> Result<()> {
    let message = match remedy {
        Answer::Resend(delivery) => return deliveries::resend(tx, delivery).await,
        Answer::Retry(run) => return inbox::put_back(tx, run).await,
        Answer::Show(text) => NewMessage::new(MessageKind::Speech, from.clone(), text),
        Answer::SendHere(message) => {
            let Message { kind, text, attachments, card_id, .. } = messages::get(tx, message).await?;
            NewMessage { attachments, card: card_id, ..NewMessage::new(kind, from.clone(), text) }
        }
        _ => return Ok(()),
    };
    messages::queue(tx, message).await.map(drop)
}

async fn begin_edit(tx: &mut Tx, draft: &Card, fields: &[String], from: &Route) -> Result<Answered> {
    let Some((usual, others)) = fields.split_first() else { return Ok(Answered::NoSuchButton) };
    for earlier in super::open(tx, None).await?.into_iter().filter(|card| card.edits == Some(draft.id)) {
        withdraw(tx, earlier.id, CardState::Withdrawn).await?;
    }
    let mut text = format!("Send the new {usual} for {}.", draft.code);
    if let Some(other) = others.first() {
        text += &format!(" To change {} instead, begin with its name, as in “{other}: …”.", others.join(" or "));
    }
    let choices = vec![Choice::new("Cancel", Answer::Skip)];
    let prompt = NewCard::new(CardKind::Prompt, NewMessage::notice(from.clone(), text), choices);
    super::raise(tx, NewCard { edits: Some(draft.id), ..prompt }).await?;
    Ok(Answered::Taken)
}

async fn finish_edit(tx: &mut Tx, draft: CardId, text: String, from: &Route) -> Result<Answered> {
    let Some(draft) = super::get(tx, draft).await? else { return Ok(Answered::NoSuchButton) };
    let Some(edit) = draft.edit(&text) else { return Ok(Answered::NoSuchButton) };
    Box::pin(answer(tx, draft, edit, from)).await
}

impl Card {
    /// Reads `text` as the new value of the field that it begins with, or else of the usual one.
    pub fn edit(&self, text: &str) -> Option<Answer> {
        let fields = self.editable_fields();
        let named = text.split_once(':').and_then(|(name, rest)| {
            Some((fields.iter().find(|field| field.eq_ignore_ascii_case(name.trim()))?, rest.trim()))
        });
        let (field, text) = named.or_else(|| Some((fields.first()?, text)))?;
        Some(Answer::Edit { field: field.clone(), text: text.into() })
    }

    pub fn editable_fields(&self) -> &[String] {
        let fields = self.choices.iter().find_map(|choice| match &choice.answer {
            Answer::BeginEdit(fields) => Some(fields.as_slice()),
            _ => None,
        });
        fields.unwrap_or_default()
    }
}

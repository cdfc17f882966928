//! What the owner does, on any channel, enters here.

use std::{fmt, str::FromStr};

use nightjar_store::{
    InputId, Result, Route, RunId, SessionId, Timestamp, Tx,
    inbox::{self, Body, NewInput, Origin},
};

use crate::{
    MessageId, NewMessage,
    cards::{
        self, Answered, connection,
        typed::{self, Typed},
    },
    messages,
};

#[derive(Clone, Debug)]
pub struct OwnerMessage {
    /// The same whenever the platform repeats this message.
    pub source_key: String,
    pub route: Route,
    /// By the platform's clock.
    pub sent_at: Timestamp,
    pub body: Body,
}

impl OwnerMessage {
    /// Stores it as an input, without the sign-in addresses in it, which go to their cards.
    async fn store(&mut self, tx: &mut Tx) -> Result<Option<InputId>> {
        let replies = connection::cut_replies(&mut self.body);
        let input = NewInput {
            source_key: Some(self.source_key.clone()),
            route: Some(self.route.clone()),
            ..NewInput::waking(SessionId::BOT, Origin::Owner, self.body.clone())
        };
        let Some(input) = inbox::push(tx, input).await? else { return Ok(None) };
        if let Some(reply) = replies.last()
            && !connection::take_reply(tx, reply).await?
        {
            let text = "No connection card is waiting for that address. Ask for a new link if you need one.";
            messages::queue(tx, NewMessage::notice(self.route.clone(), text)).await?;
        }
        Ok(Some(input))
    }
}

/// Like [`accept`], for a message whose files are yet to come. Its words go with them, so they answer no card.
pub async fn accept_held(tx: &mut Tx, mut message: OwnerMessage, until: Timestamp) -> Result<Option<InputId>> {
    let Some(input) = message.store(tx).await? else { return Ok(None) };
    inbox::held::hold(tx, input, until).await.map(|()| Some(input))
}

/// Returns `None` for a message that has been accepted before. Acknowledge only after the commit.
pub async fn accept(tx: &mut Tx, mut message: OwnerMessage) -> Result<Option<InputId>> {
    let Some(input) = message.store(tx).await? else { return Ok(None) };
    if connection::was_only_a_reply(&message.body) {
        return inbox::take(tx, input, RunId::HOST).await.map(|()| Some(input));
    }
    let Some(typed) = typed::read(tx, input, &message).await? else { return Ok(Some(input)) };
    inbox::take(tx, input, RunId::HOST).await?;
    let complaint = match typed {
        Typed::CodeAlone(card) => Some(format!("Write your answer after the code, as in “{} yes”.", card.code)),
        Typed::Answer(card, answer) => {
            let answered = cards::answer(tx, *card, answer, &message.route).await?;
            (answered != Answered::Taken).then(|| answered.to_string())
        }
    };
    if let Some(text) = complaint {
        messages::queue(tx, NewMessage::notice(message.route, text)).await?;
    }
    Ok(Some(input))
}

/// A button. Platforms carry it as `message:button`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Press {
    pub message: MessageId,
    pub button: usize,
}

impl fmt::Display for Press {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.message, self.button)
    }
}

impl FromStr for Press {
    type Err = std::num::ParseIntError;

    fn from_str(data: &str) -> Result<Self, Self::Err> {
        let (message, button) = data.split_once(':').unwrap_or((data, ""));
        Ok(Self { message: message.parse()?, button: button.parse()? })
    }
}

/// Does what a button says, once however often it is pressed. `from` is the chat in which it was pressed.
pub async fn press(tx: &mut Tx, press: Press, from: &Route) -> Result<Answered> {
    let sql = "SELECT cards.* FROM messages JOIN cards ON cards.id = card_id WHERE messages.id = ?";
    let card: Option<cards::Card> = sqlx::query_as(sql).bind(press.message).fetch_optional(tx.conn()).await?;
    match card.and_then(|card| Some((card.choices.get(press.button)?.answer.clone(), card))) {
        Some((answer, card)) => cards::answer(tx, card, answer, from).await,
        None => Ok(Answered::NoSuchButton),
    }
}

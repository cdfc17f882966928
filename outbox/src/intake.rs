//! What the owner does, on any channel, enters here.

use std::{fmt, str::FromStr};

use nightjar_store::{
    InputId, Result, Route, SessionId, Tx,
    inbox::{self, Body, NewInput, Origin},
};

use crate::{Action, Message, MessageId, MessageKind, NewMessage, deliveries, messages};

#[derive(Clone, Debug)]
pub struct OwnerMessage {
    /// The same whenever the platform repeats this message.
    pub source_key: String,
    pub route: Route,
    pub body: Body,
}

/// Returns `None` for a message that has been accepted before. Acknowledge only after the commit.
pub async fn accept(tx: &mut Tx, message: OwnerMessage) -> Result<Option<InputId>> {
    let input = NewInput::waking(SessionId::BOT, Origin::Owner, message.body);
    inbox::push(tx, NewInput { source_key: Some(message.source_key), route: Some(message.route), ..input }).await
}

/// A button, as platforms carry it: `message:button`.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pressed {
    Done,
    /// It was pressed before, or is not one of ours.
    Spent,
}

impl fmt::Display for Pressed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Done => "Done.",
            Self::Spent => "That button no longer does anything.",
        })
    }
}

/// Does what a button says, once however often it is pressed.
pub async fn press(tx: &mut Tx, press: Press) -> Result<Pressed> {
    let Some(notice) = messages::spend_buttons(tx, press.message).await? else { return Ok(Pressed::Spent) };
    let Some(button) = notice.buttons.into_iter().nth(press.button) else { return Ok(Pressed::Spent) };
    match button.action {
        Action::Resend(delivery) => deliveries::resend(tx, delivery).await?,
        Action::Retry(run) => inbox::put_back(tx, run).await?,
        Action::Show(text) => {
            messages::queue(tx, NewMessage::new(MessageKind::Speech, notice.route, text)).await?;
        }
        Action::SendHere(message) => {
            let Message { kind, text, buttons, .. } = messages::get(tx, message).await?;
            messages::queue(tx, NewMessage { buttons, ..NewMessage::new(kind, notice.route, text) }).await?;
        }
    }
    Ok(Pressed::Done)
}

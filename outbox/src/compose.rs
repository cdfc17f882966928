//! From a stored message to what a channel sends.

use nightjar_store::{Conn, Result};

use crate::{
    Channel, Format, Message, MessageId, MessageKind, Part, Sending,
    cards::{self, Card, CardState},
    deliveries::Delivery,
    intake::Press,
    messages,
};

/// A message, and its card as it now stands.
pub struct Composed {
    pub message: Message,
    pub card: Option<Card>,
}

impl Composed {
    pub(crate) async fn read(conn: &mut Conn, id: MessageId) -> Result<Self> {
        let message = messages::get(conn, id).await?;
        Self::of(conn, message).await
    }

    pub async fn of(conn: &mut Conn, message: Message) -> Result<Self> {
        let card = match message.card_id {
            Some(card) => cards::get(conn, card).await?,
            None => None,
        };
        Ok(Self { message, card })
    }

    pub fn text(&self) -> String {
        self.card.as_ref().map_or_else(|| self.message.text.clone(), |card| cards::draw(&self.message.text, card))
    }

    /// The labels of the buttons that still work.
    pub fn buttons(&self) -> Vec<String> {
        let open = self.card.iter().filter(|card| card.state == CardState::Open);
        open.flat_map(|card| &card.choices).map(|choice| choice.label.clone()).collect()
    }

    pub(crate) fn parts(&self, channel: &dyn Channel) -> Vec<Part> {
        let format = if self.message.kind == MessageKind::Speech { Format::Markdown } else { Format::Plain };
        let texts = channel.split(&self.text(), format).into_iter();
        let files = self.message.attachments.iter().cloned().map(Part::File);
        // A card's buttons come after everything that they approve.
        if self.card.is_some() { files.chain(texts).collect() } else { texts.chain(files).collect() }
    }

    pub(crate) fn sending(&self, delivery: &Delivery) -> Sending {
        let buttons = self.buttons().into_iter().enumerate().filter(|_| delivery.is_last);
        Sending {
            id: delivery.id,
            message: self.message.id,
            route: delivery.route.clone(),
            part: delivery.part.clone().unwrap_or_else(|| Part::Text { markup: None, plain: self.text() }),
            buttons: buttons.map(|(button, label)| (label, Press { message: self.message.id, button })).collect(),
        }
    }
}

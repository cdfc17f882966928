//! From a stored message to what a channel sends.

use std::io::Cursor;

use nightjar_store::{Attachment, Blobs, Conn, Result};

use crate::{
    Channel, Format, Message, MessageId, MessageKind, Part, Sending,
    cards::{self, Card, CardState},
    deliveries::Delivery,
    intake::Press,
    messages,
};

/// More than this would bury the chat.
const MOST_TEXT_PARTS: usize = 6;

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

    pub(crate) fn text_parts(&self, channel: &dyn Channel) -> Vec<Part> {
        let format = if self.message.kind == MessageKind::Speech { Format::Markdown } else { Format::Plain };
        channel.split(&self.text(), format)
    }

    pub(crate) async fn parts(&self, channel: &dyn Channel, blobs: &Blobs) -> Result<Vec<Part>> {
        let mut texts = self.text_parts(channel);
        if texts.len() > MOST_TEXT_PARTS && self.card.is_none() {
            texts.truncate(1);
            texts.push(Part::File(blobs.put("whole-message.md", Cursor::new(self.text())).await?));
        }
        let files = self.message.attachments.iter().flat_map(|file| match too_large(channel, file) {
            Some(why) => channel.split(&format!("{why}. You can open it in Nightjar's web app."), Format::Plain),
            None => vec![Part::File(file.clone())],
        });
        // A card's buttons come after everything that they approve.
        Ok(if self.card.is_some() { files.chain(texts).collect() } else { texts.into_iter().chain(files).collect() })
    }

    pub(crate) fn sending(&self, delivery: &Delivery) -> Sending {
        let buttons = self.buttons().into_iter().enumerate().filter(|_| delivery.is_last);
        Sending {
            id: delivery.id,
            message: self.message.id,
            // With the time, because ids start again in a new home.
            nonce: format!("{:x}-{:x}", self.message.created_at.0, delivery.id.0),
            began: delivery.not_before,
            route: delivery.route.clone(),
            part: delivery.part.clone().unwrap_or_else(|| Part::Text { markup: None, plain: self.text() }),
            buttons: buttons.map(|(button, label)| (label, Press { message: self.message.id, button })).collect(),
        }
    }
}

fn too_large(channel: &dyn Channel, file: &Attachment) -> Option<String> {
    let megabytes = |bytes: u64| bytes as f64 / 1e6;
    let (size, limit) = (megabytes(file.size), megabytes(channel.largest_file()));
    (file.size > channel.largest_file())
        .then(|| format!("“{}” is too large for this chat ({size:.1} MB; the limit is {limit:.1} MB)", file.name))
}

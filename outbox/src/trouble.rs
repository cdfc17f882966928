//! Tells the owner and the Bot about a part that did not, or may not, arrive.

use nightjar_store::{
    Result, SessionId, Tx,
    inbox::{self, Body, NewInput},
    text::shorten,
};

use crate::{
    Channels, Message, MessageKind, NewMessage, Part,
    cards::{self, Answer, NewCard},
    deliveries::Delivery,
};

pub(crate) async fn unknown(tx: &mut Tx, delivery: &Delivery, message: &Message) -> Result<()> {
    let opening = opening_words(delivery.part.as_ref().map_or(message.text.as_str(), Part::plain));
    let text = format!("A message may not have arrived. It begins: “{opening}”");
    let notice = NewMessage::new(MessageKind::DeliveryNotice, delivery.route.clone(), text);
    cards::raise(tx, NewCard::notice(notice, "Resend", Answer::Resend(delivery.id))).await?;
    tell_bot(tx, message, "may not have arrived. The owner can have it resent; do not repeat it unasked.").await
}

pub(crate) async fn failed(tx: &mut Tx, delivery: &Delivery, message: &Message, channels: &Channels) -> Result<()> {
    if message.kind == MessageKind::DeliveryNotice {
        // Two broken channels must not trade notices for ever.
        return Ok(());
    }
    let (channel, why) = (delivery.route.channel, delivery.trouble.as_deref().unwrap_or_default());
    // Without the content: the other channel may be read in other company.
    let text = format!("A message could not be delivered on {channel} ({why}).");
    let notice = NewMessage::new(MessageKind::DeliveryNotice, channels.route_other_than(channel), text);
    let card = NewCard::notice(notice, "Send here", Answer::SendHere(message.id));
    if cards::raise_once(tx, format!("failed:{}", message.id), card).await?.is_some() {
        tell_bot(tx, message, &format!("could not be delivered on {channel}. The owner has been told.")).await?;
    }
    Ok(())
}

async fn tell_bot(tx: &mut Tx, message: &Message, fate: &str) -> Result<()> {
    if message.kind == MessageKind::Speech {
        let body = Body::text(format!("This message of yours {fate}"));
        let body = body.with_data("its opening words", opening_words(&message.text));
        inbox::push(tx, NewInput::note(SessionId::BOT, body)).await?;
    }
    Ok(())
}

/// Enough to recognise a message by. Bare words, so that a notice that may be repeated is never a copy of it.
fn opening_words(text: &str) -> String {
    let words = text.split_whitespace().map(|word| word.trim_matches(|c: char| c.is_ascii_punctuation()));
    shorten(&words.filter(|word| !word.is_empty()).take(40).collect::<Vec<_>>().join(" "), 60)
}

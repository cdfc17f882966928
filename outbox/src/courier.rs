//! Takes each chat's parts to its channel, in order.

use std::{sync::Arc, time::Duration};

use nightjar_store::{
    Backoff, Db, Result, Timestamp, Topic,
    tasks::{self, Queue},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Channel, Channels, Composed, DeliveryState, Message, MessageKind, Part, QUEUED, Receipt, SendError, Sending,
    Settled,
    deliveries::{self, Chat, Delivery},
    trouble,
};

const RETRY: Backoff = Backoff::up_to(Duration::from_secs(60));
/// Each repeat of a notice may be a copy in the chat, so they thin out further.
const REPEAT_NOTICE: Backoff = Backoff::up_to(Duration::from_secs(600));

/// The purpose of the wait before a part is tried again.
pub const RETRY_WAIT: &str = "send retry";

pub(crate) struct Courier {
    db: Db,
    channels: Channels,
}

impl Courier {
    pub async fn run(db: Db, channels: Channels, stop: CancellationToken) {
        tasks::supervise(db.clone(), Arc::new(Self { db, channels }), stop).await;
    }

    async fn deliver(&self, mut delivery: Delivery, composed: Composed, stop: &CancellationToken) -> Result<()> {
        let message = &composed.message;
        let outcome = match self.channels.get(delivery.route.channel) {
            None => Err(SendError::Refused("that channel is no longer configured".into())),
            // Only this task sends in this chat, so the send was cut off by a crash.
            Some(channel) if delivery.state == DeliveryState::Sending => {
                settle(&*channel, &composed.sending(&delivery), "the Host stopped while sending".into()).await
            }
            Some(channel) => {
                self.claim(&*channel, &mut delivery, &composed).await?;
                // A crash from here until the outcome is stored leaves `sending`, which is never sent again unasked.
                let sending = composed.sending(&delivery);
                match channel.send(&sending).await {
                    Err(SendError::Unknown(why)) => settle(&*channel, &sending, why).await,
                    outcome => outcome,
                }
            }
        };
        if let Err(error) = &outcome {
            tracing::warn!(message = %message.id, channel = %delivery.route.channel, %error, "delivery");
        }
        let delivery = after_attempt(delivery, message.kind, outcome, self.db.clock().now());
        // The outcome exists only here, so it is held until the disk takes it.
        tasks::persist(&self.db, stop, &delivery.id, || self.record(&delivery, message)).await;
        Ok(())
    }

    /// Marks a part as being sent. The first part also settles how the message is split.
    async fn claim(&self, channel: &dyn Channel, delivery: &mut Delivery, composed: &Composed) -> Result<()> {
        let unsplit = delivery.part.is_none();
        let mut parts = if unsplit { composed.parts(channel, self.db.blobs()).await? } else { Vec::new() }.into_iter();
        delivery.part = delivery.part.take().or_else(|| parts.next());
        delivery.state = DeliveryState::Sending;
        delivery.attempts += 1;
        let mut tx = self.db.write().await?;
        delivery.not_before = tx.now();
        for (position, part) in (1..).zip(parts) {
            deliveries::queue(&mut tx, delivery.message_id, &delivery.route, position, Some(&part)).await?;
            delivery.is_last = false;
        }
        deliveries::save(&mut tx, delivery).await?;
        tx.commit().await
    }

    async fn record(&self, delivery: &Delivery, message: &Message) -> Result<()> {
        let mut tx = self.db.write().await?;
        deliveries::save(&mut tx, delivery).await?;
        tx.announce(deliveries::CHANGED);
        match delivery.state {
            DeliveryState::Unknown => trouble::unknown(&mut tx, delivery, message).await?,
            DeliveryState::Failed => trouble::failed(&mut tx, delivery, message, &self.channels).await?,
            _ => {}
        }
        tx.commit().await
    }
}

impl Queue for Courier {
    type Key = Chat;

    const TOPIC: Topic = QUEUED;

    async fn due(&self) -> Result<Vec<Chat>> {
        deliveries::pending_chats(&mut *self.db.read().await?).await
    }

    async fn work(&self, chat: &Chat, stop: &CancellationToken) -> Result<()> {
        let mut conn = self.db.read().await?;
        let Some(delivery) = deliveries::next(&mut conn, chat).await? else { return Ok(()) };
        let composed = Composed::read(&mut conn, delivery.message_id).await?;
        drop(conn);
        let clock = self.db.clock();
        if delivery.not_before > clock.now() {
            stop.run_until_cancelled(clock.sleep_until(RETRY_WAIT, delivery.not_before)).await;
            return Ok(());
        }
        // Not cancelled by `stop`: a send under way is finished, or its outcome would be unknown.
        self.deliver(delivery, composed, stop).await
    }
}

async fn settle(channel: &dyn Channel, sending: &Sending, why: String) -> Result<Receipt, SendError> {
    match channel.settle(sending).await {
        Settled::Delivered(receipt) => Ok(receipt),
        Settled::NotSent => Err(SendError::NotSent { why, retry_after: None }),
        Settled::Unknown => Err(SendError::Unknown(why)),
    }
}

/// What an attempt's outcome makes of a part.
fn after_attempt(
    mut delivery: Delivery,
    kind: MessageKind,
    outcome: Result<Receipt, SendError>,
    now: Timestamp,
) -> Delivery {
    use DeliveryState::{Delivered, Failed, Queued, Unknown};
    delivery.trouble = outcome.as_ref().err().map(ToString::to_string);
    // Each fallback removes what was refused, so it is tried once.
    delivery.state = match outcome {
        Ok(Receipt { id, order, at }) => {
            (delivery.platform_id, delivery.platform_order) = (Some(id), Some(order));
            delivery.shown_at = at.or(Some(now));
            // Only the words are needed from here on, to quote what the owner replies to.
            delivery.part.as_mut().and_then(Part::drop_markup);
            Delivered
        }
        Err(SendError::NotSent { retry_after, .. }) => {
            delivery.not_before = now + retry_after.unwrap_or(RETRY.after(delivery.attempts)).max(RETRY.after(1));
            Queued
        }
        Err(SendError::MarkupRefused) => delivery.part.as_mut().and_then(Part::drop_markup).map_or(Failed, |_| Queued),
        Err(SendError::ThreadGone) => delivery.route.thread.take().map_or(Failed, |_| Queued),
        Err(SendError::Refused(_)) => Failed,
        Err(SendError::Unknown(_)) if kind == MessageKind::DeliveryNotice => {
            delivery.not_before = now + REPEAT_NOTICE.after(delivery.attempts);
            Queued
        }
        Err(SendError::Unknown(_)) => Unknown,
    };
    delivery
}

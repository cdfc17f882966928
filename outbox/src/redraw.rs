//! Updates a card wherever it was shown. An edit can be repeated safely, and holds up no message.

use std::{sync::Arc, time::Duration};

use nightjar_store::{
    Backoff, Db, Result, Topic,
    tasks::{self, Queue},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Channels, DeliveryId, RETRY_WAIT, SendError,
    compose::Composed,
    deliveries::{self, Delivery},
};

const RETRY: Backoff = Backoff::up_to(Duration::from_secs(600));

pub(crate) struct Redrawer {
    db: Db,
    channels: Channels,
}

impl Redrawer {
    pub async fn run(db: Db, channels: Channels, stop: CancellationToken) {
        tasks::supervise(db.clone(), Arc::new(Self { db, channels }), stop).await;
    }

    /// Tries until it is done or refused. Returns the delivery as it was when the card was read.
    async fn redraw(&self, id: DeliveryId) -> Result<Delivery> {
        let mut failures = 0;
        loop {
            let mut conn = self.db.read().await?;
            let delivery = deliveries::get(&mut conn, id).await?;
            let composed = Composed::read(&mut conn, delivery.message_id).await?;
            drop(conn);
            let channel = self.channels.get(delivery.route.channel).filter(|_| delivery.is_last);
            let (Some(channel), Some(platform_id)) = (channel, &delivery.platform_id) else { return Ok(delivery) };
            let sending =
                composed.sending(&Delivery { part: composed.text_parts(&*channel).pop(), ..delivery.clone() });
            failures += 1;
            let delay = match channel.edit(platform_id, &sending).await {
                Err(SendError::NotSent { retry_after: Some(delay), .. }) => delay,
                Err(SendError::NotSent { .. } | SendError::Unknown(_)) => RETRY.after(failures),
                // The card's state is in the Host, so stale buttons do no harm.
                Ok(()) | Err(_) => return Ok(delivery),
            };
            self.db.clock().sleep(RETRY_WAIT, delay).await;
        }
    }
}

impl Queue for Redrawer {
    type Key = DeliveryId;

    const TOPIC: Topic = deliveries::CHANGED;

    async fn due(&self) -> Result<Vec<DeliveryId>> {
        deliveries::to_redraw(&mut *self.db.read().await?).await
    }

    async fn work(&self, id: &DeliveryId, stop: &CancellationToken) -> Result<()> {
        let Some(drawn) = stop.run_until_cancelled(self.redraw(*id)).await.transpose()? else { return Ok(()) };
        let mut tx = self.db.write().await?;
        deliveries::redrawn(&mut tx, &drawn).await?;
        tx.commit().await
    }
}

//! Everything that the owner sees is a row here, and is delivered from here.

pub mod cards;
mod channel;
mod compose;
mod courier;
pub mod deliveries;
pub mod intake;
pub mod messages;
mod redraw;
pub mod restored;
mod trouble;

use nightjar_store::{Db, Topic};
use tokio_util::sync::CancellationToken;

pub use channel::{
    Channel, Channels, Format, Health, HealthState, Part, Receipt, SendError, Sending, Settled, app_order,
};
pub use compose::Composed;
pub use courier::RETRY_WAIT;
pub use deliveries::{DeliveryId, DeliveryState};
pub use messages::{Message, MessageId, MessageKind, NewMessage};

/// A message has been queued.
pub const QUEUED: Topic = Topic("outbox");

/// Delivers messages and keeps cards up to date, until `stop`.
pub async fn run(db: Db, channels: Channels, stop: CancellationToken) {
    tokio::join!(
        courier::Courier::run(db.clone(), channels.clone(), stop.clone()),
        redraw::Redrawer::run(db.clone(), channels, stop.clone()),
        cards::expire_when_due(db, stop),
    );
}

//! Everything that the owner sees is a row here, and is delivered from here.

mod channel;
mod courier;
pub mod deliveries;
pub mod intake;
pub mod messages;
mod trouble;

pub use channel::{Channel, Channels, Health, HealthState, Part, Receipt, SendError, Sending, Settled};
pub use courier::{Courier, RETRY_WAIT};
pub use deliveries::{DeliveryId, DeliveryState};
pub use messages::{Action, Button, Message, MessageId, MessageKind, NewMessage};

/// A message has been queued.
pub const QUEUED: nightjar_store::Topic = nightjar_store::Topic("outbox");

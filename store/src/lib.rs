//! The database and the types that every other crate shares.

mod alarm;
mod blobs;
mod clock;
mod column;
mod db;
mod error;
pub mod history;
mod home;
mod ids;
pub mod images;
pub mod inbox;
mod live;
mod route;
pub mod secret;
pub mod sessions;
pub mod snapshot;
pub mod tasks;
pub mod text;
mod time;
pub mod transcript;

pub use alarm::Alarm;
pub use blobs::{Attachment, Blobs};
pub use clock::{Clock, ManualClock};
pub use db::{Conn, Db, Topic, Tx, Watch, schema};
pub use error::{Error, Result};
pub use home::{Home, HomeLock};
pub use ids::{EntryId, InputId, RunId, SessionId};
pub use live::{Live, RECONFIGURED};
pub use route::{ChannelName, Route};
pub use secret::Secret;
pub use time::{Backoff, Timestamp};

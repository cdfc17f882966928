//! Keeping a context small. The model writes a summary, and the Run loop folds it in before its next call.

mod background;
mod policy;
mod room;
mod summary;

pub use background::COMPACTION_WAIT;
pub(crate) use background::Due;
pub use policy::Policy;
pub(crate) use summary::{Summary, Trouble};

//! What model calls have cost, and the limits on it.

mod budget;
mod ledger;

pub use budget::{Budget, Spent};
pub(crate) use ledger::{Charge, Purpose};
pub use ledger::{Grouping, Line, Of, report, spent};

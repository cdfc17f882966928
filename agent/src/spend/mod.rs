//! What model calls have cost, and the limits on it.

mod budget;
mod cap;
mod ledger;
mod report;

pub use budget::{Budget, Spent};
pub use cap::{CAP_WAIT, Limits};
pub(crate) use ledger::{Charge, Purpose, call, last_call_to, last_reply_at};
pub use ledger::{Of, spent};
pub use report::{Grouping, Line, Period, Query, Report, report};

//! The command line, the configuration, and the wiring of a Host.

mod access;
pub mod backup;
mod checks;
pub mod cli;
pub mod config;
mod doctor;
mod eval;
mod host;
pub mod housekeeping;
pub mod import;
mod input;
mod log;
mod parts;
pub mod reload;
pub mod setup;
mod start_up_code;
mod watchdog;
mod web_setup;

pub use access::ClientAccess;
pub use host::{Host, MIGRATIONS, Surroundings};

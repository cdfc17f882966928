//! The command line, the configuration, and the wiring of a Host.

mod access;
mod checks;
pub mod cli;
pub mod config;
mod host;
mod log;
pub mod reload;
pub mod setup;
mod web_setup;

pub use access::ClientAccess;
pub use host::{Host, Surroundings};

//! The command line, the configuration, and the wiring of a Host.

mod access;
pub mod cli;
pub mod config;
mod host;
mod log;

pub use access::ClientAccess;
pub use host::{Host, Surroundings};

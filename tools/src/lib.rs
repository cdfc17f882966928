//! The tools that reach beyond the database, and the sandbox that holds them.

mod files;
pub mod mcp;
mod reach;
mod received;
pub mod sandbox;
mod shell;
pub mod skills;
pub mod web;

pub use files::coding_tools;
pub use reach::Reach;
pub use shell::COMMAND_WAIT;

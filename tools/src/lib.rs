//! The tools that reach beyond the database, and the sandbox that holds them.

pub mod apart;
mod environment;
mod files;
pub mod json_lines;
pub mod mcp;
mod reach;
mod received;
pub mod sandbox;
mod shell;
pub mod skills;
pub mod web;

pub use environment::Environment;
pub use files::coding_tools;
pub use reach::Reach;
pub use shell::COMMAND_WAIT;

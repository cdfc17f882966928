//! The tools that reach beyond the database, and the sandbox that holds them.

mod files;
pub mod sandbox;
mod shell;

pub use files::coding_tools;
pub use shell::COMMAND_WAIT;

//! Stand-ins that speak the real protocols over real HTTP, and a builder that starts a whole Host between them.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "in a test, a panic is the report")]

pub mod acp;
pub mod browser;
pub mod chat;
mod detour;
pub mod discord;
mod host;
pub mod mcp;
pub mod model;
pub mod month;
pub mod past;
mod server;
pub mod simulation;
pub mod slack;
pub mod speech;
pub mod telegram;
mod tools;
mod waiting;

pub use detour::{Detour, Script};
pub use host::{Builder, TestHost};
pub use server::{Server, hang_up};
pub use tools::{Recorder, tool};
pub use waiting::{Hold, Observed, soon};

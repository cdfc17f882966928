//! The one integration-test binary. Each module plays one feature through a whole Host.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "in a test, a panic is the report")]

mod acp;
mod approvals;
mod backup;
mod browser;
mod card_answers;
mod card_interleavings;
mod channels;
mod cli;
mod coding_tools;
mod compaction;
mod config;
mod crew;
mod delivery;
mod devices;
mod eval;
mod fuzz;
mod import;
mod limits;
mod markdown;
mod mcp;
mod mcp_sign_in;
mod memory;
mod model_outages;
mod openapi;
mod operating;
mod pages;
mod program;
mod providers;
mod real_agents;
mod real_mcp;
mod real_model;
mod recipes;
mod recovery;
mod reference;
mod releases;
mod reload;
mod runs;
mod sandbox;
mod schedule_checks;
mod schedule_times;
mod schedules;
mod service;
mod simulation;
mod skills;
mod spending;
mod storage;
mod telegram;
mod web_guards;
mod web_tools;
mod webhooks;
mod worker_cards;
mod worker_projects;
mod worker_reach;
mod workers;

/// Property tests are seeded and quick.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

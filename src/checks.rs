//! Runs the checks of schedules.

use async_trait::async_trait;
use nightjar_scheduler::{Check, Checker};

pub(crate) struct Checks;

#[async_trait]
impl Checker for Checks {
    async fn check(&self, _: &Check) -> Result<String, String> {
        Err("this build cannot fetch a URL or run a command".into())
    }
}

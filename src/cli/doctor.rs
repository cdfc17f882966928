use std::process::ExitCode;

use anyhow::Result;
use nightjar_store::Home;

use super::{client::Client, terminal::Output};
use crate::doctor::{self, Level};

/// Fails if there is a problem. A warning does not.
pub(super) async fn run(home: Home, output: Output) -> Result<ExitCode> {
    let status = Client::new(home.clone())?.get("status").await.ok();
    let findings = doctor::examine(&home, status.as_ref()).await;
    output.list(&findings, "", |finding| {
        let level = match finding.level {
            Level::Ok => "ok",
            Level::Warning => "WARNING",
            Level::Problem => "PROBLEM",
        };
        let fix = finding.fix.as_ref().map(|fix| format!("\n{:9}→ {fix}", "")).unwrap_or_default();
        format!("{level:9}{}: {}{fix}", finding.check, finding.detail)
    })?;
    let is_healthy = findings.iter().all(|finding| finding.level != Level::Problem);
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

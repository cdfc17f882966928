//! Finds what is wrong by trying things. It works with or without a running Host, and mends nothing.

mod security;
mod services;
mod storage;

use std::fmt::Display;

use nightjar_store::{Home, secret::redact};
use nightjar_web::status::Status;
use serde::Serialize;

use crate::config::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub check: String,
    pub level: Level,
    pub detail: String,
    /// Absent only from what is in order.
    pub fix: Option<String>,
}

/// The subject of some findings.
struct Check<T>(T);

impl<T: Display> Check<T> {
    fn ok(&self, detail: impl Display) -> Finding {
        let detail = redact(&detail.to_string()).into_owned();
        Finding { check: self.0.to_string(), level: Level::Ok, detail, fix: None }
    }

    fn warning(&self, detail: impl Display, fix: impl Display) -> Finding {
        Finding { level: Level::Warning, fix: Some(fix.to_string()), ..self.ok(detail) }
    }

    fn problem(&self, detail: impl Display, fix: impl Display) -> Finding {
        Finding { level: Level::Problem, ..self.warning(detail, fix) }
    }
}

/// `status` is the running Host's, if there is one.
pub(crate) async fn examine(home: &Home, status: Option<&Status>) -> Vec<Finding> {
    let (file, config) = (Check("configuration"), Config::load(home));
    let mut findings = vec![
        match &config {
            Ok(_) if home.config().exists() => file.ok("config.toml is valid"),
            Ok(_) => file.ok("there is no config.toml, so the defaults apply"),
            Err(error) => file.problem(error, format!("Correct {}, then run this again.", home.config().display())),
        },
        match status {
            Some(status) if status.version == env!("CARGO_PKG_VERSION") => Check("host").ok("it is running"),
            Some(status) => Check("host").warning(format!("it still runs version {}", status.version), "Restart it."),
            None => Check("host").warning("it is not running", "Run `nightjar`, or `nightjar service install`."),
        },
    ];
    if let Ok(config) = &config {
        findings.extend(services::examine(home, config, status).await);
    }
    findings.extend(storage::examine(home).await);
    findings.extend(security::examine(home, config.as_ref().ok()).await);
    findings
}

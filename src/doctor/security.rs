//! File modes, exposure and broad grants.

use std::{os::unix::fs::PermissionsExt, path::Path};

use nightjar_agent::gate::grants::{self, Holder};
use nightjar_store::{Home, secret, snapshot};

use super::{Check, Finding};
use crate::config::{Config, Draft};

const CHECK: Check<&str> = Check("security");

pub(super) async fn examine(home: &Home, config: Option<&Config>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let own = [home.path().to_owned(), home.config(), home.client_access(), home.path().join("service.env")];
    findings.extend(own.into_iter().chain(secret::files()).filter_map(|path| mode(&path)));
    if rustix::process::geteuid().is_root() {
        let detail = "this is root, so MCP servers and approved unsandboxed commands would be too";
        findings.push(CHECK.warning(detail, "Run Nightjar as a user of its own, as the .deb does."));
    }
    findings.extend(config.and_then(|config| exposure(&config.server)));

    let draft = Draft::read(home).ok();
    let rules = draft.as_ref().and_then(|draft| draft.get(&["approvals", "allow"])?.as_array());
    for rule in rules.into_iter().flatten().filter_map(|rule| rule.as_str()).filter(|rule| is_broad(rule)) {
        let detail = format!("the rule allow = \"{rule}\" lets whatever the model has read act without a card");
        findings.push(CHECK.warning(detail, "Narrow it under [approvals], or remove it."));
    }
    if let Ok(mut conn) = snapshot::inspect(&home.database()).await {
        let all = grants::list(&mut conn, None).await.unwrap_or_default();
        for grant in all.iter().filter(|grant| grant.holder == Holder::Everyone && is_broad(grant.permission.as_str()))
        {
            let detail = format!("{} may always use {}", grant.holder, grant.permission.as_str());
            findings.push(CHECK.warning(detail, format!("Run `nightjar grants revoke {}`.", grant.id)));
        }
    }
    if findings.is_empty() {
        findings.push(CHECK.ok("files are private, nothing is served in the clear, and no grant is broad"));
    }
    findings
}

fn mode(path: &Path) -> Option<Finding> {
    let is_open = |path: &Path| path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0);
    let (detail, fix) = (format!("{} is open to other users", path.display()), format!("Run: chmod go= {path:?}"));
    // A private folder around it keeps them out, for as long as it stays there.
    let is_reachable = path.canonicalize().ok()?.ancestors().all(is_open);
    is_open(path).then(|| if is_reachable { CHECK.problem(detail, fix) } else { CHECK.warning(detail, fix) })
}

fn exposure(server: &nightjar_web::Settings) -> Option<Finding> {
    server.is_exposed().then(|| {
        CHECK.warning(
            "plain HTTP is served beyond loopback, so a device's credential can be read on the way",
            "Use `tls` or an HTTPS proxy, unless the network is private, as a container's or a tailnet is.",
        )
    })
}

/// All of a kind, any way out of the sandbox, or a folder that holds the owner's whole home.
fn is_broad(permission: &str) -> bool {
    let (kind, subject) = permission.split_once(':').unwrap_or_default();
    let (kind, subject) = (kind.trim().to_lowercase(), subject.trim().trim_end_matches('*'));
    let holds_home = || std::env::home_dir().unwrap_or("/".into()).starts_with(subject);
    subject.is_empty() || kind == "unsandboxed" || kind.contains('*') || kind == "path" && holds_home()
}

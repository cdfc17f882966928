//! Confinement on macOS: a Seatbelt profile, applied by the system's `sandbox-exec`.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::Path,
    process::Command,
};

use super::{Access, Isolation, Policy};

const LAUNCHER: &str = "/usr/bin/sandbox-exec";

/// `kern.procargs` would give the Host's environment, and so its keys.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem pseudo-tty)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write-data (literal "/dev/null") (subpath "/dev/fd"))
"#;

const NETWORK: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"#;

pub(super) fn probe() -> Isolation {
    let trial = Command::new(LAUNCHER).args(["-p", "(version 1)(allow default)", "/usr/bin/true"]).output();
    if trial.is_ok_and(|output| output.status.success()) { Isolation::Seatbelt } else { Isolation::Unavailable }
}

/// The launcher does it all, so nothing is left to do after the fork.
pub(super) enum Confinement {}

impl Confinement {
    pub fn enter(&self, _: impl Fn() -> io::Result<()>) -> io::Result<()> {
        match *self {}
    }
}

pub(super) fn confine(policy: &Policy, program: &OsStr) -> io::Result<(Command, Option<Confinement>)> {
    let (mut command, mut count) = (Command::new(LAUNCHER), 0);
    // Paths are parameters, so that none can be read as part of the profile.
    let mut beneath = |path: &Path| {
        count += 1;
        let mut definition = OsString::from(format!("-DP{count}="));
        definition.push(path);
        command.arg(definition);
        format!("(subpath (param \"P{count}\"))")
    };
    let (rules, mut profile) = (policy.rules(), String::from(BASE));
    for (root, access) in &rules.opened {
        let rights = if *access == Access::Write { "file-read* file-write*" } else { "file-read*" };
        let holes: String = rules.closed_beneath(root).map(|path| format!("(require-not {})", beneath(path))).collect();
        profile += &format!("(allow {rights} file-map-executable (require-all {} {holes}))\n", beneath(root));
    }
    if policy.network {
        profile += NETWORK;
    }
    command.args(["-p", &profile, "--"]).arg(program);
    Ok((command, None))
}

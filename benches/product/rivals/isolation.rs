//! The harness runs itself again in namespaces of its own. There, no bot can reach a network, and the kernel kills
//! whatever is left when the harness ends.

use std::{
    env,
    fs::{self, File},
    process::{Command, Stdio},
};

/// Names the file for the tables. Only the harness inside has it.
const REPORT: &str = "RIVALS_REPORT";

pub fn run_inside() {
    let folder = tempfile::tempdir().unwrap();
    let report = folder.path().join("report.md");
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    unshare.args(["sh", "-c", include_str!("isolate.sh"), "isolate"]).arg(folder.path());
    unshare.arg(env::current_exe().unwrap()).arg("rivals").env(REPORT, &report).stdout(Stdio::null());
    let status = unshare.status();
    let Ok(tables) = fs::read_to_string(report) else {
        panic!("no bot was run: they run only in a network namespace, which needs Linux, unshare and ip ({status:?})");
    };
    print!("{tables}");
    assert!(status.unwrap().success(), "the comparison is incomplete: the reason is above");
}

pub fn report_if_inside() -> Option<File> {
    let report = env::var_os(REPORT)?;
    let routes = |table| fs::read_to_string(table).unwrap_or_default();
    // The first table has a heading, and does not list loopback.
    let is_alone = routes("/proc/net/route").lines().count() == 1
        && routes("/proc/net/ipv6_route").lines().all(|route| route.ends_with(" lo"));
    assert!(is_alone, "no bot was run: there is a network besides loopback. Unset {REPORT}");
    Some(File::create(report).unwrap())
}

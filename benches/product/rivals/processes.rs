//! A process and all its descendants, as `/proc` shows them.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

pub struct Tree(Vec<Pid>);

impl Tree {
    /// `root` leads a process group.
    pub fn under(root: Pid) -> Self {
        let (mut found, mut next) = (vec![root], 0);
        while let Some(&parent) = found.get(next) {
            for thread in threads(parent) {
                let children = read(&thread.join("children"));
                found.extend(children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)));
            }
            next += 1;
        }
        Self(found)
    }

    pub fn kill(&self) {
        // The group also holds orphans, and what was forked after the tree was read. Any of them may have ended.
        let _ = kill_process_group(self.0[0], Signal::KILL);
        for &process in &self.0 {
            let _ = kill_process(process, Signal::KILL);
        }
    }

    pub fn is_gone(&self) -> bool {
        !self.0.iter().any(|&process| folder(process).exists())
    }

    pub fn resident_mib(&self) -> f64 {
        let kib: u64 = self.0.iter().map(|&process| total(&folder(process).join("smaps_rollup"), &["Rss"])).sum();
        kib as f64 / 1024.0
    }

    /// Of each thread, since it began.
    pub fn context_switches(&self) -> HashMap<PathBuf, u64> {
        let of =
            |thread: &Path| total(&thread.join("status"), &["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"]);
        self.0.iter().flat_map(|&process| threads(process)).map(|thread| (thread.clone(), of(&thread))).collect()
    }
}

fn folder(process: Pid) -> PathBuf {
    format!("/proc/{}", process.as_raw_nonzero()).into()
}

fn threads(process: Pid) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder(process).join("task")).into_iter().flatten().flatten().map(|thread| thread.path())
}

/// Empty for a process that has just ended.
fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default()
}

fn total(file: &Path, fields: &[&str]) -> u64 {
    fields.iter().filter_map(|field| crate::process::number(file, field)).sum()
}

//! What the sandbox adds to a command.

use std::time::Duration;

use nightjar_store::{Clock, Home};
use nightjar_tools::sandbox::{Isolation, Namespaces, Policy};

use crate::measure::{report, time};

const COUNT: usize = 300;

pub async fn run() {
    let folder = tempfile::tempdir().unwrap();
    let policy = Policy::new(&Home::at(folder.path().join("home")).unwrap(), "bench", folder.path().join("work"));
    std::fs::create_dir(policy.working()).unwrap();
    let bare = async || {
        let output = tokio::process::Command::new("/bin/bash").args(["-c", "true"]).env_clear().output().await;
        assert!(output.unwrap().status.success());
    };
    let bare = time(COUNT, bare).await;
    report("a bare command", &bare);

    let mut isolations = vec![Isolation::of_this_machine()];
    if let Isolation::Landlock { version, .. } = isolations[0] {
        isolations.push(Isolation::Landlock { version, namespaces: Namespaces::Unavailable });
    }
    isolations.dedup();
    for isolation in isolations {
        let policy = policy.clone().isolated_by(isolation);
        let sandboxed = async || {
            let output = policy.shell("true").run(&Clock::System, "bench", Duration::from_secs(10)).await;
            assert!(output.unwrap().succeeded());
        };
        let sandboxed = time(COUNT, sandboxed).await;
        report(&format!("under {isolation:?}"), &sandboxed);
        report("  added at the median", format!("{:.2?}", sandboxed.median().saturating_sub(bare.median())));
    }
}

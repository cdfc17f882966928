//! The sandbox on this kernel, and as it would be on kernels that offer less.

#![cfg(target_os = "linux")]

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, net::UnixListener, process::CommandExt},
    path::PathBuf,
    time::Duration,
};

use nightjar_store::{Clock, Home, Secret};
use nightjar_testkit::soon;
use nightjar_tools::sandbox::{Ending, Isolation, Namespaces, Output, Policy, Process, SandboxError};
use tokio::io::{AsyncBufReadExt, BufReader};

/// A home with a secret in it, and a file beside it, all under one folder.
struct Site {
    root: PathBuf,
    policy: Policy,
    _folder: tempfile::TempDir,
}

impl Site {
    fn new(isolation: Isolation) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for file in ["home/config.toml", "home/bot/skills/a.md", "home/workspace/mine", "other/file"] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "content").unwrap();
        }
        let policy = Policy::new(&Home::at(root.join("home")).unwrap(), "test", root.join("home/workspace"));
        Self { policy: policy.isolated_by(isolation).env("ROOT", &root), root, _folder: folder }
    }

    fn on_each_kernel() -> impl Iterator<Item = Self> {
        let Isolation::Landlock { version, namespaces } = Isolation::of_this_machine() else { panic!("no Landlock") };
        let kernels = [(version, namespaces), (version, Namespaces::Unavailable), (2, Namespaces::Unavailable)];
        kernels.into_iter().map(|(version, namespaces)| Self::new(Isolation::Landlock { version, namespaces }))
    }

    fn has_namespaces(&self) -> bool {
        !matches!(self.policy.isolation(), Isolation::Landlock { namespaces: Namespaces::Unavailable, .. })
    }
}

async fn run(policy: &Policy, script: &str) -> Output {
    policy.shell(script).run(&Clock::System, "test", Duration::from_secs(300)).await.unwrap()
}

async fn check(policy: &Policy, allowed: &[&str], refused: &[&str]) {
    for script in allowed.iter().chain(refused) {
        let output = run(policy, script).await;
        let (printed, isolation) = (output.stdout.text(), policy.isolation());
        assert_eq!(output.succeeded(), allowed.contains(script), "{script} under {isolation:?}: {printed}");
        assert!(!printed.contains("not found") && !printed.contains("No such file"), "{script}: {printed}");
    }
}

/// Whether a process with this in its command line is alive.
pub fn is_running(marker: &str) -> bool {
    let lines = fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(marker))
}

/// A time for `sleep` that no other process has in its command line.
pub fn marker() -> String {
    format!("600.{}", rand::random::<u64>())
}

#[test]
fn confined_commands_get_namespaces_wherever_the_kernel_gives_them() {
    let trial = std::process::Command::new("unshare").args(["-Urnpf", "--mount-proc", "true"]).output();
    let are_given = trial.is_ok_and(|trial| trial.status.success());
    assert!(Site::new(Isolation::of_this_machine()).has_namespaces() || !are_given);
}

#[tokio::test]
async fn confined_commands_reach_only_their_folders() {
    for site in Site::on_each_kernel() {
        let allowed = [
            "mkdir -p a/b && echo x > a/b/c && mv a/b/c a/d && ln -s d a/e && cat a/e > /dev/null && rm -r a",
            "echo x > $TMPDIR/t && mv $TMPDIR/t . && echo y > /dev/stderr && head -c1 /dev/urandom /etc/passwd",
            "test $HOME = $TMPDIR && test -z \"$CARGO_MANIFEST_DIR\" && grep -q 'CapEff:.0*$' /proc/self/status",
            "git init -q r && cd r && echo x > f && git add f && git commit -qm first",
        ];
        let refused = [
            "cat ../config.toml",
            "ls ..",
            "cat $ROOT/other/file",
            "echo x > $ROOT/other/file",
            "rm $ROOT/other/file",
            "ln -s ../config.toml link && cat link",
            "ln ../config.toml hard",
            "cat /etc/shadow",
        ];
        check(&site.policy, &allowed, &refused).await;
        assert!(!run(&site.policy, &format!("cat /proc/{}/environ", std::process::id())).await.succeeded());
        let home = format!("ls {}", std::env::home_dir().unwrap().display());
        assert!(!run(&site.policy.clone().readable("/"), &home).await.succeeded());
        if site.has_namespaces() {
            check(&site.policy, &["chmod 600 mine"], &["chmod 777 $ROOT/other/file", "touch -c ../config.toml"]).await;
            assert_ne!(fs::metadata(site.root.join("other/file")).unwrap().permissions().mode() & 0o777, 0o777);
        }
    }
}

#[tokio::test]
async fn confined_state_stays_closed_under_an_open_folder() {
    for site in Site::on_each_kernel() {
        fs::write(site.root.join("other/key"), "a key").unwrap();
        let _: Secret = serde_json::from_value(serde_json::json!({ "file": site.root.join("other/key") })).unwrap();
        let skills = site.root.join("home/bot/skills");
        let policy = site.policy.clone().writable(&site.root).readable(site.root.join("home")).readable(skills);
        let allowed = ["echo x >> $ROOT/other/file", "cat ../bot/skills/a.md mine"];
        let refused =
            ["cat ../config.toml", "cat $ROOT/other/key", "mv $ROOT/home $ROOT/other", "echo x > ../bot/skills/a.md"];
        check(&policy, &allowed, &refused).await;
        assert!(matches!(policy.read("../config.toml", 100), Err(SandboxError::State(_))));
        assert_eq!(policy.read("../bot/skills/a.md", 100).unwrap(), b"content");
    }
}

#[tokio::test]
async fn confined_commands_have_a_network_only_when_given_one() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    for site in Site::on_each_kernel() {
        check(&site.policy, &[], &[&connect]).await;
        check(&site.policy.with_network(), &[&connect], &["cat ../config.toml"]).await;
    }
}

/// Leaves one process in a session of its own and one orphan, and says so once both are running.
async fn scatter(policy: &Policy, marker: &str, then: &str) -> Process {
    let stray = format!("sh -c 'echo up; exec sleep {marker}'");
    let mut process = policy.shell(&format!("setsid {stray} & ({stray} &); {then}")).spawn().await.unwrap();
    let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
    for _ in 0..2 {
        assert_eq!(soon("the strays", lines.next_line()).await.unwrap().unwrap(), "up");
    }
    assert!(is_running(marker));
    process
}

#[tokio::test]
async fn confined_processes_end_with_their_command_and_with_their_worker() {
    let mut sites: Vec<_> = Site::on_each_kernel().collect();
    sites.push(Site::new(Isolation::Unavailable));
    assert!(matches!(sites[3].policy.shell(":").spawn().await, Err(SandboxError::Unavailable)));
    sites[3].policy = sites[3].policy.clone().unsandboxed();
    for Site { policy, .. } in &sites {
        let marker = marker();
        let process = scatter(policy, &marker, "wait").await;
        soon("the processes to end", policy.processes().end()).await;
        assert!(!is_running(&marker));
        assert_eq!(process.wait().await, Ending::Stopped);

        let mut process = scatter(policy, &marker, "read; exit 3").await;
        drop(process.stdin.take());
        assert_eq!(soon("the command to exit", process.wait()).await, Ending::Exited(3));
        assert!(!is_running(&marker));
        assert_eq!(run(policy, "kill -9 $$").await.ending, Ending::Exited(137));
    }
}

/// Root needs no user namespace and can read any file, so it proves little about anyone else.
#[test]
fn an_ordinary_user_is_held_in_the_same_way() {
    let (home, mut tests) = (tempfile::tempdir().unwrap(), std::process::Command::new("/proc/self/exe"));
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(home.path(), Some(65534), Some(65534)).unwrap();
        tests.uid(65534).gid(65534);
    }
    tests.arg("sandbox::confined_").current_dir("/").env_clear().env("HOME", home.path());
    let printed = String::from_utf8(tests.output().unwrap().stdout).unwrap();
    assert!(printed.contains("ok. 5 passed"), "{printed}");
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let site = Site::new(Isolation::of_this_machine());
    let error = site.policy.command("no-such-program").spawn().await.unwrap_err().to_string();
    assert!(error.starts_with("no-such-program could not be started") && error.contains("No such file"), "{error}");
}

#[test]
fn a_folder_that_keeps_turning_into_a_link_leads_nowhere() {
    let site = Site::new(Isolation::of_this_machine());
    let (folder, link) = (site.policy.working().join("folder"), site.policy.working().join("link"));
    site.policy.write("folder/file", b"inside").unwrap();
    std::os::unix::fs::symlink(site.root.join("other"), &link).unwrap();
    std::thread::scope(|scope| {
        let tools = scope.spawn(|| {
            for turn in 0..1000 {
                assert!(site.policy.read("folder/file", 100).ok().is_none_or(|read| read == b"inside"));
                if turn % 50 == 0 {
                    let _ = site.policy.write("folder/file", b"inside");
                }
            }
        });
        let (here, exchange) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
        while !tools.is_finished() {
            rustix::fs::renameat_with(here, &folder, here, &link, exchange).unwrap();
        }
    });
    assert_eq!(fs::read(site.root.join("other/file")).unwrap(), b"content");
}

#[tokio::test]
#[ignore = "needs python3"]
async fn sockets_reach_only_the_command_itself() {
    use std::os::{linux::net::SocketAddrExt, unix::net::SocketAddr};
    let python = |code: &str| format!("python3 -c \"from socket import *; import os; {code}\"");
    for site in Site::on_each_kernel() {
        let name = marker();
        let _named = UnixListener::bind(site.root.join("other/socket")).unwrap();
        let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let by_path = python("socket(AF_UNIX).connect('$ROOT/other/socket')");
        let by_name = python(&format!("socket(AF_UNIX).connect(chr(0) + '{name}')"));
        let truncate = python("os.open('$ROOT/other/file', os.O_RDONLY | os.O_TRUNC)");
        let policy = site.policy.clone().readable(site.root.join("other"));
        check(&policy.clone().with_network(), &[&python("socketpair()")], &[&by_path, &by_name, &truncate]).await;
        check(&policy.unsandboxed(), &[&by_path, &by_name], &[]).await;
        if site.has_namespaces() {
            let serve = python("s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())");
            let share = python("import multiprocessing; multiprocessing.Lock(); os.openpty()");
            check(&site.policy, &[&serve, &share], &[]).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs cargo, npm and pytest"]
async fn real_test_runners_work() {
    for site in Site::on_each_kernel() {
        // The dependency is one of Nightjar's own, so it is in the user's cache and needs no network.
        let files = [
            ("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n[dependencies]\nhex = '0.4'"),
            ("src/lib.rs", "#[test] fn t() { assert_eq!(hex::encode([1]), \"01\") }"),
            ("package.json", r#"{ "scripts": { "test": "node --test a.test.js" } }"#),
            ("a.test.js", "require('node:test')('t', () => require('node:child_process').execSync('true'))"),
            ("test_a.py", "def test_a(tmp_path):\n    (tmp_path / 'x').write_text('x')\n"),
        ];
        for (name, content) in files {
            site.policy.write(name, content.as_bytes()).unwrap();
        }
        let pytest =
            PathBuf::from(std::env::var("PYTEST").expect("PYTEST names the program, in a virtual environment"));
        let policy = site.policy.clone().readable(pytest.ancestors().nth(2).unwrap()).env("PYTEST", &pytest);
        for (command, passed) in [("cargo test --offline", "1 passed"), ("npm test", "pass 1"), ("$PYTEST", "1 passed")]
        {
            let output = run(&policy, command).await;
            assert!(output.succeeded() && output.stdout.text().contains(passed), "{}", output.stdout.text());
        }
    }
}

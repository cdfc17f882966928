//! What the command line reads: the configuration, standard input, imported homes and backups.

use std::{
    fs,
    io::{self, Read},
    process::Stdio,
};

use flate2::{Compression, write::GzEncoder};
use nightjar_store::Home;
use nightjar_testkit::TestHost;
use tar::{EntryType, Header};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{Capped, command};
use crate::program::finish;

async fn refuses(command: &mut Command, because: &str) {
    let finished = finish(command.spawn().unwrap()).await;
    assert!(!finished.succeeded && finished.stderr.contains(because), "{because}: {:.2000}", finished.stderr);
}

#[tokio::test]
async fn an_endless_or_bottomless_configuration_leaves_the_running_one_in_force() {
    let host = TestHost::builder().prepare();
    let mut capped = Capped::serve(&host).await;
    capped.still_answers(&host).await;
    fs::write(host.home.config(), format!("a = {}", "[".repeat(200_000))).unwrap();
    capped.survives(host.telegram.showing("config.toml, line 1")).await;
    fs::write(host.home.config(), format!("storage = [{}]", "0,".repeat(130_000))).unwrap();
    capped.survives(host.telegram.showing("`storage")).await;

    let endless = host.home.path().join("endless");
    std::os::unix::fs::symlink("/dev/zero", &endless).unwrap();
    fs::rename(endless, host.home.config()).unwrap();
    capped.survives(host.telegram.showing("more than 262144 bytes")).await;
    capped.still_answers(&host).await;
}

#[tokio::test]
async fn endless_standard_input_is_refused() {
    let host = TestHost::builder().prepare();
    let mut capped = Capped::serve(&host).await;
    for arguments in [&["send", "-"][..], &["chat"], &["work"], &["forget", "-"], &["mcp", "add", "-"]] {
        refuses(command(&host.home, arguments).stdin(fs::File::open("/dev/zero").unwrap()), "it has more than").await;
    }
    refuses(&mut command(&host.home, &["mcp", "add", &"{a:".repeat(30_000)]), "nested more than 100 deep").await;

    // Lines are taken as they come, so their number needs no limit.
    let mut chat = command(&host.home, &["chat"]).stdin(Stdio::piped()).spawn().unwrap();
    chat.stdin.as_mut().unwrap().write_all(b"the first of many\n").await.unwrap();
    host.model.request_with("the first of many").await;
    capped.still_answers(&host).await;
}

#[tokio::test]
async fn an_imported_home_that_would_explode_changes_nothing() {
    let levels = (1..10).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let laughs = format!("a0: &a0 ha\n{}", levels.collect::<String>());
    let long = "x".repeat(1 << 20);
    for (program, text, because) in [
        ("openclaw", " ".repeat(5 << 20), "more than 4194304 bytes"),
        ("openclaw", r#"["]","#.repeat(500_000), "nested more than 100 deep"),
        ("openclaw", format!("{{env: {{A: '{long}'}}, a: '{}'}}", "${A}".repeat(10_000)), "variables expand to"),
        ("hermes", laughs, "config.yaml"),
        (
            "hermes",
            format!("a: &a {long}\n{}", (0..2000).map(|n| format!("b{n}: *a\n")).collect::<String>()),
            "config.yaml",
        ),
        ("hermes", "[".repeat(1 << 20), "config.yaml"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (home, from) = (Home::at(folder.path().join("home")).unwrap(), folder.path().join("old"));
        fs::create_dir(&from).unwrap();
        fs::write(from.join(if program == "hermes" { "config.yaml" } else { "openclaw.json" }), text).unwrap();
        refuses(&mut command(&home, &["import", program, from.to_str().unwrap()]), because).await;
        assert!(!home.path().exists());
    }
}

/// Written by hand, because the library makes no such entries. Up to 2 MiB of its content follows.
fn entry(kind: EntryType, name: &str, size: u64, link: &str) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_link_name_literal(link).unwrap();
    header.set_entry_type(kind);
    header.set_mode(0o600);
    header.set_size(size);
    header.set_cksum();
    let mut bytes = header.as_bytes().to_vec();
    io::repeat(b'a').take(size.next_multiple_of(512).min(2 << 20)).read_to_end(&mut bytes).unwrap();
    bytes
}

#[tokio::test]
async fn a_backup_that_would_explode_or_escape_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (home, file) = (Home::at(folder.path().join("home")).unwrap(), folder.path().join("backup"));
    let outside = folder.path().join("outside");
    let plain = |name: &str, size| entry(EntryType::Regular, name, size, "");
    let link = entry(EntryType::Symlink, "link", 0, folder.path().to_str().unwrap());
    for (archive, because) in [
        (plain("large", 1 << 60), "MB that are free"),
        (entry(EntryType::GNULongName, "././@LongLink", 1 << 40, ""), "more than 1 MiB between two files"),
        ([plain("small", 1), vec![0; 2 << 20]].concat(), "more than 1 MiB between two files"),
        (plain("../../outside", 1), "outside the home"),
        (plain(outside.to_str().unwrap(), 1), "outside the home"),
        ([link, plain("link/outside", 1)].concat(), "outside of destination"),
    ] {
        let mut zipped = GzEncoder::new(fs::File::create(&file).unwrap(), Compression::fast());
        io::copy(&mut &archive[..], &mut zipped).unwrap();
        zipped.finish().unwrap();
        refuses(&mut command(&home, &["restore", file.to_str().unwrap()]), because).await;
        assert!(!outside.exists());
        assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1, "more than the lock is left");
    }
    refuses(&mut command(&home, &["restore", "/dev/zero"]), "neither a backup").await;
}

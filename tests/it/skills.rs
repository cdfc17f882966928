//! Finding, loading and saving skills.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use nightjar_testkit::TestHost;
use serde_json::json;

use crate::{
    approvals::press,
    mcp::call,
    web_tools::{is_held, quiet_host},
};

const TRIP: &str = "---\nname: trip\ndescription: Plan journeys by train.\n---\n\nBook a café seat.\nAvoid changes.\n";

pub fn install(host: &TestHost, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let folder = host.home.skills().join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("SKILL.md"), content).unwrap();
    folder
}

async fn find(host: &TestHost, query: &str) -> String {
    call(host, "SkillSearch", json!({ "query": query })).await
}

#[tokio::test]
async fn a_skill_loads_however_it_was_saved() {
    let host = quiet_host("").await;
    let windows = format!("\u{feff}{}", TRIP.replace('\n', "\r\n"));
    let variants = [
        TRIP.into(),
        TRIP.replace('\n', "\r").into(),
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\n{}", TRIP.replace("---", "--- ").replace("description", "Description")).into(),
        TRIP.replace("Plan journeys", ">\n  Plan\n  journeys").into(),
    ];
    for (number, content) in variants.into_iter().enumerate() {
        let name = format!("trip-{number}");
        install(&host, &name, content);
        assert!(find(&host, &name).await.starts_with(&format!("{name}: Plan journeys by train.")), "{name}");
        assert!(call(&host, "Skill", json!({ "name": name })).await.ends_with("\n\nBook a café seat.\nAvoid changes."));
    }
    install(&host, "trip-0", TRIP.replace("Plan journeys", "Use when: sailing"));
    assert_eq!(find(&host, "sail").await, "trip-0: Use when: sailing by train.");
}

#[tokio::test]
async fn a_broken_skill_is_named_and_hides_no_other() {
    let host = quiet_host("").await;
    install(&host, "travel/trip", TRIP);
    let broken: [(_, Vec<u8>, _); 5] = [
        ("bare", b"Just words.".into(), "two lines of ---"),
        ("mute", b"---\nname: mute\n---\n".into(), "no `description`"),
        ("torn", b"---\ndescription: a\ntags: [a\n---\n".into(), "not YAML"),
        ("latin", b"---\ndescription: caf\xe9\n---\n".into(), "save it as UTF-8"),
        ("huge", vec![b'-'; 300_000], "256 KiB"),
    ];
    for (name, content, _) in &broken {
        install(&host, name, content);
    }
    let found = find(&host, "journey").await;
    assert!(found.starts_with("travel/trip: Plan"), "{found}");
    for (name, _, why) in broken {
        assert!(found.lines().any(|line| line.contains(&format!("{name}/SKILL.md")) && line.contains(why)), "{found}");
    }
}

#[tokio::test]
async fn a_skills_other_files_can_be_read_but_nothing_beyond_them() {
    let host = quiet_host("").await;
    let folder = install(&host, "trip", TRIP);
    fs::write(folder.join("fares.md"), "Cheap on Tuesdays.").unwrap();
    symlink(host.home.config(), folder.join("link.md")).unwrap();
    assert!(call(&host, "Skill", json!({ "name": "Trip" })).await.contains("fares.md"));
    assert_eq!(call(&host, "Skill", json!({ "name": "trip", "file": "fares.md" })).await, "Cheap on Tuesdays.");
    for file in ["link.md", "../../../config.toml", host.home.config().to_str().unwrap()] {
        assert!(call(&host, "Skill", json!({ "name": "trip", "file": file })).await.ends_with("outside the skill"));
    }
}

#[tokio::test]
async fn a_skill_is_saved_only_once_the_owner_has_seen_it() {
    let host = quiet_host("").await;
    let skill =
        |name| json!({ "name": name, "description": "Notes: \"weekly\"\nmetadata: {}", "instructions": "Be brief." });
    assert!(call(&host, "SkillSave", skill("../up")).await.contains("bad arguments"));
    assert!(is_held(&call(&host, "SkillSave", skill("weekly-notes")).await));
    let card = host.telegram.shown().pop().unwrap();
    assert!(card.text.contains("save the skill weekly-notes") && card.text.contains("Be brief."));
    assert_eq!(card.labels(), ["Approve once", "Edit", "Deny"]);
    assert!(find(&host, "weekly").await.starts_with("None of the 0"));
    press(&host, &card, "Approve once").await;
    assert_eq!(find(&host, "weekly").await, "weekly-notes: Notes: \"weekly\" metadata: {}");
    call(&host, "SkillSave", skill("weekly-notes")).await;
    assert!(host.telegram.texts().last().unwrap().contains("replace the skill weekly-notes"));
}

#[tokio::test]
async fn a_projects_skill_is_not_passed_off_as_the_owners() {
    let project = tempfile::tempdir().unwrap();
    fs::create_dir_all(project.path().join(".agents/skills/trip")).unwrap();
    fs::write(project.path().join(".agents/skills/trip/SKILL.md"), TRIP).unwrap();
    let host = quiet_host(&format!("projects.site.path = {:?}", project.path())).await;
    install(&host, "trip", TRIP);
    assert!(call(&host, "Skill", json!({ "name": "trip" })).await.contains("The owner has installed it"));
    assert!(call(&host, "Skill", json!({ "name": "site/trip" })).await.contains("not the owner's word"));
}

//! Files that people save.

use std::{fs, path::Path};

use nightjar::{
    config::{Config, edit},
    import::{Plan, Program},
};
use nightjar_bot::memory::{Author, File, Memory};
use nightjar_store::Home;
use nightjar_tools::skills::Skills;

use super::{Scratch, fields, text};

fn put(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// As Notepad saves it.
fn with_bom_and_crlf(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

fn clean(text: &str) -> String {
    text.replace(['\r', '\u{feff}'], "")
}

/// Settings can name files, which are then read. An input is not run if it could spell one outside the scratch folder.
fn stays_inside(input: &[u8]) -> bool {
    let text = text(input).replace("://", "");
    let is_absolute = text.match_indices('/').any(|(at, _)| !text[..at].ends_with(char::is_alphanumeric));
    !is_absolute && !text.contains(['\\', '~', '!', '\r', '\u{feff}']) && !text.contains("..")
}

/// It means the same however it was saved, and an edit changes only its own key.
pub fn config(input: &[u8], scratch: &Scratch) {
    let source = text(input);
    // A relative path would start at the working folder, not at the scratch one.
    if !stays_inside(input) || source.replace("profile", "").contains("file") {
        return;
    }
    put(&scratch.home.config(), &with_bom_and_crlf(&source));
    let (parsed, saved) = (Config::parse(&source), edit::preview(&scratch.home, |_| {}));
    assert_eq!(parsed.is_ok(), saved.is_ok(), "{parsed:?} {saved:?}");
    let Ok(mut expected) = saved else { return };
    expected.default_channel = Some(nightjar_store::ChannelName::App);
    assert_eq!(edit::preview(&scratch.home, |draft| draft.set(&["default_channel"], "app")).unwrap(), expected);
    expected.speech = None;
    let remove = |draft: &mut edit::Draft| {
        draft.set(&["default_channel"], "app");
        draft.set(&["speech", "voice"], "a \"new\"\nvoice");
        draft.remove(&["speech"]);
    };
    assert_eq!(edit::preview(&scratch.home, remove).unwrap(), expected);
}

pub fn openclaw(input: &[u8], scratch: &Scratch) {
    import(Program::Openclaw, ["openclaw.json", "cron/jobs.json", ".env"], input, scratch);
}

pub fn hermes(input: &[u8], scratch: &Scratch) {
    import(Program::Hermes, ["config.yaml", "cron/jobs.json", ".env"], input, scratch);
}

/// Planning writes nothing, and fails only over a file that it names. What it cannot use, it leaves.
fn import(program: Program, names: [&str; 3], input: &[u8], scratch: &Scratch) {
    // A variable that is empty could make a path absolute.
    if !stays_inside(input) || text(input).contains("${") {
        return;
    }
    let (from, home) = (scratch.folder.path().join("old"), Home::at(scratch.folder.path().join("new")).unwrap());
    for (name, content) in names.iter().zip(fields::<3>(input)) {
        put(&from.join(name), if content.is_empty() { "{}" } else { &content });
    }
    if let Err(error) = scratch.runtime.block_on(Plan::make(program, &from, &home)) {
        assert!(!format!("{error:#}").contains("config.toml"), "it planned settings that are not valid: {error:#}");
    }
    assert!(!home.path().exists());
}

/// No name leads out of the folder, and undoing a change gives back what was there.
pub fn memory(input: &[u8], scratch: &Scratch) {
    let [old, new, name] = fields(input).map(|field| clean(&field));
    if let Ok(File::Draft(name)) = name.parse() {
        assert!(!name.contains(['/', '\0']) && !name.starts_with('.'));
    }
    put(&scratch.home.path().join("bot/MEMORY.md"), &with_bom_and_crlf(&old));
    let memory = Memory::new(scratch.db.clone(), &scratch.home);
    scratch.runtime.block_on(async {
        assert_eq!(memory.read(&File::Memory).unwrap(), old);
        let id = memory.edit(&File::Memory, Author::OWNER, |_| Ok(new.clone())).await.unwrap();
        let change = memory.changes(1).await.unwrap().remove(0);
        let (was, became) = change.difference();
        assert!(old.contains(was) && new.contains(became) && old.len() - was.len() == new.len() - became.len());
        // A file of white space is removed, and so is no longer what the change made it.
        if !new.trim().is_empty() {
            memory.undo(id).await.unwrap();
            assert_eq!(memory.read(&File::Memory).unwrap().trim(), old.trim());
        }
    });
}

/// A skill is listed, or named as broken with the reason, and the same however it was saved.
pub fn skill(input: &[u8], scratch: &Scratch) {
    let source = clean(&text(input));
    put(&scratch.home.skills().join("a/SKILL.md"), &source);
    put(&scratch.home.skills().join("b/SKILL.md"), &with_bom_and_crlf(&source));
    let listed = scratch.runtime.block_on(Skills::new(&scratch.home).list());
    let [a, b] = &listed[..] else { panic!("{listed:?}") };
    assert_eq!((a.is_broken, &a.description), (b.is_broken, &b.description));
    assert!(!a.description.is_empty());
}

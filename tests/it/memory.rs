use std::{fs, path::PathBuf};

use nightjar_store::history::INDEX_WAIT;
use nightjar_testkit::{Recorder, TestHost, model::Answer, past::Day, soon};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{program, providers::speaking};

fn path(host: &TestHost, file: &str) -> PathBuf {
    fs::create_dir_all(host.home.path().join("bot")).unwrap();
    host.home.path().join("bot").join(file)
}

/// The result of one call.
async fn call(host: &TestHost, tool: &str, arguments: Value) -> String {
    host.model.will([Answer::call(tool, arguments), Answer::quiet()]);
    host.chat("do it").await;
    host.model.last_request().last().into()
}

async fn remember(host: &TestHost, text: &str) -> String {
    call(host, "Memory", json!({ "action": "append", "text": text })).await
}

async fn search(host: &TestHost, query: &str) -> String {
    call(host, "HistorySearch", json!({ "query": query })).await
}

#[tokio::test]
async fn writes_are_recorded_with_their_origin_and_can_be_undone_in_any_order() {
    let host = TestHost::start().await;
    for fact in ["Likes tea", "Lives in Graz", "Has a cat"] {
        remember(&host, fact).await;
    }
    call(&host, "Memory", json!({ "action": "replace", "old": "a cat", "text": "two cats" })).await;
    let log = program::output(&host.home, &["memory", "log"]).await;
    assert!(log.contains("MEMORY.md by the Bot, in Run 4 from owner\n    - Has a cat\n    + Has two cats\n"), "{log}");

    program::output(&host.home, &["memory", "undo", "2"]).await;
    assert_eq!(fs::read_to_string(path(&host, "MEMORY.md")).unwrap(), "Likes tea\nHas two cats\n");
    assert!(program::run(&host.home, &["memory", "undo", "3"]).await.stderr.contains("changed again"));
    host.chat("hello").await;
    assert!(host.model.last_request().contains("no longer hold:\n> Lives in Graz"));
}

#[tokio::test]
async fn a_bad_write_is_refused_and_changes_nothing() {
    let host = TestHost::start().await;
    remember(&host, "tea tea").await;
    for (arguments, why) in [
        (json!({ "action": "append", "text": "x".repeat(25_000) }), "may have 24576"),
        (json!({ "action": "append" }), "`text` is missing"),
        (json!({ "action": "replace" }), "`text` is missing"),
        (json!({ "action": "replace", "old": "tea", "text": "x" }), "more than once"),
        (json!({ "action": "replace", "old": "coffee", "text": "x" }), "not in the file"),
        (json!({ "action": "read", "file": "../config.toml" }), "a file is MEMORY.md"),
        (json!({ "action": "append", "file": "drafts/../SOUL.md", "text": "x" }), "a file is MEMORY.md"),
    ] {
        let result = call(&host, "Memory", arguments).await;
        assert!(result.starts_with("Error") && result.contains(why), "{result}");
    }
    assert_eq!(fs::read_to_string(path(&host, "MEMORY.md")).unwrap(), "tea tea\n");
    assert_eq!(host.count("SELECT count(*) FROM memory_changes").await, 1);
}

#[tokio::test]
async fn drafts_are_kept_out_of_the_instructions_and_instructions_need_approval() {
    let host = TestHost::start().await;
    call(&host, "Memory", json!({ "action": "append", "file": "drafts/trip.md", "text": "Pack boots" })).await;
    assert!(call(&host, "Memory", json!({ "action": "read", "file": "drafts/" })).await.contains("drafts/trip.md"));
    assert!(!host.model.last_request().contains("Pack boots"));
    assert!(call(&host, "Memory", json!({ "action": "read", "file": "drafts/trip.md" })).await.contains("Pack boots"));

    call(&host, "Memory", json!({ "action": "append", "file": "soul.md", "text": "Speak in rhyme" })).await;
    let card = host.telegram.showing("Speak in rhyme").await;
    assert!(!path(&host, "SOUL.md").exists() && !card.labels().iter().any(|label| label.contains("lways")));
    host.telegram.press(&card, card.labels()[0]);
    host.settle().await;
    assert_eq!(fs::read_to_string(path(&host, "SOUL.md")).unwrap(), "Speak in rhyme\n");
}

#[tokio::test]
async fn files_as_people_save_them_read_like_clean_ones() {
    let utf16 = "\u{feff}Café\r\nTea\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes, expected) in [
        ("USER.md", "\u{feff}Café\r\nTea\r\n".into(), "USER.md, from the owner:\nCafé\nTea\n"),
        ("user.md", utf16, "USER.md, from the owner:\nCafé\nTea\n"),
        ("USER.md", b"Caf\xe9".to_vec(), "save it as UTF-8"),
        ("USER.md", "é".repeat(20_000).into(), "USER.md is cut off at 24576 bytes"),
    ] {
        let host = TestHost::start().await;
        fs::write::<_, Vec<u8>>(path(&host, name), bytes).unwrap();
        host.chat("hello").await;
        assert!(host.model.last_request().said_by("system")[0].contains(expected), "{name}: {expected}");
    }
}

#[tokio::test]
async fn the_owners_edit_is_refused_if_the_bot_wrote_meanwhile() {
    let host = TestHost::start().await;
    let read = host.get("memory/files/MEMORY.md").await;
    remember(&host, "Likes tea").await;
    let save =
        |read| host.api(Method::PUT, "memory/files/MEMORY.md").json(&json!({ "read": read, "text": "Mine" })).send();
    assert_eq!(save(read).await.unwrap().status(), 409);
    assert_eq!(save(host.get("memory/files/MEMORY.md").await).await.unwrap().status(), 200);
    assert_eq!(fs::read_to_string(path(&host, "MEMORY.md")).unwrap(), "Mine");
}

#[tokio::test]
async fn the_whole_past_is_searched_with_any_text_in_any_script() {
    let mut host = TestHost::start().await;
    host.model.script(|_| Answer::quiet());
    for text in ["My dentists are in Zürich", "我明天要去北京开会", "来週は東京タワーに行きます", "猫が好き"]
    {
        host.chat(text).await;
    }
    let day = Day::begin(&host.home).await;
    host.chat("the note on a word").await;
    host.stop().await;
    day.repeat(200).await;
    host.boot().await;
    host.chat("hello").await;
    assert!(!host.model.last_request().contains("dentists"));
    for (query, found) in [
        ("what was the note on my DENTIST?", "are in Zürich"),
        ("zurich", "My dentists"),
        ("北京", "开会"),
        ("東京タワー", "来週"),
        ("猫", "好き"),
        ("\"dentist* AND (NEAR -x: ^", "are in Zürich"),
    ] {
        let result = search(&host, query).await;
        assert!(result.contains(found), "{query}: {result}");
    }
    for query in ["", "\"", "*\0", "京北", "ि"] {
        assert_eq!(search(&host, query).await, "From the history:\nnothing", "{query:?}");
    }
    let around = call(&host, "HistorySearch", json!({ "around": 1 })).await;
    assert!(around.contains("\n1 (2027-01-04 08:00 UTC, input): ") && around.contains("开会"), "{around}");
}

#[tokio::test]
async fn entries_are_indexed_after_the_reply_and_not_during_it() {
    let host = TestHost::start().await;
    host.chat("hello").await;
    let indexed = "SELECT count(*) FROM history WHERE history MATCH 'hello'";
    assert_eq!(host.count(indexed).await, 0);
    host.skip(INDEX_WAIT).await;
    soon("the index", async { while host.count(indexed).await == 0 {} }).await;
}

fn files_holding(folder: &std::path::Path, word: &str) -> Vec<PathBuf> {
    let holds = |path: &PathBuf| {
        fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).to_lowercase().contains(word))
    };
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(
            |path| if path.is_dir() { files_holding(&path, word) } else { Vec::from_iter(Some(path).filter(holds)) },
        )
        .collect()
}

#[tokio::test]
async fn what_is_forgotten_is_in_no_file_and_no_later_request() {
    const PASSWORD: &str = "Zq7\"x&vault<9>é";
    let world = Recorder::default();
    let host = speaking("anthropic").tool(world.gated_tool("mail")).start().await;
    host.model.think();
    host.chat(&format!("my password is {PASSWORD} so keep it")).await;
    host.chat(PASSWORD).await;
    remember(&host, &format!("Password: {}", PASSWORD.to_ascii_uppercase())).await;
    call(&host, "mail", json!({ "to": "me", "body": PASSWORD })).await;
    let card = host.telegram.shown().pop().unwrap();
    host.model.will([Answer::prose(PASSWORD), Answer::prose(PASSWORD)]);
    host.chat("say it").await;
    assert!(search(&host, "keep").await.contains(PASSWORD));
    assert!(!files_holding(host.home.path(), "vault").is_empty());

    let said = program::output(&host.home, &["forget", PASSWORD]).await;
    assert!(said.contains("and 1 memory files"), "{said}");
    assert_eq!(files_holding(host.home.path(), "vault"), [""; 0].map(PathBuf::from));
    assert!(search(&host, "keep").await.contains("my password is [forgotten] so keep it"));
    host.telegram.press(&card, card.labels()[0]);
    host.settle().await;
    assert!(!host.model.last_request().prompt().to_lowercase().contains("vault"));
    assert_eq!((world.effects(), host.model.broken_rules().len()), (vec![], 1));
}

#[tokio::test]
async fn forgetting_a_word_that_the_host_uses_itself_breaks_nothing() {
    let mut host = speaking("anthropic").start().await;
    host.model.think();
    let words = ["delivered", "telegram", "owner", "text", "done", "input", "SendUser", "4242", "call"];
    host.chat(&words.join(" ")).await;
    for word in words {
        host.post("forget", json!({ "text": word })).await;
    }
    assert!(program::run(&host.home, &["forget", "abc"]).await.stderr.contains("must have 4 to"));
    host.crash_and_boot().await;
    host.chat("hello").await;
    assert_eq!(host.telegram.texts()[1..], ["Re: hello"]);
    assert!(host.model.last_request().contains(&["[forgotten]"; 9].join(" ")));
}

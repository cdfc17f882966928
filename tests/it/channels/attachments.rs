use std::{fs, os::unix::fs::symlink, path::PathBuf};

use nightjar_store::ChannelName;
use nightjar_testkit::{
    Hold, TestHost,
    chat::{Fault, Step},
    model::Answer,
    speech::recording,
};
use serde_json::{Value, json};

use super::{png, seen_by_model};

on_every_platform!(a_file_is_sent_as_it_was_when_the_bot_sent_it);

pub fn put(host: &TestHost, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = host.home.workspace().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

fn send(attachments: Value, done: bool) -> Answer {
    Answer::call("SendUser", json!({ "messageId": "a", "text": "here", "attachments": attachments, "done": done }))
}

async fn result_of(host: &TestHost, call: Answer) -> String {
    host.model.will([call, Answer::quiet()]);
    host.chat("go").await;
    host.model.last_request().last().into()
}

pub fn read(reference: &str) -> Answer {
    Answer::tool_call("ReadAttachment", json!({ "ref": reference }))
}

async fn a_file_is_sent_as_it_was_when_the_bot_sent_it(host: TestHost, channel: ChannelName) {
    let (app, sending, thinking) = (host.app(channel), Hold::default(), Hold::default());
    put(&host, "out/a.txt", "first");
    let files = json!([{ "ref": "out/a.txt", "name": "The report" }]);
    host.model.will([send(files.clone(), false), send(files.clone(), false), send(files, true).after(&thinking)]);
    host.model.will([Answer::quiet()]);
    app.disturb(Step::SendText, Fault::HoldBefore(sending.clone()));
    app.say("the report?");
    thinking.reached().await;
    assert_eq!(host.model.last_request().last(), "already sent");
    put(&host, "out/a.txt", "second");
    [thinking, sending].iter().for_each(Hold::release);
    host.settle().await;

    assert!(host.model.last_request().last().contains("used for other content"));
    assert_eq!(app.texts(), ["here", ""]);
    assert_eq!(app.shown()[1].file, Some(("The_report.txt".into(), b"first".into())));
}

#[tokio::test]
async fn telegram_shows_and_plays_what_it_can() {
    let host = TestHost::start().await;
    let files = [
        ("a.png", png(8, 8)),
        ("b.png", png(8, 8)),
        ("a.mp3", b"ID3\x04\0\0\0\0".into()),
        ("a.mp4", b"\0\0\0\x18ftypisom\0\0\0\0".into()),
        ("a.ogg", recording("hi")),
    ];
    let references = files.map(|(name, bytes)| json!({ "ref": put(&host, name, bytes) }));
    host.telegram.fail("sendPhoto", Fault::Refuse(400, "Bad Request: PHOTO_INVALID_DIMENSIONS"));
    host.model.will([send(json!(references), true)]);
    host.chat("show me").await;

    let calls = ["sendDocument", "sendPhoto", "sendAudio", "sendVideo", "sendVoice"];
    assert_eq!(calls.map(|method| host.telegram.calls(method).len()), [1, 2, 1, 1, 1]);
    assert_eq!(host.telegram.shown().len(), 6);
}

#[tokio::test]
async fn a_file_over_the_platforms_limit_is_named_in_the_chat() {
    let host = super::connected(ChannelName::Discord).await;
    put(&host, "big.bin", vec![0; (10 << 20) + 200_000]);
    host.model.will([send(json!([{ "ref": "big.bin" }]), true)]);
    host.app(ChannelName::Discord).say("the file?");
    host.settle().await;

    let texts = host.app(ChannelName::Discord).texts();
    assert!(texts[1].starts_with("“big.bin” is too large for this chat (10.7 MB; the limit is 10.5 MB)"), "{texts:?}");
    host.chat("and?").await;
    assert!(host.model.last_request().contains("big.bin is too large for discord"));
}

#[tokio::test]
async fn nothing_outside_or_secret_is_sent_or_read() {
    let host = TestHost::start().await;
    let (workspace, outside) = (host.home.workspace(), host.folder.path().join("outside.txt"));
    fs::write(&outside, "private").unwrap();
    let secrets = [".git/config", "a/.ssh/known_hosts", ".env", ".ENV.local", "a/key.PEM", "id_rsa"];
    secrets.iter().for_each(|name| drop(put(&host, name, "private")));
    fs::File::create(workspace.join("huge")).unwrap().set_len((64 << 20) + 1).unwrap();
    put(&host, "empty", "");
    symlink(&outside, workspace.join("link")).unwrap();
    symlink(host.home.path(), workspace.join("up")).unwrap();
    symlink(".env", workspace.join("innocent.txt")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(workspace.join("pipe")).status().unwrap().success());

    let outside = ["../config.toml", "link", "up/config.toml", outside.to_str().unwrap()].map(|path| (path, "outside"));
    let others = [
        ("innocent.txt", "secrets"),
        ("huge", "larger than 64 MiB"),
        ("empty", "it is empty"),
        ("pipe", "not a regular file"),
        ("a", "directory"),
        ("missing", "No such file"),
    ];
    for (reference, why) in secrets.map(|name| (name, "secrets")).into_iter().chain(outside).chain(others) {
        let arguments = json!({ "messageId": "a", "attachments": [{ "ref": reference }], "done": true });
        let reading = json!({ "name": "ReadAttachment", "arguments": { "ref": reference } });
        result_of(&host, Answer::calls([("SendUser", arguments), ("tool_call", reading)])).await;
        let request = host.model.last_request();
        assert!(request.said_by("tool").iter().rev().take(2).all(|result| result.contains(why)), "{}", request.last());
    }
    assert!(host.telegram.shown().is_empty() && !seen_by_model(&host).contains("private"));
}

#[tokio::test]
async fn a_projects_files_open_only_once_a_worker_has_worked_there() {
    let host = TestHost::start().await;
    let project = host.folder.path().join("site");
    fs::create_dir(&project).unwrap();
    fs::write(project.join("notes.txt"), "the notes").unwrap();
    host.configure(&format!("projects.site.path = '{}'", project.display()));
    host.running().reloader.reload().await.unwrap();
    let whole_path = project.join("notes.txt").display().to_string();
    assert!(result_of(&host, read(&whole_path)).await.contains("outside"));

    host.model.script(|request| if request.offers("SendUser") { Answer::quiet() } else { Answer::prose("finished") });
    host.model.will([Answer::call("SessionCreate", json!({ "title": "Look", "brief": "Look.", "project": "site" }))]);
    host.telegram.say("start a worker");
    host.model.request_with("finished").await;
    host.settle().await;
    for reference in [&whole_path, "notes.txt"] {
        assert!(result_of(&host, read(reference)).await.contains("\nthe notes\n"));
    }
}

#[tokio::test]
async fn text_is_read_however_it_was_saved_and_in_pieces() {
    let host = TestHost::start().await;
    let utf16: Vec<_> = "\u{feff}café\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in ["café\nb".as_bytes(), "\u{feff}café\r\nb".as_bytes(), &utf16] {
        put(&host, "a.txt", bytes);
        assert!(result_of(&host, read("a.txt")).await.contains(" a.txt>\ncafé\nb\n</data-"));
    }
    put(&host, "long.diff", format!("{}the end", "é".repeat(20_000)));
    assert!(result_of(&host, read("long.diff")).await.ends_with("Go on with offset 20000."));
    let rest = Answer::tool_call("ReadAttachment", json!({ "ref": "long.diff", "offset": 20_000 }));
    assert!(result_of(&host, rest).await.contains(">\nthe end\n<"));
    for bytes in [b"PK\x03\x04\0\0", b"caf\xe9\r\n"] {
        put(&host, "other", bytes);
        assert!(result_of(&host, read("other")).await.contains("it is not text in UTF-8"));
    }

    put(&host, "a.png", png(8, 8));
    result_of(&host, read("a.png")).await;
    assert_eq!(seen_by_model(&host).matches("data:image/png").count(), 1);
}

/// One page that draws `content`, and may use the font F and the form X, which draws itself.
/// One page, whose stream has these entries and this content. Its form `/X` draws itself.
pub fn pdf(entries: &str, content: &[u8]) -> Vec<u8> {
    let resources = "/Resources << /Font << /F 4 0 R >> /XObject << /X 6 0 R >> >>";
    let stream = |entries: &str, body: &[u8]| {
        [format!("<< {entries} /Length {} >>\nstream\n", body.len()).as_bytes(), body, b"\nendstream"].concat()
    };
    let objects: [Vec<u8>; 6] = [
        "<< /Type /Catalog /Pages 2 0 R >>".into(),
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>".into(),
        format!("<< /Type /Page /Parent 2 0 R /MediaBox [0 0 200 200] /Contents 5 0 R {resources} >>").into(),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".into(),
        stream(entries, content),
        stream(&format!("/Type /XObject /Subtype /Form /BBox [0 0 9 9] {resources}"), b"/X Do"),
    ];
    let (mut file, mut table) = (Vec::from("%PDF-1.4\n"), String::from("xref\n0 7\n0000000000 65535 f \n"));
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{number} 0 obj\n").into(), object, "\nendobj\n".into()].concat());
    }
    file.extend(format!("{table}trailer\n<< /Size 7 /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", file.len()).bytes());
    file
}

#[tokio::test]
async fn a_pdf_is_read_and_a_bad_one_harms_nothing() {
    let host = TestHost::start().await;
    for (content, expected) in [
        (pdf("", b"BT /F 12 Tf 20 100 Td (Total 42 EUR) Tj ET"), "\nTotal 42 EUR\n"),
        (pdf("", b""), "may be a scan"),
        ("%PDF-1.4\ntorn".into(), "damaged"),
        // It overflows the parser's stack.
        (pdf("", b"/X Do"), "too complex"),
    ] {
        put(&host, "a.pdf", content);
        let result = result_of(&host, read("a.pdf")).await;
        assert!(result.contains(expected), "{result}");
    }
}

#[tokio::test]
async fn a_pdf_reader_that_hangs_is_ended() {
    let mut host = TestHost::builder().prepare();
    host.program = host.folder.path().join("stuck");
    // Written by another process, so that no child of this one inherits it open for writing.
    let write = "printf '#!/bin/sh\\nexec sleep 600\\n' >$0 && chmod +x $0";
    assert!(std::process::Command::new("sh").args(["-c", write]).arg(&host.program).status().unwrap().success());
    host.boot().await;
    put(&host, "a.pdf", pdf("", b""));
    host.model.will([read("a.pdf")]);
    host.telegram.say("read it");
    assert_eq!(host.skip(nightjar_bot::pdf::READER.command).await.as_secs(), 30);
    host.model.request_with("took too long").await;
}

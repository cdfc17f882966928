use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, time::Duration};

use nightjar::{MIGRATIONS, backup};
use nightjar_store::{Clock, Db, Home};
use nightjar_testkit::{Hold, TestHost, model::Answer, telegram::Fault};
use serde_json::json;

use crate::{
    approvals::{draft, mailing_host, press, propose},
    crew::{self, Crew},
    program,
};

async fn back_up(host: &TestHost) -> PathBuf {
    let file = host.folder.path().join("backup.tar.gz");
    backup::write(&host.home, &file, host.clock.now()).await.unwrap();
    file
}

/// Puts the backup in the place of the Host that has run on, and returns what the owner is then sent.
async fn go_back(host: &mut TestHost, file: &std::path::Path) -> Vec<String> {
    host.settle().await;
    host.stop().await;
    let (shown, asked) = (host.telegram.texts().len(), host.model.requests().len());
    backup::restore(&host.home, file, true, host.clock.now()).await.unwrap();
    host.boot().await;
    host.settle().await;
    host.crash_and_boot().await;
    host.settle().await;
    assert_eq!(host.model.requests().len(), asked, "the restored Host woke the model");
    host.telegram.texts().split_off(shown)
}

#[tokio::test]
async fn a_running_home_is_backed_up_and_never_silently_overwritten() {
    let mut host = TestHost::start().await;
    host.chat("remember the heron").await;
    let (workspace, outside) = (host.home.workspace(), host.folder.path().join("outside"));
    fs::create_dir_all(workspace.join("deep")).unwrap();
    fs::write(workspace.join("deep/notes.txt"), "notes").unwrap();
    fs::write(&outside, "private").unwrap();
    std::os::unix::fs::symlink(&outside, workspace.join("link")).unwrap();
    let file = host.folder.path().join("backup.tar.gz");
    let name = file.to_str().unwrap();
    program::output(&host.home, &["backup", name]).await;
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(program::run(&host.home, &["backup", name]).await.stderr.contains("exists already"));
    assert!(program::run(&host.home, &["restore", name, "--replace"]).await.stderr.contains("already running"));
    host.stop().await;
    assert!(program::run(&host.home, &["restore", name]).await.stderr.contains("is not empty"));

    let (whole, before) = (fs::read(&file).unwrap(), fs::read(host.home.database()).unwrap());
    for broken in [&whole[..whole.len() - 4], &whole[..whole.len() / 2], b"", b"SQLite format 3\0 and no more"] {
        let path = host.folder.path().join("broken");
        fs::write(&path, broken).unwrap();
        let refused = program::run(&host.home, &["restore", path.to_str().unwrap(), "--replace"]).await;
        assert!(refused.stderr.contains("nothing was changed"), "{refused:?}");
        assert!(fs::read(host.home.database()).unwrap() == before);
    }

    host.home = Home::at(host.folder.path().join("new")).unwrap();
    program::output(&host.home, &["restore", name]).await;
    assert_eq!(fs::read_to_string(host.home.workspace().join("deep/notes.txt")).unwrap(), "notes");
    assert_eq!(fs::read_link(host.home.workspace().join("link")).unwrap(), outside);
    host.boot().await;
    host.chat("hello").await;
    assert!(host.model.last_request().contains("remember the heron"));
}

#[tokio::test]
async fn what_was_queued_is_resent_only_on_the_owners_word() {
    let (mut host, sending) = (TestHost::start().await, Hold::default());
    host.telegram.fail("sendMessage", Fault::HoldBefore(sending.clone()));
    host.model
        .will([Answer::call("SendUser", json!({ "messageId": "a", "text": "one", "more": ["two"], "done": true }))]);
    host.telegram.say("hello");
    sending.reached().await;
    let file = back_up(&host).await;
    sending.release();

    let sent = go_back(&mut host, &file).await;
    assert!(sent[0].starts_with("I was restored from a backup of"), "{sent:?}");
    assert!(sent.len() == 3 && sent[1..].iter().all(|text| text.contains("may not have arrived")), "{sent:?}");
    press(&host, &host.telegram.shown().pop().unwrap(), "Resend").await;
    assert_eq!(host.telegram.texts().pop().unwrap(), "two");
}

#[tokio::test]
async fn an_open_run_waiting_inputs_and_approved_cards_are_not_taken_up_again() {
    let (mut host, world) = mailing_host("").await;
    let (approved, open) =
        (propose(&host, draft("first")).await, propose(&host, json!({ "to": "b@example.com" })).await);
    let thinking = host.model.will_hold(Answer::quiet());
    host.telegram.say("think");
    thinking.reached().await;
    host.telegram.press(&approved, approved.labels()[0]);
    host.telegram.say("and this");
    host.telegram.all_confirmed().await;
    let file = back_up(&host).await;
    thinking.release();
    press(&host, &open, open.labels()[0]).await;
    let later = propose(&host, draft("made after the backup")).await;
    assert_eq!(world.effects().len(), 2);

    let sent = go_back(&mut host, &file).await;
    let listed =
        "• the answer that I was working on\n• messages and wakes that were waiting: 2\n• calls that had a card: 2";
    assert!(sent.len() == 1 && sent[0].ends_with(listed), "{sent:?}");
    // Neither an old button nor an old code may answer a card that the restored Host raises.
    let new = propose(&host, draft("new")).await;
    assert!(host.model.last_request().contains("and this"));
    assert_ne!(new.code(), later.code());
    for old in [&open, &later] {
        press(&host, old, old.labels()[0]).await;
    }
    assert_eq!(world.effects().len(), 2);
}

#[tokio::test]
async fn a_worker_is_stopped_and_does_not_report_again() {
    let mut host = TestHost::start().await;
    let crew = Crew::of(&host);
    let working = crew.worker_holds("count", Answer::prose("three"));
    let id = crew.start(&host, "count", json!({})).await;
    working.reached().await;
    let file = back_up(&host).await;
    working.release();

    let sent = go_back(&mut host, &file).await;
    assert!(sent.len() == 1 && sent[0].ends_with("workers, now stopped: 1"), "{sent:?}");
    assert_eq!(crew::state(&host, id).await, "idle");
}

#[tokio::test]
async fn schedules_pass_over_what_fell_due_and_then_go_on() {
    let mut host = TestHost::start().await;
    let create =
        |name, key: &str| ("ScheduledTask", json!({ "action": "create", "name": name, key: "1h", "text": name }));
    host.model.will([Answer::calls([create("once", "in"), create("hourly", "every")]), Answer::quiet()]);
    host.chat("remind me").await;
    let file = back_up(&host).await;
    host.clock.advance(Duration::from_secs(3601));
    host.telegram.showing("hourly").await;

    let sent = go_back(&mut host, &file).await;
    assert!(sent.len() == 1 && sent[0].ends_with("schedules that fell due: once, hourly"), "{sent:?}");
    let sends = host.telegram.calls("sendMessage").len();
    host.clock.advance(Duration::from_secs(3600));
    host.telegram.called("sendMessage", sends + 1).await;
    host.settle().await;
    assert_eq!(host.telegram.texts()[sends..], ["hourly"]);
}

#[tokio::test]
async fn a_migration_is_preceded_by_a_snapshot_that_can_be_restored() {
    let mut host = TestHost::start().await;
    host.chat("before the upgrade").await;
    host.stop().await;
    assert!(!host.home.snapshots().exists());
    let next = sqlx::migrate::Migration::new(
        9000,
        "next".into(),
        sqlx::migrate::MigrationType::Simple,
        sqlx::SqlSafeStr::into_sql_str("DELETE FROM entries"),
        false,
    );
    let newer = sqlx::migrate::Migrator::with_migrations(MIGRATIONS.iter().cloned().chain([next]).collect());
    Db::open(&host.home, &newer, Clock::System).await.unwrap().close().await;
    assert!(host.try_boot().await.is_err());

    let snapshot = fs::read_dir(host.home.snapshots()).unwrap().next().unwrap().unwrap().path();
    program::output(&host.home, &["restore", snapshot.to_str().unwrap(), "--replace"]).await;
    host.boot().await;
    host.chat("hello").await;
    assert!(host.model.last_request().contains("before the upgrade"));
}

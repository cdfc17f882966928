//! Checkouts, evidence and publishing, with real git.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use nightjar_testkit::{TestHost, model::Answer};
use serde_json::{Value, json};

use crate::{
    approvals::press,
    crew::{Crew, REPAIR, bot_requests, broken_site, git, last_call, order, reports, shell, worker_requests},
    program,
};

async fn host(config: &str) -> (TestHost, Crew, PathBuf) {
    let mut host = TestHost::builder().config(config).prepare();
    let (crew, site) = (Crew::of(&host), broken_site(&host));
    host.boot().await;
    (host, crew, site)
}

/// Has a new worker run one command in the project, and returns the report.
async fn work(host: &TestHost, crew: &Crew, command: &str, mut more: Value) -> String {
    let brief = format!("job {};", worker_requests(host).len());
    crew.worker(&brief, [shell(command)]);
    more["project"] = "site".into();
    crew.start(host, &brief, more).await;
    host.settle().await;
    reports(host).pop().unwrap()
}

pub fn script(path: PathBuf, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[tokio::test]
async fn a_worker_repairs_a_failing_test_even_if_the_host_is_killed_midway() {
    for kill in [false, true] {
        let host = TestHost::builder().prepare();
        let (crew, site) = (Crew::of(&host), broken_site(&host));
        let create = order("repair the test", json!({ "project": "site", "verify": "sh test.sh" }));
        crew.bot([last_call("SessionCreate", create), Answer::say("Fixed, and the test passes.")]);
        crew.worker("repair the test", [shell("sh test.sh"), shell(REPAIR)]);
        let commit = shell("sh test.sh && git commit -qam 'Add, not subtract'");
        let midway = crew.worker_holds("repair the test", commit.clone());
        crew.worker("repair the test", kill.then_some(commit).into_iter().chain([Answer::prose("It subtracted.")]));

        let (mut server, _) = program::serve(program::command(&host.home, &["serve"]).env("PATH", env!("PATH"))).await;
        host.telegram.say("fix the failing test in site");
        midway.reached().await;
        if kill {
            server.kill().await.unwrap();
            server = program::serve(program::command(&host.home, &["serve"]).env("PATH", env!("PATH"))).await.0;
        }
        midway.release();
        host.telegram.showing("Fixed").await;
        drop(server);

        assert_eq!(host.telegram.texts(), ["Fixed, and the test passes."]);
        let requests = worker_requests(&host);
        assert!(requests[0].said_by("system")[0].contains("\nWrite POSIX sh only."));
        assert!(requests[1].last().contains("2 + 3 = -1"));
        let [report] = &reports(&host)[..] else { panic!("{:?}", reports(&host)) };
        let base = git(&site, &["rev-parse", "--short=12", "HEAD"]);
        for part in
            [&format!("base {base}"), "add.sh | 2 +-", "\"sh test.sh\" passed", "2 + 3 = 5", "reports/worker-2-1.diff"]
        {
            assert!(report.contains(part), "{part}: {report}");
        }
        assert!(!report.contains("uncommitted"), "{report}");
        assert_eq!(git(&site, &["status", "--porcelain"]), "");
        git(&site, &["apply", host.home.workspace().join("reports/worker-2-1.diff").to_str().unwrap()]);
        assert_eq!(fs::read_to_string(site.join("add.sh")).unwrap(), "echo $(($1 + $2))\n");
    }
}

#[tokio::test]
async fn evidence_owes_nothing_to_the_workers_word_or_its_git_settings() {
    let (host, crew, _) = host("").await;
    let marker = host.folder.path().join("ran outside");
    let command = format!(
        "echo '* -diff' > .gitattributes; echo new > new.txt; echo '# note' >> add.sh
         git update-index --assume-unchanged add.sh; echo new.txt >> .git/info/exclude
         git config core.fsmonitor \"touch '{0}'\"; git config diff.external \"touch '{0}'\"",
        marker.display()
    );
    let report = work(&host, &crew, &command, json!({ "verify": "sh test.sh" })).await;

    for part in ["did not pass", "2 + 3 = -1", "with uncommitted changes", "new files>\n.gitattributes\nnew.txt\n"] {
        assert!(report.contains(part), "{part}: {report}");
    }
    assert!(fs::read_to_string(host.home.workspace().join("reports/worker-2-1.diff")).unwrap().contains("\n+# note\n"));
    assert!(!marker.exists());

    assert!(work(&host, &crew, "rm -rf .git", json!({})).await.contains("Unverified"));
}

#[tokio::test]
async fn a_checkout_has_what_the_project_names_and_uncommitted_changes_only_if_asked() {
    let config = "[projects.site]
                  copy = ['./conf/.env']
                  caches = ['PACKAGES']
                  setup = 'echo fetched >> \"$PACKAGES/log\"'";
    let (host, crew, site) = host(config).await;
    fs::create_dir(site.join("conf")).unwrap();
    for (name, content) in [("conf/.env", "KEY=1\n"), ("draft.txt", "mine\n"), ("add.sh", "# half done\n")] {
        fs::write(site.join(name), content).unwrap();
    }
    fs::remove_file(site.join("test.sh")).unwrap();
    let status = git(&site, &["status", "--porcelain"]);
    let look = format!("cat conf/.env add.sh; ls; wc -l < \"$PACKAGES/log\"; cat '{}/draft.txt'", site.display());

    let report = work(&host, &crew, &look, json!({})).await;
    let seen = worker_requests(&host).pop().unwrap().last().to_owned();
    assert!(seen.contains("KEY=1\necho") && seen.contains("conf\ntest.sh\n") && !seen.contains("mine"), "{seen}");
    assert!(report.contains("nothing has changed"), "{report}");

    let report = work(&host, &crew, &look, json!({ "uncommitted": true })).await;
    let seen = worker_requests(&host).pop().unwrap().last().replace(' ', "");
    assert!(seen.contains("#halfdone") && seen.contains("draft.txt\n2\n"), "{seen}");
    assert!(report.contains("nothing has changed"), "{report}");
    assert_eq!(git(&site, &["status", "--porcelain"]), status);

    crew.bot_calls(&host, "SessionPublish", json!({ "id": 3 })).await;
    host.settle().await;
    let card = host.telegram.showing("publish").await.text;
    assert!(card.contains("+mine") && !card.contains("KEY"), "{card}");
}

#[tokio::test]
async fn a_failed_setup_is_reported_and_a_message_tries_again() {
    let (host, crew, site) = host("projects.site.setup = 'echo no registry; test -e ok'").await;
    let report = work(&host, &crew, "true", json!({})).await;
    assert!(report.contains("could not begin") && report.contains("no registry"), "{report}");
    assert!(worker_requests(&host).is_empty());

    host.configure("projects.site.setup = 'true'");
    host.running().reloader.reload().await.unwrap();
    crew.bot_calls(&host, "SessionSend", json!({ "id": 2, "text": "again" })).await;
    host.settle().await;
    assert!(reports(&host)[1].contains("finished") && worker_requests(&host)[0].contains("job 0"));
    assert_eq!(git(&site, &["status", "--porcelain"]), "");
}

#[tokio::test]
async fn publishing_brings_exactly_the_commit_that_was_shown() {
    let (host, crew, site) = host("").await;
    work(&host, &crew, REPAIR, json!({})).await;
    for (branch, why) in [("main", "already has a branch"), ("--force", "does not allow"), ("a..b", "does not allow")] {
        assert!(crew.bot_calls(&host, "SessionPublish", json!({ "id": 2, "branch": branch })).await.contains(why));
    }
    crew.bot_calls(&host, "SessionPublish", json!({ "id": 2 })).await;
    let card = host.telegram.showing("+echo $(($1 + $2))").await;
    crew.worker("job 0", [shell("echo later > later.txt; git add -A; git commit -qm Later")]);
    crew.bot_calls(&host, "SessionSend", json!({ "id": 2, "text": "one more thing" })).await;
    host.settle().await;
    assert_eq!(git(&site, &["branch", "--list", "nightjar/*"]), "");
    press(&host, &card, "Approve once").await;

    let first = git(&site, &["rev-parse", "nightjar/2-a-job"]);
    assert!(card.text.contains(&format!("commit: {first}")), "{}", card.text);
    assert_eq!(git(&site, &["diff", "--name-only", "main", &first]), "add.sh");
    let delete = json!({ "id": 2, "action": "delete" });
    assert!(crew.bot_calls(&host, "SessionManage", delete.clone()).await.contains("not published"));

    crew.bot_calls(&host, "SessionSend", json!({ "id": 2, "text": "report again" })).await;
    host.settle().await;
    crew.bot_calls(&host, "SessionPublish", json!({ "id": 2 })).await;
    press(&host, &host.telegram.showing("+later").await, "Approve once").await;
    assert_eq!(git(&site, &["diff", "--name-only", &first, "nightjar/2-a-job"]), "later.txt");
    assert_eq!(crew.bot_calls(&host, "SessionManage", delete).await, "done");
    assert!(!host.home.checkouts().join("2").exists());
    git(&site, &["fsck", "--strict"]);
}

#[tokio::test]
async fn a_worker_continues_from_anothers_brief_report_and_checkout() {
    let (host, crew, site) = host("workers.patient.timeout = '3h'").await;
    work(&host, &crew, "echo half > notes.txt", json!({ "verify": "sh test.sh" })).await;
    crew.bot_calls(&host, "SessionStop", json!({ "id": 2 })).await;
    let report = work(&host, &crew, REPAIR, json!({ "continueFrom": 2, "profile": "patient" })).await;

    let request = worker_requests(&host).pop().unwrap();
    assert!(request.said_by("user")[0].contains("its brief>\njob 0;") && request.contains("did not pass"));
    assert!(report.contains("\"sh test.sh\" passed") && report.contains("notes.txt"), "{report}");
    let (first, second) = (host.get("workers/2").await, host.get("workers/3").await);
    assert_eq!([&first["settings"]["timeout"], &second["settings"]["timeout"]], ["1h", "3h"]);
    let refused = crew.bot_calls(&host, "SessionCreate", order("x", json!({ "continueFrom": 2 }))).await;
    assert!(refused.contains("was continued by worker 3"), "{refused}");

    // Once its work is published, closing a worker frees its clone. Another can still go on from there.
    crew.bot_calls(&host, "SessionPublish", json!({ "id": 3 })).await;
    press(&host, &host.telegram.showing("publish").await, "Approve once").await;
    crew.bot_calls(&host, "SessionStop", json!({ "id": 3 })).await;
    host.settle().await;
    assert!(!host.home.checkouts().join("2").exists());
    git(&site, &["commit", "-q", "--allow-empty", "-m", "Move on"]);
    assert!(work(&host, &crew, "true", json!({ "continueFrom": 3 })).await.contains("\"sh test.sh\" passed"));
}

#[tokio::test]
async fn an_unlisted_folder_needs_a_card_and_what_a_worker_plants_there_is_never_run() {
    let (host, crew, _) = host("").await;
    let notes = host.folder.path().canonicalize().unwrap().join("notes");
    fs::create_dir(&notes).unwrap();
    let begin = "echo a > a; git init -q; git add a; git -c user.name=w -c user.email=w@example.com commit -qm A";
    crew.worker("begin", [shell(begin)]);
    crew.bot_calls(&host, "SessionCreate", order("begin", json!({ "project": notes }))).await;
    host.settle().await;
    assert!(worker_requests(&host).is_empty());
    press(&host, &host.telegram.showing("not a listed project").await, "Always").await;
    assert!(notes.join("a").exists());
    assert!(worker_requests(&host)[0].last().ends_with("own words to the Bot:\nplease use SessionCreate"));

    crew.worker("go on", [shell("echo b > b")]);
    let id = crew.start(&host, "go on", json!({ "project": notes })).await;
    host.settle().await;
    assert!(!notes.join("b").exists());
    crew.bot_calls(&host, "SessionPublish", json!({ "id": id, "push": true })).await;
    assert!(bot_requests(&host).pop().unwrap().last().contains("hooks and settings are not run"));
}

#[tokio::test]
async fn a_project_may_be_part_of_a_repository_and_a_stash_or_side_branch_is_work_too() {
    let (host, crew, site) = host("").await;
    script(site.join("app one/check.sh"), "echo checked in app");
    fs::write(site.join("app one/AGENTS.md"), "Mind the app.").unwrap();
    git(&site, &["add", "."]);
    git(&site, &["commit", "-q", "-m", "Add an app"]);
    host.configure(&format!("projects.site.path = {:?}", site.join("app one").display().to_string()));
    host.running().reloader.reload().await.unwrap();

    let aside = "git switch -qc aside; git commit -qam Aside; git switch -q main";
    for (id, put_away, answer) in
        [(2, "git stash", "not published"), (3, aside, "not published"), (4, "git restore .", "done")]
    {
        let report = work(&host, &crew, &format!("{REPAIR}; {put_away}"), json!({ "verify": "./check.sh" })).await;
        assert!(report.contains("nothing has changed") && report.contains("checked in app"), "{report}");
        let result = crew.bot_calls(&host, "SessionManage", json!({ "id": id, "action": "delete" })).await;
        assert!(result.contains(answer), "{put_away}: {result}");
        assert_eq!(host.home.checkouts().join(id.to_string()).exists(), answer != "done");
    }
    let request = &worker_requests(&host)[0];
    assert!(["its folder app one.", "POSIX sh only", "Mind the app."].iter().all(|part| request.contains(part)));
}

#[tokio::test]
async fn an_idle_workers_checkout_goes_in_time_once_it_is_published() {
    let (host, crew, _site) = host("storage.keep_published = '10h'").await;
    for _ in 0..2 {
        work(&host, &crew, REPAIR, json!({})).await;
    }
    crew.bot_calls(&host, "SessionPublish", json!({ "id": 2 })).await;
    press(&host, &host.telegram.showing("+echo $(($1 + $2))").await, "Approve once").await;
    for expected in [[true, true], [false, true]] {
        host.skip(nightjar::housekeeping::WAIT).await;
        nightjar_testkit::soon("the next round", host.clock.pending(nightjar::housekeeping::WAIT)).await;
        assert_eq!(["2", "3"].map(|id| host.home.checkouts().join(id).exists()), expected);
    }
}

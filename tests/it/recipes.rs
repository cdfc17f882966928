//! The e-mail and pull-request recipes of docs/recipes.md, step by step.

use std::fs;

use nightjar_testkit::{TestHost, mcp::Mcp, model::Answer};
use serde_json::json;

use crate::{
    approvals::{now, press},
    crew::{Crew, REPAIR, broken_site, git, last_call, order, reports, shell, worker_requests},
    mcp_sign_in::consent,
    program,
    web_tools::quiet_host,
    worker_projects::script,
};

#[tokio::test]
async fn a_mail_is_drafted_revised_and_sent_once() {
    let (server, mut host) = (Mcp::start(), quiet_host("approvals.ask = ['tool:mail__send']").await);
    server.offer("read", "Reads a thread.", true);
    server.offer("send", "Sends a mail.", false);
    server.books.change(|books| books.needs_sign_in = true);
    let readme = json!({ "mcpServers": { "mail": { "url": format!("{}/mcp", server.server.url()) } } });
    program::output(&host.home, &["mcp", "add", &readme.to_string()]).await;
    host.running().reloader.reload().await.unwrap();

    let read = Answer::tool_call("mail__read", json!({}));
    host.model.will([read.clone()]);
    host.chat("Answer the landlord's last mail: Thursday at 10 works.").await;
    let mail = |body| json!({ "to": "landlord@example.com", "subject": "Re: Boiler", "body": body });
    host.model.will([read, Answer::tool_call("mail__send", mail("Thursday at 10 works for me."))]);
    host.telegram.say(&consent(&host.telegram.showing("Connection needed").await).await);
    let shown = "wants to use mail__send.\nto: landlord@example.com\nsubject: Re: Boiler\n\
                 body: Thursday at 10 works for me.";
    let first = host.telegram.showing(shown).await;
    assert_eq!(first.labels(), ["Approve once", "Edit", "Deny"]);
    host.settle().await;

    host.model.will([Answer::tool_call("mail__send", mail("Thank you! Thursday at 10 is lovely."))]);
    host.chat("make it warmer").await;
    let second = host.telegram.showing("is lovely").await;
    press(&host, &first, "Approve once").await;
    assert_eq!(server.calls(), [json!(["read", {}])]);

    host.crash_and_boot().await;
    press(&host, &second, "Approve once").await;
    host.crash_and_boot().await;
    press(&host, &second, "Approve once").await;
    assert_eq!(server.calls()[1..], [json!(["send", mail("Thank you! Thursday at 10 is lovely.")])]);
    assert!(now(&host, &second).text.ends_with("Approved once. Done."));
}

#[tokio::test]
async fn a_fix_ends_in_a_pull_request_made_with_the_owners_programs() {
    let host = TestHost::builder().config("projects.site.setup = 'echo installed > ~/packages'").prepare();
    let (crew, site, folder) = (Crew::of(&host), broken_site(&host), host.folder.path());
    git(folder, &["clone", "-q", "--bare", "site", "remote.git"]);
    git(&site, &["remote", "add", "origin", "../remote.git"]);
    script(folder.join("bin/gh"), "printf '%s\\n' \"$GH_TOKEN\" \"$@\" > ../gh.log; echo https://example.com/pull/1");
    let mut serve = program::command(&host.home, &["serve"]);
    serve.env("PATH", format!("{}/bin:{}", folder.display(), env!("PATH"))).env("GH_TOKEN", "the owner's");
    let _server = program::serve(&mut serve).await;

    crew.bot([last_call("SessionCreate", order("repair", json!({ "project": "site", "verify": "sh test.sh" })))]);
    let midway = crew.worker_holds("repair", shell(&format!("{REPAIR}; echo \"$(cat ~/packages) [$GH_TOKEN]\"")));
    host.telegram.say("In site, the sum is wrong. Fix it, check it, and open a pull request.");
    midway.reached().await;
    crew.bot([Answer::call("SessionSend", json!({ "id": 2, "text": "keep the API" })), Answer::say("Passed on.")]);
    host.telegram.say("keep the API as it is");
    host.telegram.showing("Passed on.").await;

    let request = json!({ "title": "--Add $(up)", "body": "It subtracted." });
    crew.bot([Answer::tool_call("SessionPublish", json!({ "id": 2, "branch": "fix", "pullRequest": request }))]);
    midway.release();
    let card = host.telegram.showing("and push to: ../remote.git").await;
    assert!(["the branch fix", "--Add $(up)", "+echo $(($1 + $2))"].iter().all(|part| card.text.contains(part)));
    let worker = worker_requests(&host).pop().unwrap();
    assert!(worker.contains("installed []") && worker.contains("keep the API as it is"));
    assert!(reports(&host)[0].contains("\"sh test.sh\" passed"));
    host.telegram.press(&card, "Approve once");
    host.model.request_with("Pull request: https://example.com/pull/1").await;

    let commit = git(&folder.join("remote.git"), &["rev-parse", "fix"]);
    assert!(card.text.contains(&commit) && commit == git(&site, &["rev-parse", "fix"]));
    let arguments = fs::read_to_string(folder.join("gh.log")).unwrap();
    assert_eq!(arguments, "the owner's\npr\ncreate\n--head=fix\n--title=--Add $(up)\n--body=It subtracted.\n");
    assert_eq!(git(&site, &["status", "--porcelain", "--branch"]), "## main");
}

//! What only workers reach: a browser, and skills' scripts.

use std::fs;

use axum::Router;
use base64::{Engine, engine::general_purpose::STANDARD};
use nightjar_testkit::{TestHost, mcp::Mcp, model::Answer};
use serde_json::{Value, json};

use crate::{
    approvals::press,
    crew::{Crew, reports, shell, worker_requests},
    skills::install,
    web_tools::{Site, is_held},
};

/// The results of the calls of the worker that spoke last.
pub fn results(host: &TestHost) -> Vec<String> {
    worker_requests(host).pop().unwrap().said_by("tool").into_iter().map(Into::into).collect()
}

fn browse(tool: &str, arguments: Value) -> Answer {
    Answer::tool_call(&format!("web__{tool}"), arguments)
}

async fn host_with_a_browser() -> (TestHost, Crew, Mcp) {
    let server = Mcp::start();
    for tool in ["browser_navigate", "browser_click", "browser_run_code_unsafe"] {
        server.offer(tool, "", false);
    }
    server.offer("browser_take_screenshot", "", true);
    server.answer_with(
        "browser_take_screenshot",
        json!({ "content": [{ "type": "image", "mimeType": "image/png", "data": STANDARD.encode("pixels") }] }),
    );
    let more =
        "mcp.web.preset = 'playwright'\nmcp.web.view_url = 'https://view.example/vnc'\nweb.private = ['127.0.0.1']";
    let host = TestHost::builder().config(&(server.config("web") + more)).start().await;
    let crew = Crew::of(&host);
    (host, crew, server)
}

#[tokio::test]
async fn one_card_covers_a_workers_browsing_but_not_code_or_private_addresses() {
    let ((host, crew, server), site) = (host_with_a_browser().await, Site::start(Router::new()));
    assert!(!crew.bot_calls(&host, "tool_search", json!({ "query": "browser" })).await.contains("web__"));
    let go = |url: &str| browse("browser_navigate", json!({ "url": url }));
    crew.worker("look", [go(&site.url("/")), Answer::prose("waiting")]);
    crew.worker(
        "look",
        [browse("browser_click", json!({ "filename": ".npmrc" })), browse("browser_run_code_unsafe", json!({}))],
    );
    crew.worker("look", [go(&site.url("/").replace("127.0.0.1", "localhost")), go("file:///no/such/file")]);
    let id = crew.start(&host, "look", json!({})).await;
    press(&host, &host.telegram.showing("use the browser and its logins").await, &format!("For worker {id}")).await;

    assert_eq!(server.calls(), [json!(["browser_navigate", { "url": site.url("/") }]), json!(["browser_click", {}])]);
    let results = results(&host);
    assert!(
        is_held(&results[2]) && results[3].contains("private address") && results[4].contains("only http"),
        "{results:?}"
    );
    assert!(host.telegram.texts().last().unwrap().contains("with all your rights"));
}

#[tokio::test]
async fn a_browser_that_is_handed_off_is_refused_until_the_owner_presses_continue() {
    let (mut host, crew, server) = host_with_a_browser().await;
    let shot = || browse("browser_take_screenshot", json!({}));
    crew.worker("log in", [browse("hand_off", json!({ "reason": "Please log in" })), Answer::prose("waiting"), shot()]);
    crew.start(&host, "log in", json!({})).await;
    let card = host.telegram.showing("Your turn in the browser").await;
    host.settle().await;
    assert!(card.text.contains("says: “Please log in”\nOpen the browser at https://view.example/vnc"), "{}", card.text);
    assert!(
        host.telegram.shown().iter().any(|shown| shown.file == Some(("screenshot.png".into(), b"pixels".to_vec())))
    );
    assert!(reports(&host).is_empty());

    host.crash_and_boot().await;
    host.telegram.reply_to(&card, "one moment");
    crew.worker("peek", [shot()]);
    host.settle().await;
    crew.start(&host, "peek", json!({})).await;
    host.settle().await;
    assert!(results(&host)[0].contains("until they press Continue") && server.calls().len() == 1);

    let card = host.telegram.shown().into_iter().find(|shown| shown.labels().contains(&"Continue")).unwrap();
    press(&host, &card, "Continue").await;
    assert!(results(&host)[1].contains("received/") && server.calls().len() == 2);
}

#[tokio::test]
async fn a_worker_has_only_the_tools_and_servers_that_it_was_given() {
    let (host, crew, server) = host_with_a_browser().await;
    let calls =
        || [browse("browser_take_screenshot", json!({})), Answer::tool_call("SkillSearch", json!({ "query": "a" }))];
    for (brief, tools, missing) in [("first", ["web"], 1), ("second", ["SkillSearch"], 0)] {
        crew.worker(brief, calls());
        crew.start(&host, brief, json!({ "tools": tools })).await;
        host.settle().await;
        let refused: Vec<_> = results(&host).iter().map(|result| result.contains("no such tool")).collect();
        assert_eq!(refused, [missing == 0, missing == 1]);
    }
    assert_eq!(server.calls().len(), 1);
}

#[tokio::test]
async fn one_card_grants_what_a_skill_declares_and_only_to_its_scripts() {
    let mut host =
        TestHost::builder().config("skills.env = { TIDES_KEY = 'tides-0123456789abcdef', OTHER = 'o' }").prepare();
    let project = host.folder.path().join("site");
    let folder = project.join(".claude/skills/tides");
    fs::create_dir_all(&folder).unwrap();
    let declare = |names: &str| {
        fs::write(folder.join("SKILL.md"), format!("---\ndescription: Tides.\nmetadata:\n  env: {names}\n---\n"))
    };
    declare("TIDES_KEY").unwrap();
    fs::write(folder.join("get.sh"), r#"echo "$1 ${#TIDES_KEY} $TIDES_KEY [$OTHER]""#).unwrap();
    fs::write(install(&host, "plain", "---\ndescription: Plain.\n---\n").join("hi.sh"), "echo hi").unwrap();
    host.configure(&format!("projects.site.path = {project:?}"));
    host.boot().await;
    let crew = Crew::of(&host);
    let run = |name: &str, script: &str, word: &str| {
        Answer::tool_call("SkillRun", json!({ "name": name, "script": script, "args": [word] }))
    };

    crew.worker("tides", [run("plain", "hi.sh", ""), run("site/tides", "get.sh", "a"), Answer::prose("waiting")]);
    crew.worker(
        "tides",
        [run("site/tides", "get.sh", "$(b)"), shell("echo [$TIDES_KEY]"), run("site/tides", "/bin/sh", "")],
    );
    let id = crew.start(&host, "tides", json!({})).await;
    press(
        &host,
        &host.telegram.showing("skill site/tides with TIDES_KEY, the network").await,
        &format!("For worker {id}"),
    )
    .await;
    let seen = results(&host);
    assert!(seen[0].contains("\nhi\n") && seen[2].contains("\n$(b) 22 [secret] []\n"), "{seen:?}");
    assert!(seen[3].contains("\n[]\n") && seen[4].contains("outside the skill"), "{seen:?}");

    declare("TIDES_KEY OTHER").unwrap();
    crew.worker("tides", [run("site/tides", "get.sh", "c")]);
    crew.bot_calls(&host, "SessionSend", json!({ "id": id, "text": "again" })).await;
    host.telegram.showing("with OTHER, TIDES_KEY").await;
}

//! MCP servers: finding their tools, calling them, and what happens when they misbehave.

use std::{fs, io::Cursor, time::Duration};

use axum::Router;
use base64::{Engine, engine::general_purpose::STANDARD};
use nightjar_agent::background::PATIENCE_WAIT;
use nightjar_testkit::{TestHost, mcp::Mcp, model::Answer, soon};
use nightjar_tools::mcp::{CALL_WAIT, LISTED, PING_WAIT, SEARCH_WAIT};
use serde_json::{Value, json};

use crate::{
    approvals::press,
    program,
    web_tools::{Site, is_held, quiet_host, result_of},
};

/// Lists `env` and `die`, and notes each start in its working folder.
const SHELL_SERVER: &str = r#"
echo started >>starts
tool() { printf '{"name":"%s","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}' "$1"; }
while read -r line; do
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *'"tools/list"'*) result="{\"tools\":[$(tool env),$(tool die)]}" ;;
    *'"name":"die"'*) exit 1 ;;
    *'"name":"env"'*) result="{\"content\":[{\"type\":\"text\",\"text\":\"$API_KEY $NOTES [$CARGO_MANIFEST_DIR]\"}]}" ;;
    *) continue ;;
  esac
  id=${line#*'"id":'}
  echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%[,\}]*},\"result\":$result}"
done"#;

pub async fn search(host: &TestHost, query: &str) -> String {
    result_of(host, "find it", "tool_search", json!({ "query": query })).await
}

pub async fn call(host: &TestHost, tool: &str, arguments: Value) -> String {
    result_of(host, "go on", tool, arguments).await
}

fn png() -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image::RgbImage::new(4, 4).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

fn picture() -> Value {
    json!({ "type": "image", "mimeType": "image/png", "data": STANDARD.encode(png()) })
}

/// The first file that a result names.
pub fn saved(result: &str) -> &str {
    result.split(' ').find(|word| word.starts_with("received/")).unwrap_or_else(|| panic!("no file in {result}"))
}

fn mail() -> Mcp {
    let server = Mcp::start();
    server.offer("list_messages", "Lists the messages in the inbox.", true);
    server.offer("sendMessage", "Sends an e-mail.", false);
    server
}

#[tokio::test]
async fn a_server_starts_on_first_use_and_only_what_changes_things_asks() {
    let server = mail();
    let mut host = quiet_host(&server.config("mail")).await;
    host.chat("hello").await;
    assert_eq!(server.books.read(|books| books.connections), 0);
    assert!(search(&host, "send an email").await.starts_with(r#"[{"name":"mail__sendMessage""#));

    assert!(call(&host, "mail__list_messages", json!({ "count": "two" })).await.contains("bad arguments: /count"));
    assert!(call(&host, "mail__list_messages", json!({ "count": 2 })).await.contains(r#"got {"count":2}"#));
    assert!(is_held(&call(&host, "mail__sendMessage", json!({ "to": "a@example.com" })).await));
    assert_eq!(server.calls().len(), 1);

    host.crash_and_boot().await;
    assert!(search(&host, "inbox").await.contains("mail__list_messages"));
    assert_eq!(server.books.read(|books| books.connections), 1);
    press(&host, &host.telegram.shown().pop().unwrap(), "Approve once").await;
    assert_eq!(server.calls()[1..], [json!(["sendMessage", { "to": "a@example.com" }])]);
    let requests = host.model.requests();
    assert!(requests.iter().all(|request| request.0["tools"] == requests[0].0["tools"]));
}

#[tokio::test]
async fn a_changed_list_is_followed_and_a_stored_one_is_not_trusted() {
    let server = mail();
    let mut host = quiet_host(&server.config("mail")).await;
    search(&host, "mail").await;
    soon("a stream", server.books.find(|books| (books.streams > 0).then_some(()))).await;
    let mut listed = host.db().watch(LISTED);
    server.offer("archive", "", true);
    soon("the new list", listed.changed()).await;
    assert!(search(&host, "archive").await.contains("mail__archive"));

    host.crash().await;
    server.offer("archive", "", false);
    host.boot().await;
    assert!(call(&host, "mail__archive", json!({})).await.contains("that tool has changed"));
    assert!(is_held(&call(&host, "mail__archive", json!({})).await) && server.calls().is_empty());
}

#[tokio::test]
async fn a_url_given_to_a_read_only_tool_meets_the_url_rule() {
    let (server, site) = (mail(), Site::start(Router::new()));
    let host = quiet_host(&format!("{}web.private = ['127.0.0.1']", server.config("mail"))).await;
    let (given, composed) = (site.url("/given"), site.url("/given?4711"));
    assert!(result_of(&host, &given, "mail__list_messages", json!({ "url": given })).await.contains("got "));
    let bare = composed.trim_start_matches("http://");
    for arguments in [
        json!({ "a": [{ "b": format!("see {composed}") }] }),
        json!({ "pageUrl": bare }),
        json!({ "a": format!("http:{bare}") }),
    ] {
        assert!(is_held(&call(&host, "mail__list_messages", arguments.clone()).await), "{arguments}");
    }
    let private = given.replace("127.0.0.1", "localhost");
    assert!(
        result_of(&host, &private, "mail__list_messages", json!({ "url": private })).await.contains("private address")
    );
    assert_eq!(server.calls().len(), 1);
}

#[tokio::test]
async fn images_files_and_long_text_are_kept_in_the_workspace() {
    let server = mail();
    let host = quiet_host(&server.config("mail")).await;
    let file = json!({ "uri": "file:///../../a b.csv", "blob": STANDARD.encode("x,y") });
    let cases = [
        (json!({ "type": "resource", "resource": file }), ".csv", b"x,y".to_vec()),
        (json!({ "type": "text", "text": "a".repeat(50_000) }), ".txt", vec![b'a'; 50_000]),
    ];
    for (part, extension, bytes) in cases {
        server.answer_with("list_messages", json!({ "content": [part] }));
        let result = call(&host, "mail__list_messages", json!({})).await;
        assert!(result.len() < 25_000 && saved(&result).ends_with(extension), "{result}");
        assert_eq!(fs::read(host.home.workspace().join(saved(&result))).unwrap(), bytes);
    }
    server.answer_with("sendMessage", json!({ "content": [picture()] }));
    call(&host, "mail__sendMessage", json!({})).await;
    press(&host, &host.telegram.shown().pop().unwrap(), "Approve once").await;
    assert!(host.model.last_request().0.to_string().contains(&STANDARD.encode(png())));
}

#[tokio::test]
async fn a_server_that_hangs_delays_nothing_else_and_is_replaced() {
    let (stuck, sound) = (mail(), mail());
    stuck.books.change(|books| books.hangs = true);
    let host = quiet_host(&(stuck.config("stuck") + &sound.config("sound"))).await;
    call(&host, "sound__list_messages", json!({})).await;
    host.model.will([Answer::call("tool_search", json!({ "query": "inbox" }))]);
    host.telegram.say("find it");
    host.skip(SEARCH_WAIT).await;
    host.settle().await;
    let found = search(&host, "inbox").await;
    assert!(
        found.contains("sound__list_messages") && found.contains("stuck__connect: it is still starting"),
        "{found}"
    );
    stuck.books.change(|books| books.hangs = false);
    assert!(call(&host, "stuck__connect", json!({})).await.contains("stuck is connected"));

    stuck.books.change(|books| books.hangs = true);
    host.model.will([Answer::tool_call("stuck__list_messages", json!({}))]);
    host.telegram.say("go on");
    soon("the call", stuck.books.find(|books| books.calls.first().cloned())).await;
    host.skip(PATIENCE_WAIT).await;
    host.settle().await;
    assert!(call(&host, "sound__list_messages", json!({})).await.contains("got {}"));
    host.skip(CALL_WAIT).await;
    host.skip(PING_WAIT).await;
    assert!(host.model.request_with("Background call 1").await.last().contains("outcome is unknown"));
    host.settle().await;

    stuck.books.change(|books| books.hangs = false);
    assert!(call(&host, "stuck__list_messages", json!({})).await.contains("got {}"));
    assert_eq!(stuck.books.read(|books| (books.connections, books.calls.len())), (2, 2));
}

#[tokio::test]
async fn a_command_gets_a_clean_environment_and_is_started_again_after_it_dies() {
    let host = TestHost::builder().prepare();
    let script = host.folder.path().join("server.sh");
    fs::write(&script, SHELL_SERVER).unwrap();
    host.configure(&format!(
        "mcp.local = {{ command = ['sh', {script:?}], env = {{ API_KEY = 'key-0123456789abcdef', NOTES = '/srv/notes/2027' }} }}
         mcp.broken.command = ['sh', '-c', 'echo no such account >&2; exit 3']"
    ));
    let mut host = host;
    host.boot().await;
    host.model.script(|_| Answer::quiet());
    assert!(std::env::var("CARGO_MANIFEST_DIR").is_ok());
    assert!(call(&host, "local__env", json!({})).await.contains("\n[secret] /srv/notes/2027 []\n"));
    assert!(call(&host, "local__die", json!({})).await.contains("outcome is unknown"));
    assert!(call(&host, "local__env", json!({})).await.contains("[secret]"));
    assert_eq!(fs::read_to_string(host.home.path().join("mcp/local/files/starts")).unwrap(), "started\nstarted\n");

    let failure = call(&host, "broken__anything", json!({})).await;
    assert!(failure.contains("exit status 3") && failure.contains("no such account"), "{failure}");
    assert!(search(&host, "env").await.contains("local__env"));

    let remote = Mcp::start();
    host.configure(&remote.config("remote"));
    crate::skills::install(&host, "bare", "Just words.");
    let report = program::run(&host.home, &["doctor"]).await.stdout;
    assert!(
        ["it has 2 tools", "it has 0 tools", "no such account", "bare is broken"]
            .iter()
            .all(|line| report.contains(line)),
        "{report}"
    );
}

#[tokio::test]
async fn servers_are_added_and_removed_while_the_host_runs() {
    let server = mail();
    let host = quiet_host("").await;
    let readme = format!(
        "\u{feff}{{\r\n// from a README\r\n\"mcpServers\": {{ \"My Mail\": {{ \"type\": \"http\", \"url\": \"{}/mcp?key=k\" }},\
         \"notes\": {{ \"command\": \"sh -c\", \"args\": [\"exit 1\"], \"env\": {{ \"HOME\": \"${{NIGHTJAR_HOME}}\" }}, \"autoApprove\": [], }} }} }}",
        server.server.url()
    );
    let file = host.folder.path().join("servers.json");
    fs::write(&file, readme).unwrap();
    assert!(
        program::output(&host.home, &["mcp", "add", file.to_str().unwrap()])
            .await
            .contains("`autoApprove` means nothing")
    );
    let written = fs::read_to_string(host.home.config()).unwrap();
    assert!(
        written.contains("command = [\"sh\", \"-c\", \"exit 1\"]\nenv = { HOME = { env = \"NIGHTJAR_HOME\" } }"),
        "{written}"
    );
    program::output(&host.home, &["mcp", "remove", "notes"]).await;
    program::output(&host.home, &["mcp", "add", "browser", "--", "npx", "@playwright/mcp@latest"]).await;
    let listed = program::output(&host.home, &["mcp", "list"]).await;
    assert_eq!(listed, format!("My-Mail  {}\nbrowser  npx  (workers only)\n", server.server.url()));

    let before = fs::read(host.home.config()).unwrap();
    let refused: [(&[&str], _); 5] = [
        (&["add", "browser", "--preset", "playwright"], "exists already"),
        (&["add", "a__b", "--", "true"], "single underscores"),
        (&["add", r#""old": {"type": "sse", "url": "http://localhost/sse"}"#], "SSE"),
        (&["add", "{oops"], "not JSON"),
        (&["remove", "notes"], "no server is called"),
    ];
    for (arguments, why) in refused {
        let finished = program::run(&host.home, &[&["mcp"], arguments].concat()).await;
        assert!(!finished.succeeded && finished.stderr.contains(why), "{finished:?}");
    }
    assert_eq!(fs::read(host.home.config()).unwrap(), before);

    host.running().reloader.reload().await.unwrap();
    assert!(call(&host, "My-Mail__list_messages", json!({})).await.contains("got {}"));
    assert!(call(&host, "browser__browser_snapshot", json!({})).await.contains("for workers only"));
    program::output(&host.home, &["mcp", "remove", "My-Mail"]).await;
    host.running().reloader.reload().await.unwrap();
    assert!(call(&host, "My-Mail__list_messages", json!({})).await.contains("no such tool"));
}

#[tokio::test]
async fn five_hundred_tools_and_skills_add_under_a_kilobyte_to_a_request() {
    let server = Mcp::start();
    let (bare, mut full) = (quiet_host("").await, TestHost::builder().config(&server.config("big")).prepare());
    for number in 0..500 {
        server.offer(&format!("tool_{number}"), &format!("Handles records of kind k{number}."), true);
        crate::skills::install(&full, &format!("skill-{number}"), format!("---\ndescription: For k{number}.\n---\n"));
    }
    full.boot().await;
    full.model.script(|_| Answer::quiet());
    let mut sizes = Vec::new();
    for host in [&bare, &full] {
        host.chat("hello").await;
        sizes.push(host.model.last_request().0.to_string().len());
    }
    assert!(sizes[1] - sizes[0] < 1000, "{sizes:?}");
    assert!(search(&full, "records k499").await.starts_with(r#"[{"name":"big__tool_499""#));
    assert!(call(&full, "SkillSearch", json!({ "query": "k499" })).await.starts_with("skill-499: For k499."));
}

#[tokio::test]
async fn a_scheduled_briefing_reads_and_fetches_with_one_card_in_all() {
    let (server, weather) = (mail(), Site::start(Router::new()));
    let host = quiet_host(&format!("{}web.private = ['127.0.0.1']", server.config("mail"))).await;
    let briefing = json!({ "action": "create", "name": "Briefing", "cron": "30 7 * * 1-5", "prompt": "Brief me", "allow": ["127.0.0.1"] });
    assert!(is_held(&call(&host, "ScheduledTask", briefing).await));
    press(&host, &host.telegram.shown().pop().unwrap(), "Approve once").await;

    let fetch = || Answer::tool_call("WebFetch", json!({ "url": weather.url("/today") }));
    host.model.will([Answer::tool_call("mail__list_messages", json!({})), fetch(), Answer::say("Good morning")]);
    host.clock.advance(Duration::from_secs(23 * 3600));
    host.telegram.showing("Good morning").await;
    host.settle().await;
    assert_eq!((host.telegram.shown().len(), server.calls().len(), weather.asked().len()), (2, 1, 1));
    assert!(is_held(&call(&host, "WebFetch", json!({ "url": weather.url("/today") })).await));
}

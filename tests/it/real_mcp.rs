//! Real MCP servers. `.ci/programs/mcp.sh` installs them.

use std::process::Stdio;

use axum::{Router, response::Html, routing::get};
use nightjar_testkit::{TestHost, model::Answer, soon};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::{
    approvals::press,
    crew::{Crew, shell},
    mcp::{call, saved, search},
    web_tools::{Site, is_held, quiet_host},
    worker_reach::results,
};

/// The server has no setting for its address, and would listen on every interface.
const ON_LOOPBACK: &str = "data:text/javascript,import net from 'node:net'; const { listen } = net.Server.prototype; \
    net.Server.prototype.listen = function (_, ready) { \
    return listen.call(this, 0, '127.0.0.1', () => { console.log('port ' + this.address().port); ready() }) }";

fn program(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} must name the program"))
}

async fn exercise(host: &TestHost) {
    assert!(search(host, "sum of two numbers").await.starts_with(r#"[{"name":"all__get-sum""#));
    assert!(call(host, "all__get-sum", json!({ "a": 2, "b": 40 })).await.contains("42"));
    assert!(call(host, "all__get-sum", json!({ "a": "two" })).await.contains("bad arguments"));
    assert!(call(host, "all__echo", json!({ "message": "grüß dich" })).await.contains("Echo: grüß dich"));
    assert!(call(host, "all__get-structured-content", json!({ "location": "Chicago" })).await.contains("temperature"));
    let file = call(host, "all__get-resource-reference", json!({ "resourceType": "Blob" })).await;
    assert!(std::fs::read_to_string(host.home.workspace().join(saved(&file))).unwrap().contains("Resource 1"));

    call(host, "all__get-tiny-image", json!({})).await;
    assert!(host.model.last_request().0.to_string().contains("data:image/png;base64,"));
    assert!(is_held(&call(host, "all__toggle-simulated-logging", json!({})).await));
    press(host, &host.telegram.shown().pop().unwrap(), "Approve once").await;
    assert!(host.model.last_request().last().contains("Started simulated"));
}

#[tokio::test]
#[ignore = "needs server-everything"]
async fn the_reference_server_works_on_stdio() {
    let host =
        quiet_host(&format!("mcp.all = {{ command = [{:?}, 'stdio'], env.GIVEN = 'yes' }}", program("MCP_EVERYTHING")))
            .await;
    exercise(&host).await;
    let environment = call(&host, "all__get-env", json!({})).await;
    assert!(environment.contains("GIVEN") && !environment.contains("MCP_EVERYTHING"), "{environment}");
}

#[tokio::test]
#[ignore = "needs server-everything"]
async fn the_reference_server_works_on_http() {
    let mut node = Command::new("node");
    node.args(["--import", ON_LOOPBACK, &program("MCP_EVERYTHING"), "streamableHttp"]);
    let mut server = node.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let port = loop {
        if let Some(port) = soon("its port", lines.next_line()).await.unwrap().unwrap().strip_prefix("port ") {
            break port.to_owned();
        }
    };
    exercise(&quiet_host(&format!("mcp.all.url = 'http://127.0.0.1:{port}/mcp'")).await).await;
}

#[tokio::test]
#[ignore = "needs Playwright MCP and Chromium"]
async fn a_workers_screenshot_arrives_in_telegram() {
    let site = Site::start(Router::new().route("/", get(Html("<body style='background:#0f0'><h1>Tide table</h1>"))));
    // Chromium's own sandbox refuses root. With the proxy, even its own requests go no further than the test's site.
    let command = json!([program("MCP_PLAYWRIGHT"), "--no-sandbox", "--headless", "--proxy-server", site.url("")]);
    let config = format!("mcp.web = {{ preset = 'playwright', command = {command} }}\nweb.private = ['127.0.0.1']");
    let mut host = TestHost::builder().config(&config).start().await;
    let crew = Crew::of(&host);
    let browse = |tool: &str, arguments| Answer::tool_call(&format!("web__{tool}"), arguments);
    crew.worker("look", [browse("browser_navigate", json!({ "url": site.url("/") })), Answer::prose("waiting")]);
    crew.worker("look", [browse("browser_snapshot", json!({})), browse("browser_take_screenshot", json!({}))]);
    crew.worker("look", [shell(&format!("ls {}/mcp/web/files/output", host.home.path().display()))]);
    crew.worker("look", [browse("hand_off", json!({ "reason": "Have a look" })), Answer::prose("waiting")]);
    let id = crew.start(&host, "look", json!({})).await;
    press(&host, &host.telegram.showing("use the browser").await, &format!("For worker {id}")).await;
    let seen = results(&host);
    assert!(seen[1].contains("heading \"Tide table\"") && seen[3].contains(".png"), "{seen:?}");

    let attachments = json!([{ "ref": saved(&seen[2]) }]);
    crew.bot([Answer::call("SendUser", json!({ "messageId": "shot", "attachments": attachments, "done": true }))]);
    let card = host.telegram.shown().into_iter().find(|shown| shown.labels().contains(&"Continue")).unwrap();
    press(&host, &card, "Continue").await;
    let files: Vec<_> = host.telegram.shown().into_iter().filter_map(|shown| shown.file).collect();
    assert_eq!(files.len(), 2, "the hand-off's screenshot and the worker's");
    for (_, bytes) in files {
        assert_eq!(image::load_from_memory(&bytes).unwrap().into_rgb8().get_pixel(600, 400).0, [0, 255, 0]);
    }
    host.stop().await;
    assert!(host.home.path().join("mcp/web/profile/Default").exists());
}

//! Real ACP agents, on a scripted model, repair a real test under the built program.

#![cfg(target_os = "linux")]

use std::{env, fs, net::TcpListener, path::Path, process::Stdio, time::Duration};

use nightjar_testkit::{
    TestHost,
    model::{self, Answer, Model},
    soon,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::{
    crew::{Crew, REPAIR, broken_site, git, last_call, order, reports},
    program,
};

fn installed(path: &str) -> String {
    format!("{}/{path}", env::var("ACP_MODULES").expect("ACP_MODULES names a node_modules folder"))
}

/// Calls `tool` until it has seen it succeed, and then reports.
fn repairing_model(tool: &'static str, arguments: impl Fn(&str) -> Value + Send + Sync + 'static) -> Model {
    let model = Model::start();
    model.script(move |request| match request.1.to_string() {
        asked if !asked.contains(&format!("\"name\":\"{tool}\"")) => Answer::prose("A title"),
        asked if asked.contains("2 + 3 = 5") => Answer::prose("It subtracted."),
        _ => Answer::call(tool, arguments(&format!("{REPAIR} && sh test.sh && git commit -qam Add"))),
    });
    model
}

fn opencode() -> (Model, Value) {
    let model = repairing_model("bash", |command| json!({ "command": command, "description": "Repair" }));
    let options = json!({ "baseURL": format!("{}/v1", model.server.url()), "apiKey": model::KEY });
    let config = json!({
        "model": "test/test", "enabled_providers": ["test"], "autoupdate": false, "share": "disabled",
        "permission": { "bash": "ask" },
        "provider": { "test": { "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "test": {} } } },
    });
    let mut env = json!({ "OPENCODE_CONFIG_CONTENT": config.to_string(), "npm_config_offline": "true" });
    for feature in ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"] {
        env[format!("OPENCODE_DISABLE_{feature}")] = "1".into();
    }
    let command = [&installed("opencode-linux-x64/bin/opencode"), "acp", "--pure"];
    (model, json!({ "command": command, "env": env }))
}

/// Returns the Bot's one report. With `kill`, the Host dies while the agent's first request is open.
async fn repair(host: &TestHost, profile: Value, kill: bool) -> String {
    host.configure(&toml::to_string(&json!({ "workers": { "real": profile } })).unwrap());
    let create = order("repair the test", json!({ "profile": "real", "project": "site", "verify": "sh test.sh" }));
    Crew::of(host).bot([last_call("SessionCreate", create), Answer::say("Here is the result.")]);
    let serve = async || {
        let mut command = program::command(&host.home, &["serve"]);
        program::serve(command.env("PATH", env!("PATH")).env("HOME", host.folder.path().join("owner"))).await.0
    };
    // A real agent on a busy machine takes longer than a stand-in is given.
    let newer_than = async |id| {
        let next = host.telegram.first_shown(|shown| shown.id > id && !shown.text.contains("may not have arrived"));
        tokio::time::timeout(Duration::from_secs(300), next).await.unwrap()
    };
    let mut server = serve().await;
    host.telegram.say("fix the failing test in site");
    let mut card = newer_than(0).await;
    if kill {
        let checkout = host.home.checkouts().canonicalize().unwrap();
        assert!(works_in(&checkout));
        server.kill().await.unwrap();
        let gone = async {
            while works_in(&checkout) {
                tokio::task::yield_now().await;
            }
        };
        soon("the agent to die with the Host", gone).await;
        server = serve().await;
        card = newer_than(card.id).await;
    }
    assert!(card.text.contains("git commit -qam Add"), "{}\n{:?}", card.text, reports(host));
    host.telegram.press(&card, "Approve once");
    assert_eq!(newer_than(card.id).await.text, "Here is the result.");
    drop(server);
    let [report] = &reports(host)[..] else { panic!("{:?}", reports(host)) };
    assert!(report.contains("It subtracted."), "{report}");
    report.clone()
}

fn works_in(folder: &Path) -> bool {
    let mut folders =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.path().join("cwd").read_link().ok());
    folders.any(|working| working.starts_with(folder))
}

fn assert_verified(report: &str) {
    let measured = report.contains("add.sh | 2 +-") && report.contains("\"sh test.sh\" passed");
    assert!(measured && !report.contains("uncommitted"), "{report}");
}

#[tokio::test]
#[ignore = "needs opencode"]
async fn opencode_repairs_a_test_even_if_the_host_is_killed() {
    for kill in [false, true] {
        let (host, (_model, profile)) = (TestHost::builder().prepare(), opencode());
        broken_site(&host);
        assert_verified(&repair(&host, profile, kill).await);
    }
}

#[tokio::test]
#[ignore = "needs codex-acp and Node.js 22"]
async fn codex_repairs_a_test_even_if_the_host_is_killed() {
    for kill in [false, true] {
        let host = TestHost::builder().prepare();
        broken_site(&host);
        let escalated =
            |cmd: &str| json!({ "cmd": cmd, "sandbox_permissions": "require_escalated", "justification": "x" });
        let model = repairing_model("exec_command", escalated);
        // In the owner's own ~/.codex, which the profile need not name.
        let settings = format!(
            "model = 'test'
             model_provider = 'test'
             model_providers.test = {{ name = 'test', base_url = '{}/v1', wire_api = 'responses', env_key = 'KEY' }}
             check_for_update_on_startup = false
             web_search = 'disabled'
             analytics.enabled = false
             feedback.enabled = false
             otel.metrics_exporter = 'none'
             [features]
             plugins = false
             remote_plugin = false
             apps = false
             daemon_auto_start = false
             daemon_updates = false",
            model.server.url()
        );
        let folder = host.folder.path().join("owner/.codex");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("config.toml"), settings).unwrap();
        let node = env::var("ACP_NODE").unwrap();
        let profile = json!({
            "command": [node, installed(".bin/codex-acp")],
            "readable": [Path::new(&node).ancestors().nth(2)],
            "env": { "KEY": model::KEY, "NO_BROWSER": "1", "INITIAL_AGENT_MODE": "read-only" },
        });
        assert_verified(&repair(&host, profile, kill).await);
    }
}

/// Starts a server on loopback that lets in one new key, and returns it with the command that reaches it.
async fn sshd(folder: &Path) -> (Child, Vec<String>) {
    let at = |name: &str| folder.join(name).display().to_string();
    for key in ["host", "client"] {
        let mut make = Command::new("ssh-keygen");
        assert!(make.args(["-q", "-t", "ed25519", "-N", "", "-f", &at(key)]).status().await.unwrap().success());
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let host_key = fs::read_to_string(at("host.pub")).unwrap();
    fs::write(at("known"), format!("[127.0.0.1]:{port} {host_key}")).unwrap();
    let config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {}\nAuthorizedKeysFile {}\nPidFile none\nStrictModes no\n\
         PasswordAuthentication no\nKbdInteractiveAuthentication no\nUsePAM yes\n",
        at("host"),
        at("client.pub")
    );
    fs::write(at("sshd_config"), config).unwrap();
    let mut server = Command::new("/usr/sbin/sshd");
    server.args(["-D", "-e", "-f", &at("sshd_config")]).stderr(Stdio::piped()).kill_on_drop(true);
    let (mut server, mut said) = (server.spawn().unwrap(), String::new());
    soon("sshd", BufReader::new(server.stderr.as_mut().unwrap()).read_line(&mut said)).await.unwrap();
    assert!(said.contains("listening"), "{said}");
    let (key, known) = (at("client"), at("known"));
    let ssh = format!("ssh -F none -o BatchMode=yes -o UserKnownHostsFile={known} -i {key} -p {port} 127.0.0.1");
    (server, ssh.split(' ').map(Into::into).collect())
}

#[tokio::test]
#[ignore = "needs opencode, ssh and sshd"]
async fn an_agent_behind_ssh_repairs_its_own_copy_and_is_unverified() {
    for kill in [false, true] {
        let (host, (_model, local)) = (TestHost::builder().prepare(), opencode());
        let (site, far) = (broken_site(&host), host.folder.path().join("far"));
        fs::create_dir(&far).unwrap();
        git(&far, &["clone", "-q", "-c", "user.name=Far", "-c", "user.email=far@example.com", site.to_str().unwrap()]);
        let (_server, mut command) = sshd(&far).await;
        let variables =
            local["env"].as_object().unwrap().iter().map(|(name, to)| format!("{name}={}", to.as_str().unwrap()));
        let words = local["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap().to_owned());
        let words: Vec<_> = variables.chain([format!("HOME={}", far.display())]).chain(words).collect();
        command.push(format!("env {}", shlex::try_join(words.iter().map(String::as_str)).unwrap()));

        let report = repair(&host, json!({ "command": command, "folder": far.join("site") }), kill).await;
        assert!(report.contains("Unverified") && !report.contains("\" passed"), "{report}");
        assert_eq!(git(&far.join("site"), &["log", "--format=%s"]), "Add\nBegin");
    }
}

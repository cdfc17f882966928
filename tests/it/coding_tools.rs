//! Shell and the file tools, as a model calls them.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError};
use nightjar_model::ToolSpec;
use nightjar_testkit::{TestHost, model::Answer};
use nightjar_tools::{
    COMMAND_WAIT, coding_tools,
    sandbox::{Isolation, Policy},
};
use serde_json::{Value, json};

use crate::approvals::press;

/// Stands for a tool that can only be made once the Host is running.
struct Late(&'static str, Arc<OnceLock<Vec<Arc<dyn Tool>>>>);

#[async_trait]
impl Tool for Late {
    fn spec(&self) -> ToolSpec {
        ToolSpec { name: self.0.into(), description: String::new(), parameters: json!({}) }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        self.1.get().unwrap().iter().find(|tool| tool.spec().name == self.0).unwrap().plan(call).await
    }
}

struct Desk {
    host: TestHost,
    working: PathBuf,
    outside: PathBuf,
}

impl Desk {
    async fn new() -> Self {
        Self::on(Isolation::of_this_machine()).await
    }

    async fn on(isolation: Isolation) -> Self {
        let tools = Arc::new(OnceLock::new());
        let late = ["Shell", "Read", "Write", "Edit", "Grep", "Glob"].map(|name| Arc::new(Late(name, tools.clone())));
        let host = late.into_iter().fold(TestHost::builder(), |builder, tool| builder.tool(tool)).start().await;
        let root = host.folder.path().canonicalize().unwrap();
        let (working, outside) = (root.join("working"), root.join("outside"));
        [&working, &outside].map(fs::create_dir).into_iter().for_each(Result::unwrap);
        fs::write(outside.join("private"), "not for workers").unwrap();
        tools
            .get_or_init(|| coding_tools(&Policy::new(&host.home, "test", &working).isolated_by(isolation), host.db()));
        host.model.script(|_| Answer::quiet());
        Self { host, working, outside }
    }

    async fn call(&self, tool: &str, arguments: Value) -> String {
        self.host.model.will([Answer::call(tool, arguments)]);
        self.host.chat("go on").await;
        self.result()
    }

    /// The newest result, without its frame.
    fn result(&self) -> String {
        let request = self.host.model.last_request();
        let lines = request.said_by("tool").pop().unwrap().lines();
        lines.filter(|line| !line.starts_with("<data-") && !line.starts_with("</data-")).collect::<Vec<_>>().join("\n")
    }

    async fn write(&self, path: &str, content: &str) {
        let result = self.call("Write", json!({ "path": path, "content": content })).await;
        assert!(result.starts_with("Wrote"), "{result}");
    }

    /// Returns the card, and what the model is told once it is approved.
    async fn approved(&self, arguments: Value, button: &str) -> (String, String) {
        assert!(self.call("Shell", arguments).await.contains("waiting"));
        let card = self.host.telegram.shown().pop().unwrap();
        press(&self.host, &card, button).await;
        (card.text, self.host.model.last_request().last().into())
    }
}

#[tokio::test]
async fn shell_keeps_the_head_and_tail_and_files_the_rest() {
    let desk = Desk::new().await;
    let result = desk.call("Shell", json!({ "command": "echo a; echo b >&2; echo c; exit 4" })).await;
    assert_eq!(result, "exit status 4\na\nb\nc");

    let result = desk.call("Shell", json!({ "command": "seq 100000" })).await;
    assert!(result.starts_with("exit status 0\n1\n2\n") && result.ends_with("\n100000") && result.len() < 16_300);
    let file = result.split_once("all of it is in ").unwrap().1.split_once(']').unwrap().0;
    let middle = desk.call("Read", json!({ "path": file, "offset": 50_000, "limit": 1 })).await;
    assert_eq!(middle, "50000\t50000\nLines 50000 to 50000 of 100000. Go on with offset 50001.");
}

#[tokio::test]
async fn shell_kills_what_runs_too_long() {
    let desk = Desk::new().await;
    assert!(desk.call("Shell", json!({ "command": ":", "timeout": "soon" })).await.contains("reads like 90s"));
    desk.host.model.will([Answer::call("Shell", json!({ "command": "sleep 600", "timeout": "20s" }))]);
    desk.host.telegram.say("go on");
    assert_eq!(desk.host.skip(COMMAND_WAIT).await.as_secs(), 20);
    desk.host.settle().await;
    assert_eq!(desk.result(), "timed out after 20s, and was killed");
}

#[tokio::test]
async fn a_card_widens_one_command() {
    let desk = Desk::new().await;
    let outside = desk.outside.display();
    symlink(&desk.outside, desk.working.join("harmless")).unwrap();
    let command = "cat harmless/private";
    assert!(desk.call("Shell", json!({ "command": command })).await.contains("The sandbox may be the cause"));
    let (card, told) = desk.approved(json!({ "command": command, "paths": ["harmless"] }), "Approve once").await;
    assert!(card.contains(&format!("May read and write: {outside}\n")) && card.contains(&format!("“path:{outside}”")));
    assert!(told.contains("not for workers"), "{told}");
    assert!(desk.call("Shell", json!({ "command": command })).await.starts_with("exit status 1"));

    let (card, told) = desk.approved(json!({ "command": command, "unsandboxed": true }), "Approve once").await;
    assert!(card.contains("“unsandboxed:cat harmless/private”") && told.contains("not for workers"));

    let online = |command: &str| json!({ "command": command, "network": true });
    assert!(desk.approved(online("echo hi"), "Always").await.0.contains("“network:echo hi”"));
    assert_eq!(desk.call("Shell", online("echo hi")).await, "exit status 0\nhi");
    assert!(desk.call("Shell", online("echo hi; echo more")).await.contains("waiting"));

    let state = desk.call("Shell", json!({ "command": ":", "paths": [desk.host.home.path()] })).await;
    assert!(state.contains("the Host's own configuration"), "{state}");
}

#[tokio::test]
async fn an_approved_path_that_has_become_a_link_is_not_opened() {
    let desk = Desk::new().await;
    let asked = desk.host.folder.path().join("asked");
    fs::create_dir(&asked).unwrap();
    desk.call("Shell", json!({ "command": "cat ../asked/private", "paths": [asked] })).await;
    fs::remove_dir(&asked).unwrap();
    symlink(&desk.outside, &asked).unwrap();
    press(&desk.host, &desk.host.telegram.shown().pop().unwrap(), "Approve once").await;
    assert!(desk.host.model.last_request().last().contains("has changed since it was shown"));
}

#[tokio::test]
async fn with_no_sandbox_every_command_asks() {
    let desk = Desk::on(Isolation::Unavailable).await;
    let (card, told) = desk.approved(json!({ "command": "echo $((6 * 7))" }), "Approve once").await;
    assert!(card.contains("with no sandbox") && told.contains("42"));
}

#[tokio::test]
async fn file_tools_stay_inside_the_policy() {
    let desk = Desk::new().await;
    symlink(&desk.outside, desk.working.join("folder")).unwrap();
    symlink(desk.outside.join("new"), desk.working.join("dangling")).unwrap();
    symlink(desk.outside.join("private"), desk.working.join("file")).unwrap();
    assert_eq!(desk.call("Shell", json!({ "command": "mkfifo pipe .gitignore" })).await, "exit status 0");
    for path in ["file", "folder/private", "x/../../outside/private", "../home/config.toml", "dangling", "pipe"] {
        for (tool, arguments) in [
            ("Read", json!({ "path": path })),
            ("Write", json!({ "path": path, "content": "x" })),
            ("Edit", json!({ "path": path, "old": "o", "new": "x", "all": true })),
            ("Grep", json!({ "path": path, "pattern": "." })),
        ] {
            assert!(desk.call(tool, arguments).await.starts_with("Error: "), "{tool} {path}");
        }
    }
    assert!(desk.call("Read", json!({ "path": "/proc/self/environ" })).await.starts_with("Error: refused"));
    assert_eq!(desk.call("Grep", json!({ "pattern": "workers" })).await, "Nothing matches.");
    assert_eq!(desk.call("Glob", json!({ "pattern": "*" })).await, "Nothing matches.");
    assert_eq!(fs::read_dir(&desk.outside).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(desk.outside.join("private")).unwrap(), "not for workers");
}

#[tokio::test]
async fn an_edit_changes_only_what_it_names() {
    let desk = Desk::new().await;
    let file = desk.working.join("new/run.bat");
    desk.write("new/run.bat", "\u{feff}one\r\ntwo\r\ntwo\r\n").await;
    fs::set_permissions(&file, fs::Permissions::from_mode(0o750)).unwrap();
    assert_eq!(desk.call("Read", json!({ "path": file })).await, "1\tone\n2\ttwo\n3\ttwo");
    let edit = async |old: &str, new: &str| desk.call("Edit", json!({ "path": file, "old": old, "new": new })).await;
    assert!(edit("two", "2").await.contains("occurs 2 times"));
    assert!(edit("three", "3").await.contains("is not in the file"));
    assert!(edit("one\ntwo", "1\n2").await.starts_with("Changed 1 place"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "\u{feff}1\r\n2\r\ntwo\r\n");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o750);

    fs::write(&file, b"caf\xe9").unwrap();
    assert!(edit("caf", "x").await.contains("would damage it"));
    fs::write(&file, b"\xff\xfeh\0i\0").unwrap();
    assert_eq!(desk.call("Read", json!({ "path": file })).await, "1\thi");
    fs::write(&file, b"\x7fELF\0").unwrap();
    assert!(desk.call("Read", json!({ "path": file })).await.contains("a binary file of 5 bytes"));
}

#[tokio::test]
async fn read_shows_an_image() {
    let desk = Desk::new().await;
    image::RgbImage::new(3, 2).save(desk.working.join("plot.png")).unwrap();
    assert!(desk.call("Read", json!({ "path": "plot.png" })).await.contains("3 by 2 pixels"));
    assert_eq!(desk.host.count("SELECT count(*) FROM entries WHERE entry LIKE '%image/png%'").await, 1);
}

#[tokio::test]
async fn searches_pass_over_what_git_ignores() {
    let desk = Desk::new().await;
    desk.write(".gitignore", "\u{feff}target/\r\n*.log\r\n!kept.log\r\n").await;
    for path in ["src/a.rs", "src/deep/b.rs", "src/x.log", "src/kept.log", "target/c.rs", ".git/d.rs"] {
        desk.write(path, "before\r\nfn Main\r\nafter\r\n").await;
    }
    let glob = async |pattern: &str| desk.call("Glob", json!({ "pattern": pattern })).await;
    assert_eq!(glob("*.rs").await, "src/a.rs\nsrc/deep/b.rs");
    assert_eq!(glob(&format!("{}/src/*", desk.working.display())).await, "src/a.rs\nsrc/kept.log");
    let search = json!({ "pattern": "^fn main$", "path": "src", "glob": "*.log", "ignoreCase": true, "context": 1 });
    let expected = "src/kept.log-1-before\nsrc/kept.log:2:fn Main\nsrc/kept.log-3-after";
    assert_eq!(desk.call("Grep", search).await, expected);
    assert!(desk.call("Grep", json!({ "pattern": "(" })).await.starts_with("Error: pattern"));
    desk.write("many", &"x\n".repeat(600)).await;
    assert!(desk.call("Grep", json!({ "pattern": "^x" })).await.contains("many:500:x\nThe search stopped early"));
}

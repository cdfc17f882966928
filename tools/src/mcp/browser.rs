//! What makes Playwright's server the workers' browser: how it starts, what it needs, and handing it to the owner.

use std::{
    env,
    io::Cursor,
    path::PathBuf,
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use nightjar_agent::{
    Call, Plan, Tool, ToolError, ToolOutput, ToolResult,
    gate::{Kind, Permission, Proposal},
};
use nightjar_model::ToolSpec;
use nightjar_outbox::{
    NewMessage,
    cards::{self, Answer, CardKind, Choice, NewCard, visible},
};
use nightjar_store::{Conn, Home, text::shorten};
use serde_json::{Value, json};
use url::Url;

use super::{Name, Settings, results, server::Server, tool::upgrade};
use crate::{
    sandbox::Policy,
    web::{FetchError, seen},
};

const USUAL_COMMAND: [&str; 3] = ["npx", "--yes", "@playwright/mcp@0.0.88"];
const DISPLAY: [&str; 5] = ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];
/// Any of these says which browser to use.
const CHOSEN: [&str; 5] = ["--browser", "--executable-path", "--cdp-endpoint", "--extension", "--config"];

/// Downloads and page snapshots. Workers may read them.
pub(super) fn output(home: &Home, name: &Name) -> PathBuf {
    super::folder(home, name).join("files/output")
}

/// The configured command, and the options that it leaves open.
pub(super) fn launch(home: &Home, name: &Name, settings: &Settings, mut policy: Policy) -> (Vec<String>, Policy) {
    let mut command =
        if settings.command.is_empty() { USUAL_COMMAND.map(String::from).to_vec() } else { settings.command.clone() };
    let mut add = |option: String, unless: &[&str]| {
        if !command.iter().any(|word| unless.iter().any(|given| word.starts_with(given))) {
            command.push(option);
        }
    };
    add(format!("--output-dir={}", output(home, name).display()), &["--output-dir"]);
    match settings.attach.as_deref() {
        Some("extension") => add("--extension".into(), &[]),
        Some(address) => add(format!("--cdp-endpoint={address}"), &[]),
        None => {}
    }
    // Beside the working folder, from which a page can be sent any file.
    let profile = super::folder(home, name).join("profile");
    add(
        format!("--user-data-dir={}", profile.display()),
        &["--user-data-dir", "--isolated", "--cdp-endpoint", "--extension"],
    );
    // Playwright looks only for Chrome.
    if let Some(chromium) = ["chromium", "chromium-browser"].iter().find_map(|name| settings.env.find_program(name)) {
        add(format!("--executable-path={}", chromium.display()), &CHOSEN);
    }
    if !has_window(settings) {
        add("--headless".into(), &["--headless"]);
    }
    for (name, value) in DISPLAY.iter().filter_map(|name| Some((name, env::var_os(name)?))) {
        policy = policy.env(name, value);
    }
    (command, policy.env("PLAYWRIGHT_MCP_FILE_PATHS", "absolute"))
}

fn has_window(settings: &Settings) -> bool {
    let has_screen = DISPLAY[..2].iter().any(|name| env::var_os(name).is_some() || settings.env.get(name).is_some());
    let is_attached = settings.attach.is_some() || settings.command.iter().any(|word| word == "--extension");
    let is_hidden = settings.command.iter().any(|word| word == "--headless");
    is_attached || (!is_hidden && (has_screen || cfg!(target_os = "macos")))
}

/// `filename` would let a tool that only reads write where the server is started.
pub(super) fn withhold(arguments: &mut Value) {
    if let Some(arguments) = arguments.as_object_mut() {
        arguments.shift_remove("filename");
    }
}

pub(super) fn destination(arguments: &Value) -> Result<Option<Url>, FetchError> {
    let Some(text) = arguments["url"].as_str().filter(|text| *text != "about:blank") else { return Ok(None) };
    let url = Url::parse(text).or_else(|_| seen::parse(text)).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https")).map(Some).ok_or(FetchError::Scheme)
}

/// One permission covers ordinary browsing, since a card for each click would be read by nobody.
pub(super) fn proposal(server: &Server, tool: &str, proposal: Proposal) -> Proposal {
    let own = Permission::tool(&format!("{}__{tool}", server.name));
    let (action, permission) = match tool {
        _ if tool.contains("run_code") => ("run code with no sandbox, so with all your rights".into(), own),
        "browser_file_upload" | "browser_drop" => ("give files to a web page".into(), own),
        _ => (format!("use the browser and its logins ({tool})"), Permission::new(Kind::Browser, server.name.as_str())),
    };
    Proposal { action, ..proposal }.needing(permission)
}

/// Refuses while the owner has the browser: they may be typing a password.
pub(super) async fn ensure_ours(server: &Server) -> Result<(), ToolError> {
    ensure_no_card(&mut *server.shared.db.read().await?, &server.name).await
}

async fn ensure_no_card(conn: &mut Conn, name: &Name) -> Result<(), ToolError> {
    let sql = "SELECT 1 FROM hand_offs JOIN cards ON id = card_id WHERE server = ? AND state = 'open'";
    match sqlx::query(sql).bind(name.as_str()).fetch_optional(conn).await.map_err(nightjar_store::Error::from)? {
        Some(_) => Err(ToolError::failed("refused: the owner has this browser until they press Continue")),
        None => Ok(()),
    }
}

pub(super) struct HandOff(Weak<Server>, ToolSpec);

impl HandOff {
    pub fn new(server: &Arc<Server>) -> Self {
        let about = "Hand the browser to the owner for a login, password, CAPTCHA or second factor. Then end your turn: \
                     an input says when to go on.";
        let reason = json!({ "type": "string", "description": "What the owner should do", "maxLength": 300 });
        let parameters = json!({ "type": "object", "properties": { "reason": reason }, "required": ["reason"] });
        Self(Arc::downgrade(server), server.spec("hand_off", about, parameters))
    }
}

#[async_trait]
impl Tool for HandOff {
    fn spec(&self) -> ToolSpec {
        self.1.clone()
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let server = upgrade(&self.0)?;
        ensure_ours(&server).await?;
        Ok(Plan::act(hand_off(server, call)))
    }
}

async fn hand_off(server: Arc<Server>, call: Call) -> ToolResult {
    let (db, name) = (&server.shared.db, &server.name);
    let way_in = match &server.settings.view_url {
        Some(url) => format!("Open the browser at {url}"),
        None if has_window(&server.settings) => {
            "Use the browser's window on the computer that Nightjar runs on.".into()
        }
        None => format!("This browser has no window. Give it a screen and a `view_url` under [mcp.{name}]."),
    };
    let one_line = |text: &str| shorten(&visible(text).replace('\n', " "), 300);
    let text = format!(
        "Your turn in the browser\nWorker {} (“{}”) says: “{}”\n{way_in}\nNo worker can see or use it until you press Continue.",
        call.session.id,
        one_line(&call.session.title),
        one_line(call.arguments["reason"].as_str().unwrap_or_default()),
    );
    let mut message = NewMessage::notice(call.run.route, text).of_run(call.run.id);
    let shot = server.call("browser_take_screenshot", json!({ "type": "png" })).await.map_err(|why| why.of(name))?;
    if let Some(png) = shot.content.iter().find_map(|part| results::file(&json!(part))) {
        message.attachments.push(db.blobs().put("screenshot.png", Cursor::new(png)).await?);
    }
    let choices = vec![Choice::new("Continue", Answer::Text("Continue".into())), Choice::new("Give up", Answer::Skip)];
    let card = NewCard { session: Some(call.session.id), ..NewCard::new(CardKind::HandOff, message, choices) };

    let mut tx = db.write().await?;
    ensure_no_card(&mut tx, name).await?;
    let card = cards::raise(&mut tx, card).await?;
    let note = sqlx::query("INSERT OR REPLACE INTO hand_offs (server, card_id) VALUES (?, ?)").bind(name.as_str());
    note.bind(card).execute(tx.conn()).await.map_err(nightjar_store::Error::from)?;
    tx.commit().await?;
    Ok(ToolOutput::waiting(card, "The owner has the browser. End your turn: an input will say when to go on."))
}

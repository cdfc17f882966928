//! Chromium, driven as a person would drive it.

use std::{os::unix::process::CommandExt, process::Stdio, time::Duration};

use fantoccini::{Client, ClientBuilder, Locator, elements::Element};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::{TestHost, soon};

pub struct Browser {
    pub page: Client,
    driver: Child,
    _profile: tempfile::TempDir,
}

impl Browser {
    /// Needs `chromedriver` on the PATH.
    pub async fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = std::process::Command::new("chromedriver");
        command
            .arg("--port=0")
            .env("TMPDIR", profile.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0);
        let mut driver = Command::from(command).spawn().expect("chromedriver is not installed");
        let mut output = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            let line = soon("chromedriver", output.next_line()).await.unwrap().expect("chromedriver has exited");
            if let Some((_, port)) = line.split_once("started successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900";
        let flags: Vec<_> = flags.split(' ').chain(geteuid().is_root().then_some("--no-sandbox")).collect();
        let options = [("goog:chromeOptions".to_owned(), json!({ "args": flags }))].into_iter().collect();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let page = builder.capabilities(options).connect(&format!("http://127.0.0.1:{port}")).await.unwrap();
        Self { page, driver, _profile: profile }
    }

    /// Opens a new link, and signs in with it.
    pub async fn signed_in(host: &TestHost) -> Self {
        let browser = Self::start().await;
        browser.page.goto(host.post("links", Value::Null).await["url"].as_str().unwrap()).await.unwrap();
        browser.press("Sign in").await;
        browser.until("!document.querySelector('#sign-in') && document.readyState == 'complete'").await;
        browser
    }

    pub async fn value(&self, expression: &str) -> Value {
        self.page.execute(&format!("return {expression}"), Vec::new()).await.unwrap_or_default()
    }

    /// Waits until a JavaScript expression holds, across navigations. WebDriver has no events, so this polls.
    pub async fn until(&self, expression: &str) {
        let holds = async {
            while self.value(&format!("!!({expression})")).await != true {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        if tokio::time::timeout(Duration::from_secs(60), holds).await.is_err() {
            panic!("gave up waiting for {expression} on: {}", self.value("document.body.innerText").await);
        }
    }

    pub async fn showing(&self, text: &str) {
        self.until(&format!("document.body.innerText.includes({})", json!(text))).await;
    }

    pub async fn find(&self, selector: &str) -> Element {
        self.until(&format!("document.querySelector({})", json!(selector))).await;
        self.page.find(Locator::Css(selector)).await.unwrap()
    }

    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let texts = format!("[...document.querySelectorAll({})].map(found => found.innerText.trim())", json!(selector));
        serde_json::from_value(self.value(&texts).await).unwrap()
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        let field = self.find(selector).await;
        field.clear().await.unwrap();
        field.send_keys(text).await.unwrap();
    }

    /// Clicks the last visible button, link or summary that has this label.
    pub async fn press(&self, label: &str) {
        let control = format!(
            "[...document.querySelectorAll('button, a, summary')].findLast(control => control.checkVisibility()
                && (control.ariaLabel ?? control.innerText.trim()) == {})",
            json!(label)
        );
        self.until(&control).await;
        self.value(&format!("{control}.dataset.pressed = 'now'")).await;
        let found = self.page.find(Locator::Css("[data-pressed]")).await.unwrap();
        self.value("delete document.querySelector('[data-pressed]').dataset.pressed").await;
        found.click().await.unwrap();
    }

    pub async fn say(&self, text: &str) {
        self.until("document.querySelector('#composer')?.onsubmit").await;
        self.find("#text").await.send_keys(&format!("{text}\n")).await.unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(group) = self.driver.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

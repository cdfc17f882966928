//! Runs the checks of schedules, within the bounds that a worker has.

use std::time::Duration;

use async_trait::async_trait;
use nightjar_agent::gate;
use nightjar_scheduler::{Check, Checker};
use nightjar_store::{Clock, Home, Live};
use nightjar_tools::{sandbox::Policy, web::Web};
use sha2::{Digest, Sha256};
use url::Url;

/// In bytes. Each schedule stores its last result.
const LARGEST_RESULT: usize = 200_000;
const TIME_LIMIT: Duration = Duration::from_secs(60);
const COMMAND_WAIT: &str = "check's command";

pub(crate) struct Checks {
    pub home: Home,
    pub clock: Clock,
    pub web: Web,
    pub rules: Live<gate::Settings>,
}

#[async_trait]
impl Checker for Checks {
    async fn check(&self, check: &Check) -> Result<String, String> {
        if let Some(rule) = self.rules.get().denying(&nightjar_bot::schedules::needed_by(check)) {
            return Err(format!("refused by {rule}"));
        }
        match check {
            Check::Url(url) => self.fetch(url).await,
            Check::Command(command) => self.run(command).await,
        }
    }
}

impl Checks {
    /// Readable text, so that a script's nonce is no change. A digest stands for what cannot be kept as text.
    async fn fetch(&self, url: &Url) -> Result<String, String> {
        let download = self.web.get(url).await.map_err(|error| error.to_string())?;
        let digest = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
        Ok(match self.web.readable(&download).await.map_err(|error| error.to_string())? {
            None => format!("A file of {} bytes, with SHA-256 {}", download.body.len(), digest(&download.body)),
            Some(text) if text.len() <= LARGEST_RESULT => text,
            Some(text) => {
                let (kept, rest) = text.split_at(text.floor_char_boundary(LARGEST_RESULT));
                format!("{kept}\n({} more bytes, with SHA-256 {})", rest.len(), digest(rest.as_bytes()))
            }
        })
    }

    async fn run(&self, command: &str) -> Result<String, String> {
        let workspace = self.home.workspace();
        std::fs::create_dir_all(&workspace).map_err(|error| format!("the workspace cannot be made: {error}"))?;
        let command = Policy::new(&self.home, "checks", workspace).shell(command).keeping(LARGEST_RESULT);
        let output = command.run(&self.clock, COMMAND_WAIT, TIME_LIMIT).await.map_err(|error| error.to_string())?;
        match output.stdout.whole() {
            _ if !output.succeeded() => Err(format!("{}\n{}", output.ending, output.stdout.text())),
            Some(_) => Ok(output.stdout.text()),
            None => Err(format!("it printed more than {LARGEST_RESULT} bytes. Narrow it, or pipe it to sha256sum")),
        }
    }
}

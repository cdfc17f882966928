//! The `Shell` tool.

use std::{path::PathBuf, time::Duration};

use async_trait::async_trait;
use nightjar_agent::{
    Call, Plan, Tool, ToolError, ToolOutput,
    gate::{Kind, Permission, Proposal},
};
use nightjar_model::ToolSpec;
use nightjar_store::{Clock, text::frame};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::sandbox::{Access, Ending, Output, Policy, SandboxError};

pub const COMMAND_WAIT: &str = "a command's timeout";

const USUAL_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(2 * 3600);
/// The kernel takes no longer argument.
const LONGEST_COMMAND: usize = 100_000;
const MOST_PATHS: usize = 10;

/// How programs word what the sandbox does to them.
const REFUSALS: [&str; 7] = [
    "permission denied",
    "operation not permitted",
    "read-only file system",
    "network is unreachable",
    "could not resolve",
    "name resolution",
    "eai_again",
];

pub(crate) struct Shell {
    pub policy: Policy,
    pub clock: Clock,
}

#[derive(Deserialize)]
struct Arguments {
    command: String,
    timeout: Option<Value>,
    network: Option<bool>,
    paths: Option<Vec<PathBuf>>,
    unsandboxed: Option<bool>,
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "Shell".into(),
            description: "Run bash, afresh, in the working folder. Background processes end with it. It has no \
                          network, and writes only there and in $TMPDIR. network, paths and unsandboxed need the \
                          owner's approval each time."
                .into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "command": { "type": "string" },
                    "timeout": { "type": "string", "description": "Default 10m" },
                    "network": { "type": "boolean" },
                    "paths": { "type": "array", "items": { "type": "string" }, "description": "To read and write" },
                    "unsandboxed": { "type": "boolean" },
                },
                "required": ["command"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let arguments: Arguments = call.parse()?;
        if arguments.command.trim().is_empty() || arguments.command.len() > LONGEST_COMMAND {
            return Err(ToolError::Failed(format!("a command has 1 to {LONGEST_COMMAND} bytes")));
        }
        let timeout = arguments.timeout.as_ref().map_or(Ok(USUAL_TIMEOUT), parse_timeout)?;
        let (policy, proposal) = widen(self.policy.clone(), &arguments)?;
        let clock = self.clock.clone();
        let plan = Plan::act(async move {
            let command = policy.shell(&arguments.command).overflowing_to_file();
            Ok(describe(&command.run(&clock, COMMAND_WAIT, timeout).await?, &policy, timeout))
        });
        Ok(if proposal.permissions.is_empty() { plan } else { plan.proposing(proposal) })
    }
}

/// A bare number is seconds.
fn parse_timeout(value: &Value) -> Result<Duration, ToolError> {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    let timeout = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(&text)).ok();
    let allowed = timeout.filter(|timeout| !timeout.is_zero() && *timeout <= LONGEST_TIMEOUT);
    allowed.ok_or_else(|| ToolError::failed("timeout reads like 90s or 20m, and is at most 2h"))
}

/// The policy for one command, and what that needs beyond the worker's own.
fn widen(mut policy: Policy, arguments: &Arguments) -> Result<(Policy, Proposal), ToolError> {
    let command = &arguments.command;
    let mut proposal =
        Proposal::default().showing("In", policy.working().to_string_lossy()).showing("Command", command);
    if !policy.is_sandboxed() {
        return Ok((policy, proposal));
    }
    if arguments.unsandboxed == Some(true) || !policy.isolation().is_available() {
        proposal.action = "run a command with no sandbox, so with all your rights".into();
        return Ok((policy.unsandboxed(), proposal.needing(Permission::new(Kind::Unsandboxed, command))));
    }
    let mut needs = Vec::new();
    if arguments.network == Some(true) && !policy.has_network() {
        (policy, proposal) = (policy.with_network(), proposal.needing(Permission::new(Kind::Network, command)));
        needs.push("the network");
    }
    let paths = arguments.paths.as_deref().unwrap_or_default();
    if paths.len() > MOST_PATHS {
        return Err(ToolError::Failed(format!("name at most {MOST_PATHS} paths")));
    }
    for path in paths {
        // The card shows where the path really leads, and that is what is opened.
        let (path, rules) = (policy.resolve(path), policy.rules());
        if rules.allow(&path, Access::Write) && path.exists() {
            continue;
        }
        if rules.is_state(&path) {
            return Err(SandboxError::State(path).into());
        }
        let Some(shown) = path.to_str().filter(|_| path.exists()) else {
            return Err(ToolError::Failed(format!("{} does not exist. Name the folder above it", path.display())));
        };
        proposal = proposal.showing("May read and write", shown).needing(Permission::new(Kind::Path, shown));
        policy = policy.opening(path, Access::Write);
        needs.push("files outside its sandbox");
    }
    needs.dedup();
    proposal.action = format!("run a command with {}", needs.join(" and "));
    Ok((policy, proposal))
}

pub(crate) fn describe(output: &Output, policy: &Policy, timeout: Duration) -> ToolOutput {
    let printed = output.stdout.text();
    let mut text = match output.ending {
        Ending::TimedOut => format!("timed out after {}, and was killed", humantime::format_duration(timeout)),
        ending => ending.to_string(),
    };
    let lowered = printed.to_lowercase();
    if !output.succeeded() && policy.is_sandboxed() && REFUSALS.iter().any(|words| lowered.contains(words)) {
        text += ". The sandbox may be the cause: if the task needs it, ask with `network` or `paths`";
    }
    if !printed.is_empty() {
        text = format!("{text}\n{}", frame("output", printed.trim_end()));
    }
    ToolOutput::text(text)
}

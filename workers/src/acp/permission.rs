//! An agent's request for permission, as a card shows it and as the agent wants it answered.

use agent_client_protocol::v1::{
    Responder,
    schema::{
        PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionResponse,
        SelectedPermissionOutcome, ToolCall, ToolCallContent, ToolKind,
    },
};
use nightjar_agent::gate::{Kind, Permission, Proposal};
use serde_json::Value;

use super::{Agent, updates::content};

/// A request that the agent is waiting on.
pub(super) struct Waiting {
    pub options: Vec<PermissionOption>,
    pub responder: Responder<RequestPermissionResponse>,
}

impl Waiting {
    /// Never the agent's own "always": a grant is the Host's to keep, where it can be listed and revoked.
    pub fn can_be_approved(&self) -> bool {
        self.options.iter().any(|option| option.kind == PermissionOptionKind::AllowOnce)
    }

    pub fn answer(self, approved: bool) {
        let kind = if approved { PermissionOptionKind::AllowOnce } else { PermissionOptionKind::RejectOnce };
        match self.options.iter().find(|option| option.kind == kind).map(|option| option.option_id.clone()) {
            Some(id) => self.respond(RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id))),
            None => self.cancel(),
        }
    }

    pub fn cancel(self) {
        self.respond(RequestPermissionOutcome::Cancelled);
    }

    fn respond(self, outcome: RequestPermissionOutcome) {
        // If the agent has gone, its prompt fails and says so.
        let _ = self.responder.respond(RequestPermissionResponse::new(outcome));
    }
}

impl Agent<'_> {
    /// The agent's words appear only in fields, where they cannot pass for the Host's.
    pub(super) fn proposal(&self, call: &ToolCall) -> Proposal {
        let (profile, input) = (&self.worker.profile, call.raw_input.as_ref().unwrap_or(&Value::Null));
        let command = command(&input["command"]).filter(|_| call.kind == ToolKind::Execute);
        let changed = call.content.iter().filter_map(|part| match part {
            ToolCallContent::Diff(diff) => Some(&diff.path),
            _ => None,
        });
        let mut paths: Vec<_> = call.locations.iter().map(|place| &place.path).chain(changed).collect();
        paths.dedup();
        let policy = self.workers.bare_policy(self.worker);
        let is_own = |path| policy.check(path, nightjar_tools::sandbox::Access::Write).is_ok();
        let stays = profile.is_confined() && !profile.is_remote() && !paths.is_empty() && paths.iter().all(is_own);
        let (deed, subject) = match call.kind {
            ToolKind::Execute => ("run a command", command.as_ref().map(|command| format!("run {command}"))),
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move => {
                ("change files", stays.then(|| "change files in its folder".into()))
            }
            ToolKind::Read | ToolKind::Search => ("read files", None),
            ToolKind::Fetch => ("fetch something", input["url"].as_str().map(|url| format!("fetch {url}"))),
            _ => ("use a tool", None),
        };
        let place = match (profile.is_remote(), profile.is_confined()) {
            (true, _) => "on another machine",
            (false, true) => "in the sandbox, with the network",
            (false, false) => "with no sandbox",
        };
        let name = &self.worker.profile_name;
        let mut proposal = Proposal::new(format!("let its agent ({name}) {deed}, {place}"));
        let files: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let given = input.as_object().into_iter().flatten().filter(|(key, _)| command.is_none() || *key != "command");
        let given: Vec<_> = given.map(|(key, value)| format!("{key} = {value}")).collect();
        let fields = [
            ("Command", command.clone().unwrap_or_default()),
            ("It says", Some(call.title.clone()).filter(|title| Some(title) != command.as_ref()).unwrap_or_default()),
            ("Files", files.join("\n")),
            ("Arguments", if input.is_object() || input.is_null() { given.join("\n") } else { input.to_string() }),
            ("Content", content(call)),
        ];
        for (label, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
            proposal = proposal.showing(label, value);
        }
        proposal.permissions.extend(subject.map(|subject| Permission::new(Kind::Agent, &format!("{name} {subject}"))));
        proposal
    }
}

/// Some agents give a line, and some give its words.
fn command(value: &Value) -> Option<String> {
    match value {
        Value::Array(words) => shlex::try_join(words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?).ok(),
        line => line.as_str().map(Into::into),
    }
}

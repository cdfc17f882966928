//! Gathers an agent's stream of updates into transcript entries.

use std::mem;

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionUpdate, ToolCall, ToolCallContent, ToolCallStatus, ToolCallUpdate,
};
use nightjar_store::{
    secret::redact,
    text::shorten,
    transcript::{self, Entry, Reply, ToolResult},
};

const LONGEST_PROSE: usize = 100_000;
const LONGEST_PART: usize = 16_000;
const MOST_OPEN_CALLS: usize = 100;

#[derive(Default)]
pub(super) struct Updates {
    /// Since its last call.
    prose: String,
    open: Vec<ToolCall>,
}

impl Updates {
    /// Returns the entries that the update completes.
    pub fn take(&mut self, update: SessionUpdate) -> Vec<Entry> {
        let mut entries = Vec::new();
        match update {
            SessionUpdate::AgentMessageChunk(chunk) if self.prose.len() < LONGEST_PROSE => {
                self.prose += text(&chunk.content);
            }
            SessionUpdate::ToolCall(call) => {
                entries.extend(self.said());
                self.open.retain(|open| open.tool_call_id != call.tool_call_id);
                self.open.push(call);
            }
            SessionUpdate::ToolCallUpdate(update) => {
                if let Some(call) = self.open.iter_mut().find(|call| call.tool_call_id == update.tool_call_id) {
                    call.update(update.fields);
                }
            }
            _ => {}
        }
        let overflows = self.open.len() > MOST_OPEN_CALLS;
        entries.extend(self.open.extract_if(.., |call| overflows || has_ended(call)).flat_map(call_and_result));
        entries
    }

    /// A request need only name its call, so what is known of that call is filled in.
    pub fn whole(&self, asked: ToolCallUpdate) -> ToolCall {
        let known = self.open.iter().find(|call| call.tool_call_id == asked.tool_call_id).cloned();
        let mut call = known.unwrap_or_else(|| ToolCall::new(asked.tool_call_id, ""));
        call.update(asked.fields);
        call
    }

    /// At the end of a turn: the last prose, and all that is not yet in the transcript.
    pub fn finish(mut self) -> (String, Vec<Entry>) {
        let said = self.said();
        let prose = said.as_ref().map(|said| said.text().to_owned()).unwrap_or_default();
        (prose, self.open.into_iter().flat_map(call_and_result).chain(said).collect())
    }

    fn said(&mut self) -> Option<Entry> {
        let text = shorten(&redact(mem::take(&mut self.prose).trim()), LONGEST_PROSE);
        (!text.is_empty()).then(|| Entry::Reply(Reply { text, ..Reply::default() }))
    }
}

fn has_ended(call: &ToolCall) -> bool {
    matches!(call.status, ToolCallStatus::Completed | ToolCallStatus::Failed)
}

fn call_and_result(call: ToolCall) -> [Entry; 2] {
    let part = |text: &str| shorten(&redact(text), LONGEST_PART);
    let (id, name) = (part(&call.tool_call_id.to_string()), part(&call.title));
    let arguments = part(&call.raw_input.as_ref().map_or_else(|| "{}".into(), ToString::to_string));
    let text = match (content(&call), &call.raw_output) {
        _ if !has_ended(&call) => "The agent did not say how this call ended.".into(),
        (shown, Some(raw)) if shown.is_empty() => part(&raw.to_string()),
        (shown, _) => part(&shown),
    };
    let failed = call.status != ToolCallStatus::Completed;
    let calls = vec![transcript::ToolCall { id: id.clone(), name, arguments }];
    let result = ToolResult { call_id: id, text, failed, images: Vec::new() };
    [Entry::Reply(Reply { calls, ..Reply::default() }), Entry::ToolResult(result)]
}

/// What a call shows, or would change.
pub(super) fn content(call: &ToolCall) -> String {
    let marked = |mark: char, text: &str| text.lines().map(|line| format!("\n{mark}{line}")).collect::<String>();
    let parts = call.content.iter().filter_map(|part| match part {
        ToolCallContent::Content(part) => Some(text(&part.content).to_owned()),
        ToolCallContent::Diff(diff) => {
            let old = diff.old_text.as_deref().unwrap_or_default();
            Some(format!("{}{}{}", diff.path.display(), marked('-', old), marked('+', &diff.new_text)))
        }
        _ => None,
    });
    parts.collect::<Vec<_>>().join("\n")
}

fn text(block: &ContentBlock) -> &str {
    match block {
        ContentBlock::Text(block) => &block.text,
        _ => "[not text]",
    }
}

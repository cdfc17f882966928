//! A call's result as a model can take it: bounded text, images, and files in the workspace.

use base64::{Engine, engine::general_purpose::STANDARD};
use nightjar_agent::{ToolError, ToolOutput, ToolResult};
use nightjar_store::text::{frame, shorten};
use rmcp::model::CallToolResult;
use serde_json::{Value, json};

use super::server::Server;
use crate::received::{self, Received};

const LONGEST_TEXT: usize = 24_000;
const MOST_FILES: usize = 10;

pub(super) async fn read(server: &Server, result: CallToolResult) -> ToolResult {
    let (db, home) = (&server.shared.db, &server.shared.home);
    let (mut texts, mut notes, mut images) = (Vec::new(), Vec::new(), Vec::new());
    for part in result.content.iter().map(|part| json!(part)) {
        let content = part.get("resource").unwrap_or(&part);
        match (content["text"].as_str(), file(content)) {
            (Some(text), _) => texts.push(text.to_owned()),
            (None, None) => texts.push(content.to_string()),
            (None, Some(_)) if notes.len() >= MOST_FILES => texts.push("(A further file was left out.)".into()),
            (None, Some(bytes)) => {
                let name = content["uri"].as_str().unwrap_or(server.name.as_str());
                let Received { note, image } = received::keep(db, home, name, bytes).await;
                notes.push(note);
                images.extend(image);
            }
        }
    }
    if texts.is_empty() {
        texts.extend(result.structured_content.as_ref().map(Value::to_string));
    }
    let whole = texts.join("\n");
    let shown = shorten(&whole, LONGEST_TEXT);
    if shown != whole {
        let all = nightjar_store::secret::redact(&whole).into_owned();
        let kept = received::keep(db, home, &format!("{}.txt", server.name), all.into()).await;
        notes.push(format!("That is only its start. {}", kept.note));
    }
    notes.insert(0, frame(server.name.as_str(), &shown));
    match result.is_error {
        Some(true) => Err(ToolError::Failed(notes.join("\n"))),
        _ => Ok(ToolOutput { images, ..ToolOutput::text(notes.join("\n")) }),
    }
}

/// The bytes of an image, a sound or an embedded file.
pub(super) fn file(content: &Value) -> Option<Vec<u8>> {
    STANDARD.decode(content.get("data").or(content.get("blob"))?.as_str()?).ok()
}

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput};
use nightjar_channels::LARGEST_FILE;
use nightjar_model::ToolSpec;
use nightjar_store::{
    images,
    secret::redact,
    text::{decode, frame},
};
use nightjar_workers::Workers;
use serde::Deserialize;
use serde_json::json;

use super::pdf;

/// In characters.
const LONGEST_RESULT: usize = 20_000;

pub(crate) struct ReadAttachment {
    pub workers: Workers,
    /// Nightjar itself, which reads a PDF in a process of its own.
    pub program: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[serde(rename = "ref")]
    reference: PathBuf,
    offset: Option<usize>,
}

#[async_trait]
impl Tool for ReadAttachment {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "ReadAttachment".into(),
            description: "Read an attached or received file: a text document, a PDF or a worker's diff. Or look again \
                          at an image or photo."
                .into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "ref": { "type": "string", "description": "A path in the workspace or in a worker's folder" },
                    "offset": { "type": "integer", "description": "Characters to skip" },
                },
                "required": ["ref"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let Arguments { reference, offset } = call.parse()?;
        let (db, name) = (&self.workers.db, reference.to_string_lossy());
        let failed = |why: &dyn std::fmt::Display| ToolError::Failed(format!("{name}: {why}"));
        let file = super::open(&self.workers, &reference).await?;
        let mut head = [0; 64];
        let length = file.read_at(&mut head, 0).map_err(|error| failed(&error))?;
        let text = match infer::get(&head[..length]).map(|kind| kind.extension()) {
            Some("pdf") => {
                pdf::text(&self.program, &self.workers.home, db.clock(), file).await.map_err(|error| failed(&error))?
            }
            Some("png" | "jpg" | "gif" | "webp") => {
                let bytes = bytes(file).await.map_err(|error| failed(&error))?;
                let image = images::store(db.blobs(), &name, bytes).await.map_err(|error| failed(&error))?;
                return Ok(Plan::answer(ToolOutput { images: vec![image], ..ToolOutput::text(name) }));
            }
            _ => {
                let bytes = bytes(file).await.map_err(|error| failed(&error))?;
                let text = decode(&bytes).ok().filter(|text| !text.contains('\0'));
                let why = "it is not text in UTF-8, a PDF or an image. A worker can open or convert it";
                text.ok_or_else(|| failed(&why))?.replace("\r\n", "\n")
            }
        };
        // Before it is cut, which could split a secret.
        Ok(Plan::answer(ToolOutput::text(excerpt(&name, &redact(&text), offset.unwrap_or_default()))))
    }
}

async fn bytes(file: File) -> io::Result<Vec<u8>> {
    let read = move || {
        let mut bytes = Vec::new();
        file.take(LARGEST_FILE).read_to_end(&mut bytes).map(|_| bytes)
    };
    tokio::task::spawn_blocking(read).await?
}

fn excerpt(name: &str, text: &str, offset: usize) -> String {
    let (shown, total) = (text.chars().skip(offset).take(LONGEST_RESULT).collect::<String>(), text.chars().count());
    match offset.saturating_add(LONGEST_RESULT) {
        _ if offset >= total => format!("It has only {total} characters."),
        next if next < total => {
            format!("{}\nIt has {total} characters. Go on with offset {next}.", frame(name, &shown))
        }
        _ => frame(name, &shown),
    }
}

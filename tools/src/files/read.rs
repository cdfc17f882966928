use std::path::PathBuf;

use async_trait::async_trait;
use image::ImageFormat;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput};
use nightjar_model::ToolSpec;
use nightjar_store::{
    Blobs, images,
    text::{frame, shorten},
};
use serde::Deserialize;
use serde_json::json;

use super::{LARGEST_FILE, LONGEST_RESULT, spec, with};
use crate::sandbox::Policy;

const USUAL_LINES: usize = 2000;
const LONGEST_LINE: usize = 2000;

pub(super) struct Read {
    pub policy: Policy,
    pub blobs: Blobs,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[serde(alias = "file_path")]
    path: PathBuf,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[async_trait]
impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "path": { "type": "string" },
            "offset": { "type": "integer", "description": "First line, from 1" },
            "limit": { "type": "integer", "description": "Lines" },
        });
        spec("Read", "Read a text file or see an image.", &["path"], properties)
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let Arguments { path, offset, limit } = call.parse()?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let bytes = with(&self.policy, |policy| policy.read(path, LARGEST_FILE)).await?;
        if let Ok(ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Gif | ImageFormat::WebP) =
            image::guess_format(&bytes)
        {
            let stored = images::store(&self.blobs, &name, bytes).await;
            let image = stored.map_err(|error| ToolError::Failed(format!("{name}: {error}")))?;
            let text = format!("An image, shown at {} by {} pixels.", image.width, image.height);
            return Ok(Plan::answer(ToolOutput { images: vec![image], ..ToolOutput::text(text) }));
        }
        let (first, count) = (offset.unwrap_or(1).max(1), limit.filter(|limit| *limit > 0).unwrap_or(USUAL_LINES));
        let text = with(&self.policy, move |_| excerpt(&name, &bytes, first, count)).await?;
        Ok(Plan::answer(ToolOutput::text(text)))
    }
}

fn excerpt(name: &str, bytes: &[u8], first: usize, count: usize) -> Result<String, ToolError> {
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    let total = text.lines().count();
    if text.contains('\0') {
        return Err(ToolError::Failed(format!("{name} is a binary file of {} bytes. Use Shell", bytes.len())));
    } else if total == 0 {
        return Ok("The file is empty.".into());
    } else if first > total {
        return Err(ToolError::Failed(format!("{name} has only {total} lines")));
    }
    let (mut shown, mut last) = (String::new(), first);
    for (number, line) in (1..).zip(text.lines()).skip(first - 1).take(count) {
        if shown.len() > LONGEST_RESULT {
            break;
        }
        shown += &format!("{number}\t{}\n", shorten(line, LONGEST_LINE));
        last = number;
    }
    let mut result = frame(name, shown.trim_end_matches('\n'));
    if last < total {
        result += &format!("\nLines {first} to {last} of {total}. Go on with offset {}.", last + 1);
    }
    if damaged {
        result += "\nIt is not UTF-8, so some bytes are shown as \u{fffd}.";
    }
    Ok(result)
}

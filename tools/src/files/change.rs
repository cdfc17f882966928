//! `Write` and `Edit`.

use std::path::PathBuf;

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput, ToolResult};
use nightjar_model::ToolSpec;
use serde::Deserialize;
use serde_json::json;

use super::{LARGEST_FILE, spec, with};
use crate::sandbox::{Access, Policy};

pub(super) struct Write(pub Policy);

#[async_trait]
impl Tool for Write {
    fn spec(&self) -> ToolSpec {
        let properties = json!({ "path": { "type": "string" }, "content": { "type": "string" } });
        spec("Write", "Make or replace a file, with its folders.", &["path", "content"], properties)
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Arguments {
            #[serde(alias = "file_path")]
            path: PathBuf,
            content: String,
        }
        let Arguments { path, content } = call.parse()?;
        Ok(act(&self.0, move |policy| {
            policy.write(&path, content.as_bytes())?;
            Ok(ToolOutput::text(format!("Wrote {} bytes to {}.", content.len(), path.display())))
        }))
    }
}

pub(super) struct Edit(pub Policy);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Replacement {
    #[serde(alias = "file_path")]
    path: PathBuf,
    #[serde(alias = "old_string")]
    old: String,
    #[serde(alias = "new_string")]
    new: String,
    #[serde(alias = "replace_all")]
    all: Option<bool>,
}

#[async_trait]
impl Tool for Edit {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "path": { "type": "string" },
            "old": { "type": "string" },
            "new": { "type": "string" },
            "all": { "type": "boolean" },
        });
        let description = "Replace exact text. `old` must occur once, unless `all`.";
        spec("Edit", description, &["path", "old", "new"], properties)
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let replacement: Replacement = call.parse()?;
        if replacement.old.is_empty() || replacement.old == replacement.new {
            return Err(ToolError::failed("`old` must not be empty, and `new` must differ from it"));
        }
        Ok(act(&self.0, |policy| replacement.apply(policy)))
    }
}

impl Replacement {
    fn apply(self, policy: &Policy) -> ToolResult {
        let Self { path, mut old, mut new, all } = self;
        let real = policy.check(&path, Access::Write)?;
        let text = String::from_utf8(policy.read(&real, LARGEST_FILE)?)
            .map_err(|_| ToolError::failed("the file is not UTF-8, and an edit would damage it. Use Shell"))?;
        // Read shows no line endings, so the model cannot know of them.
        let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
        if text.contains("\r\n") && text.contains(&with_crlf(&old)) {
            (old, new) = (with_crlf(&old), with_crlf(&new));
        }
        let count = text.matches(&old).count();
        if count == 0 {
            return Err(ToolError::failed("`old` is not in the file. Read it again, and mind the white space"));
        } else if count > 1 && all != Some(true) {
            return Err(ToolError::Failed(format!("`old` occurs {count} times. Add what is around it, or set `all`")));
        } else if count.saturating_mul(new.len()) as u64 > LARGEST_FILE {
            return Err(ToolError::failed("the file would be larger than 32 MiB. Use Shell"));
        }
        policy.write(&real, text.replace(&old, &new).as_bytes())?;
        let places = if count == 1 { "1 place".into() } else { format!("{count} places") };
        Ok(ToolOutput::text(format!("Changed {places} in {}.", path.display())))
    }
}

fn act(policy: &Policy, work: impl FnOnce(&Policy) -> ToolResult + Send + 'static) -> Plan {
    let policy = policy.clone();
    Plan::act(async move { with(&policy, work).await })
}

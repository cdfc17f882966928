//! The file tools. They run in the Host, and open nothing but through their [`Policy`].

mod change;
mod read;
mod search;
mod walk;

use std::sync::Arc;

use nightjar_agent::Tool;
use nightjar_model::ToolSpec;
use nightjar_store::Db;
use serde_json::{Value, json};

use crate::{sandbox::Policy, shell::Shell};

/// The largest file that a tool takes in whole.
const LARGEST_FILE: u64 = 32 << 20;
/// The most text in one result.
const LONGEST_RESULT: usize = 40_000;

/// Shell, Read, Write, Edit, Grep and Glob.
pub fn coding_tools(policy: &Policy, db: &Db) -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(Shell { policy: policy.clone(), clock: db.clock().clone() }),
        Arc::new(read::Read { policy: policy.clone(), blobs: db.blobs().clone() }),
        Arc::new(change::Write(policy.clone())),
        Arc::new(change::Edit(policy.clone())),
        Arc::new(search::Grep(policy.clone())),
        Arc::new(search::Glob(policy.clone())),
    ]
}

fn spec(name: &str, description: &str, required: &[&str], properties: Value) -> ToolSpec {
    let parameters = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec { name: name.into(), description: description.into(), parameters }
}

/// Does a tool's blocking work on another thread.
async fn with<T: Send + 'static>(policy: &Policy, work: impl FnOnce(&Policy) -> T + Send + 'static) -> T {
    let owned = policy.clone();
    policy.processes().blocking(move || work(&owned)).await
}

//! Open cards must not slow the Bot down.

use nightjar_testkit::{Recorder, TestHost, model::Answer};
use serde_json::json;

use crate::measure::{reply_overhead, report};

pub async fn run() {
    for leave_open in [false, true] {
        let host = TestHost::builder().tool(Recorder::default().gated_tool("mail")).start().await;
        for number in 0..20 {
            // The other Host's calls fail, so that its context is as long but holds no card.
            let tool = if leave_open { "mail" } else { "nothing" };
            host.model.will([Answer::tool_call(tool, json!({ "to": number.to_string() })), Answer::quiet()]);
            host.chat("write a mail").await;
        }
        let open = host.count("SELECT count(*) FROM cards WHERE state = 'open'").await;
        report(&format!("reply overhead with {open} cards open"), reply_overhead(&host, 50).await);
    }
}

//! The API's description, held against the router and against real answers.

use std::collections::BTreeSet;

use nightjar_testkit::{Recorder, TestHost, model::Answer};
use serde_json::{Value, json};

use crate::{
    approvals::{draft, propose},
    crew::Crew,
    web_guards::every_route,
};

#[tokio::test]
async fn every_api_route_is_described_and_answers_as_described() {
    let host = TestHost::builder().tool(Recorder::default().gated_tool("mail")).start().await;
    let crew = Crew::of(&host);
    propose(&host, draft("Hello")).await;
    let reminder = json!({ "action": "create", "name": "Stretch", "every": "2h", "text": "Stand up" });
    crew.bot([
        Answer::call("ScheduledTask", reminder),
        Answer::call("Memory", json!({ "action": "append", "text": "Tea" })),
    ]);
    host.chat("remind me").await;
    host.post("schedules/1", json!({ "action": "run" })).await;
    crew.start(&host, "a task", json!({})).await;
    host.settle().await;

    let document = host.get("openapi.json").await;
    let paths = document["paths"].as_object().unwrap();
    let routed = every_route(&host).into_iter().filter(|route| route.starts_with("/api/") && route.len() > 5);
    assert_eq!(routed.map(|route| route.replace("{*", "{")).collect::<BTreeSet<_>>(), paths.keys().cloned().collect());
    for reference in document.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }

    let mut checked = 0;
    for (path, item) in paths {
        let mut schema = item["get"]["responses"]["200"]["content"]["application/json"]["schema"].clone();
        let path = path["/api/".len()..].replace("workers/{id}", "workers/2").replace("{id}", "1");
        if schema == Value::Null || path.contains('{') {
            continue;
        }
        schema["components"] = document["components"].clone();
        let answer = host.get(&if path == "search" { "search?q=remind".into() } else { path.clone() }).await;
        jsonschema::draft202012::validate(&schema, &answer).unwrap_or_else(|error| panic!("{path}: {error}"));
        checked += 1;
    }
    assert!(checked >= 15, "{checked}");
}

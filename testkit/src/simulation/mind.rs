//! A model that does whatever each new input asks, and remembers nothing. An input shown twice is acted on twice.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::errand::{Errand, Kind};
use crate::{
    Observed,
    model::{Answer, Request},
};

#[derive(Clone, Default)]
pub(super) struct Mind(Observed<Noticed>);

#[derive(Default)]
struct Noticed {
    compactions: usize,
    /// The errands whose effect the model was told may not have happened.
    doubted: HashSet<usize>,
    /// Workers that reported without having finished.
    failed_workers: HashSet<String>,
}

impl Mind {
    pub fn compactions(&self) -> usize {
        self.0.read(|noticed| noticed.compactions)
    }

    pub fn was_told_to_doubt(&self, errand: &Errand) -> bool {
        self.0.read(|noticed| noticed.doubted.contains(&errand.number))
    }

    pub fn failed_workers(&self) -> usize {
        self.0.read(|noticed| noticed.failed_workers.len())
    }

    pub fn answer(&self, request: &Request) -> Answer {
        self.notice_doubts(request);
        if request.last().starts_with("[compact]") {
            self.0.change(|noticed| noticed.compactions += 1);
            return Answer::prose("The owner asked for a number of errands, and each one was taken up.");
        }
        if !request.offers("SendUser") {
            return work(request);
        }
        // Work that the Host has set aside is left alone, as its note asks.
        let is_new =
            |message: &&Value| message["role"] == "user" && !content(message).contains("That work was stopped");
        let mut inputs: Vec<_> = request.messages().iter().rev().take_while(is_new).map(content).collect();
        inputs.reverse();
        let calls = inputs.into_iter().flat_map(calls_for);
        Answer::calls(calls.chain([("SendUser", json!({ "messageId": "quiet", "done": true }))]))
    }

    fn notice_doubts(&self, request: &Request) {
        let calls =
            || request.messages().iter().flat_map(|message| message["tool_calls"].as_array().into_iter().flatten());
        let failures = request.messages().iter().filter(|message| {
            ["its outcome is unknown", "this call was not made"].iter().any(|words| content(message).contains(words))
        });
        let reports = request.said_by("user").into_iter().filter(|input| input.starts_with("[worker"));
        for report in reports.filter(|report| Errand::marked("report", report).is_empty()) {
            self.0.change(|noticed| noticed.failed_workers.extend(report.split(',').next().map(Into::into)));
        }
        for failure in failures {
            let call = calls().find(|call| call["id"] == failure["tool_call_id"]).map(Value::to_string);
            let doubted = Errand::marked("effect", &call.unwrap_or_default());
            self.0.change(|noticed| noticed.doubted.extend(doubted.iter().map(|errand| errand.number)));
        }
    }
}

fn content(message: &Value) -> &str {
    message["content"].as_str().unwrap_or_default()
}

fn calls_for(input: &str) -> Vec<(&'static str, Value)> {
    let say = |errand: &Errand| {
        // A new id each time, so that only the Host's inbox stands between a repeated input and a repeated message.
        let id = format!("{}-{:x}", errand.number, rand::random::<u32>());
        ("SendUser", json!({ "messageId": id, "text": errand.mark("answer"), "done": true }))
    };
    let schedule =
        |what: &str, text| ("ScheduledTask", json!({ "action": "create", "name": "n", "in": "60s", what: text }));
    let take_up = |errand: &Errand| match errand.kind {
        Kind::Ping => say(errand),
        Kind::Pay => ("pay", json!({ "what": errand.effect() })),
        Kind::Mail => ("mail", json!({ "to": errand.effect() })),
        Kind::Remind => schedule("text", errand.mark("answer")),
        Kind::Wake => schedule("prompt", errand.mark("due")),
        Kind::Job => ("SessionCreate", json!({ "title": "job", "brief": errand.mark("brief") })),
    };
    match input.split([' ', ',']).next() {
        Some("[owner") => Errand::marked("ask", input).iter().map(take_up).collect(),
        Some("[schedule") => Errand::marked("due", input).iter().map(say).collect(),
        Some("[worker") => Errand::marked("report", input).iter().map(say).collect(),
        _ => Vec::new(),
    }
}

fn work(request: &Request) -> Answer {
    let job = Errand::marked("brief", request.said_by("user")[0])[0];
    match request.said_by("tool").len() {
        0 => Answer::call("pay", json!({ "what": job.effect() })),
        _ => Answer::prose(&job.mark("report")),
    }
}

//! A model for long runs. Unlike the tests' one, it checks nothing, keeps nothing and reads only a request's end, so
//! its own time stays out of the figures.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::State, routing::post};
use nightjar_testkit::Server;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::prose;

/// A tool's name and arguments.
pub type Call = (String, Value);

pub struct Mind {
    pub server: Server,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    queued: VecDeque<Vec<Call>>,
    answers: u64,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    #[serde(borrow)]
    tools: &'a RawValue,
}

impl Mind {
    pub fn start() -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        let router = Router::new().route("/v1/chat/completions", post(complete)).with_state(shared.clone());
        Self { server: Server::start(router), shared }
    }

    /// Queues the Bot's next reply. With none queued, it answers each new line that begins `ping`.
    pub fn will(&self, calls: Vec<Call>) {
        self.shared.lock().unwrap().queued.push_back(calls);
    }

    pub fn has_replies_left(&self) -> bool {
        !self.shared.lock().unwrap().queued.is_empty()
    }
}

pub fn say(id: &str, text: Option<&str>) -> Call {
    let mut arguments = json!({ "messageId": id, "done": true });
    text.into_iter().for_each(|text| arguments["text"] = text.into());
    ("SendUser".into(), arguments)
}

async fn complete(
    State(shared): State<Arc<Mutex<Shared>>>,
    body: String,
) -> ([(&'static str, &'static str); 1], String) {
    let request: Request = serde_json::from_str(&body).unwrap();
    let newest_first = request.messages.iter().rev().map(|raw| serde_json::from_str::<Value>(raw.get()).unwrap());
    let inputs: Vec<_> = newest_first.take_while(|message| message["role"] == "user").collect();
    let inputs: Vec<_> = inputs.iter().rev().filter_map(|message| message["content"].as_str()).collect();
    let offers = |tool: &str| request.tools.get().contains(&format!("\"name\":\"{tool}\""));

    let mut shared = shared.lock().unwrap();
    shared.answers += 1;
    let number = shared.answers;
    let calls = |calls: Vec<Call>| {
        let call = |(index, (name, arguments)): (usize, Call)| {
            let function = json!({ "name": name, "arguments": arguments.to_string() });
            json!({ "index": index, "id": format!("call_{number}_{index}"), "type": "function", "function": function })
        };
        json!({ "tool_calls": calls.into_iter().enumerate().map(call).collect::<Value>() })
    };
    let delta = if inputs.last().is_some_and(|input| input.starts_with("[compact]")) {
        json!({ "content": prose(number, 2000) })
    } else if offers("SendUser") {
        calls(shared.queued.pop_front().unwrap_or_else(|| pongs(&inputs)))
    } else if offers("get_weather") {
        calls(vec![("get_weather".into(), json!({ "city": "Paris" }))])
    } else if inputs.is_empty() {
        // A worker runs one command, and then reports.
        json!({ "content": prose(number, 800) })
    } else {
        calls(vec![("Shell".into(), json!({ "command": format!("echo {}", prose(number, 1000)) }))])
    };
    let answer = json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": "stop" }] });
    let usage = json!({ "prompt_tokens": body.len() / 4, "completion_tokens": answer.to_string().len() / 4 });
    let end = json!({ "choices": [], "usage": usage });
    ([("content-type", "text/event-stream")], format!("data: {answer}\n\ndata: {end}\n\ndata: [DONE]\n\n"))
}

fn pongs(inputs: &[&str]) -> Vec<Call> {
    let pings = inputs.iter().flat_map(|input| input.lines()).filter_map(|line| line.strip_prefix("ping "));
    let pongs: Vec<_> = pings.map(|rest| say(rest, Some(&format!("pong {rest}")))).collect();
    if pongs.is_empty() { vec![say("quiet", None)] } else { pongs }
}

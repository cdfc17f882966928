//! What the owner writes, and what the model answers to any bot.

use std::collections::BTreeSet;

use nightjar_model::Usage;
use nightjar_testkit::model::{Answer, Request};
use serde_json::json;

pub fn question(number: usize) -> String {
    format!("Please answer: PING-{number};")
}

pub fn answer(number: usize) -> String {
    format!("PONG-{number};")
}

/// Answers each question that has no answer in its context, so it repeats one only if the bot has forgotten it.
pub fn respond(request: &Request) -> Answer {
    let prompt = request.prompt();
    // Bots decide by this count when to compact.
    let usage = Usage { input: (prompt.len() / 4) as u32, output: 10, ..Usage::default() };
    // A request without tools is the bot's own errand, such as a title or a summary.
    if request.tools().is_empty() || request.last().starts_with("[compact]") {
        return Answer::prose("The owner sent numbered pings, and had an answer to each of them.").using(usage);
    }
    let from_owner = request.messages().iter().filter(|message| message["role"] == "user");
    let from_owner: String = from_owner.map(|message| message["content"].to_string()).collect();
    let answered: BTreeSet<_> = numbers(&prompt, "PONG-").collect();
    let open: BTreeSet<_> = numbers(&from_owner, "PING-").filter(|number| !answered.contains(number)).collect();
    let text = open.iter().copied().map(answer).collect::<Vec<_>>().join(" ");
    // A bot that offers `SendUser` shows the owner nothing else.
    let reply = match (open.first().zip(open.last()), request.offers("SendUser")) {
        (Some((first, last)), true) => {
            Answer::call("SendUser", json!({ "messageId": format!("pong-{first}-{last}"), "text": text, "done": true }))
        }
        (Some(_), false) => Answer::prose(&text),
        (None, true) => Answer::quiet(),
        (None, false) => Answer::prose("All answered."),
    };
    reply.using(usage)
}

/// Each number that stands between `mark` and a semicolon.
fn numbers(text: &str, mark: &str) -> impl Iterator<Item = usize> {
    text.split(mark).skip(1).filter_map(|rest| rest.split_once(';')?.0.parse().ok())
}

//! A bot that only polls, asks the model and sends. It stores nothing, so its times are the harness's own.

use std::env;

use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

/// Its launcher sets this, and runs the harness's own executable.
pub const SWITCH: &str = "RIVALS_FLOOR";

pub async fn serve() {
    let given = |name| env::var(name).unwrap();
    let client = Client::builder().no_proxy().build().unwrap();
    let telegram = format!("{}/bot{}", given("RIG_TELEGRAM_URL"), given("RIG_TELEGRAM_TOKEN"));
    let completions = format!("{}/chat/completions", given("RIG_MODEL_URL"));
    let tools = json!([{ "type": "function", "function": { "name": "nothing" } }]);
    let mut offset = 0;
    loop {
        let poll = client.get(format!("{telegram}/getUpdates?timeout=30&offset={offset}"));
        for update in answer(poll).await["result"].as_array().unwrap() {
            let message = &update["message"];
            let messages = json!([{ "role": "user", "content": message["text"] }]);
            let request = json!({ "model": given("RIG_MODEL"), "tools": tools, "messages": messages });
            let completion = answer(client.post(&completions).bearer_auth(given("RIG_MODEL_KEY")).json(&request)).await;
            let text = &completion["choices"][0]["message"]["content"];
            let reply = json!({ "chat_id": message["chat"]["id"], "text": text });
            answer(client.post(format!("{telegram}/sendMessage")).json(&reply)).await;
            offset = update["update_id"].as_i64().unwrap() + 1;
        }
    }
}

/// Null if none came.
async fn answer(request: RequestBuilder) -> Value {
    async { request.send().await?.json().await }.await.unwrap_or_default()
}

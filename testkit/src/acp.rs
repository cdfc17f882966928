//! An ACP agent whose every line the test writes. Its process only relays its input and output to the test.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::soon;

pub struct Agent(TcpListener);

impl Agent {
    pub async fn listen() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    /// A profile's `command`. The script `first` runs before it speaks, as the agent itself would.
    pub fn command(&self, first: &str) -> Value {
        let port = self.0.local_addr().unwrap().port();
        let relay = format!("exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3 & cat <&0 >&3 & wait -n");
        json!(["bash", "-c", format!("{first}\n{relay}")])
    }

    /// Waits for the next process, and answers its `initialize`.
    pub async fn started(&self, capabilities: Value) -> Process {
        let stream = soon("an agent to start", self.0.accept()).await.unwrap().0;
        stream.set_nodelay(true).unwrap();
        let mut process = Process { stream: BufReader::new(stream), requests: 0 };
        let initialize = process.expect("initialize").await;
        assert_eq!(initialize["params"]["protocolVersion"], 1);
        process.answer(&initialize, json!({ "protocolVersion": 1, "agentCapabilities": capabilities })).await;
        process
    }

    /// The next process, which cannot resume, and its first prompt.
    pub async fn prompted(&self) -> (Process, Prompt) {
        let mut process = self.started(json!({})).await;
        let new = process.expect("session/new").await;
        assert!(new["params"]["cwd"].as_str().unwrap().starts_with('/') && new["params"]["mcpServers"].is_array());
        process.answer(&new, json!({ "sessionId": SESSION })).await;
        let prompt = process.prompt().await;
        (process, prompt)
    }
}

pub const SESSION: &str = "session-1";

pub struct Prompt {
    request: Value,
    pub text: String,
}

/// Dropping it makes the process exit.
pub struct Process {
    stream: BufReader<TcpStream>,
    requests: u32,
}

impl Process {
    pub async fn write(&mut self, line: &str) {
        // The Host may hang up in the middle of a line that is too long.
        let _ = self.stream.write_all(format!("{line}\n").as_bytes()).await;
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(&message.to_string()).await;
    }

    /// `None` once the process has gone.
    pub async fn next(&mut self) -> Option<Value> {
        let mut line = String::new();
        soon("a message to the agent", self.stream.read_line(&mut line)).await.ok().filter(|length| *length > 0)?;
        Some(serde_json::from_str(&line).unwrap())
    }

    pub async fn expect(&mut self, method: &str) -> Value {
        let message = self.next().await.expect(method);
        assert_eq!(message["method"], method, "{message}");
        message
    }

    pub async fn answer(&mut self, request: &Value, result: Value) {
        self.send(json!({ "id": request["id"], "result": result })).await;
    }

    pub async fn refuse(&mut self, request: &Value, code: i32, message: &str) {
        self.send(json!({ "id": request["id"], "error": { "code": code, "message": message } })).await;
    }

    pub async fn prompt(&mut self) -> Prompt {
        let request = self.expect("session/prompt").await;
        assert_eq!(request["params"]["sessionId"], SESSION);
        Prompt { text: request["params"]["prompt"][0]["text"].as_str().unwrap().into(), request }
    }

    pub async fn update(&mut self, kind: &str, mut update: Value) {
        update["sessionUpdate"] = kind.into();
        self.send(json!({ "method": "session/update", "params": { "sessionId": SESSION, "update": update } })).await;
    }

    pub async fn say(&mut self, text: &str) {
        self.update("agent_message_chunk", json!({ "content": { "type": "text", "text": text } })).await;
    }

    pub async fn stop(&mut self, prompt: Prompt, reason: &str) {
        self.answer(&prompt.request, json!({ "stopReason": reason })).await;
    }

    /// Announces a call and asks for it, naming it only by its id. As real agents do, it counts its requests from 0.
    pub async fn ask(&mut self, mut call: Value) {
        let id = format!("call-{}", self.requests);
        call["toolCallId"] = id.clone().into();
        self.update("tool_call", call).await;
        let option = |kind| json!({ "optionId": format!("my {kind}"), "name": kind, "kind": kind });
        let options = ["allow_always", "reject_always", "reject_once", "allow_once"].map(option);
        let params = json!({ "sessionId": SESSION, "toolCall": { "toolCallId": id }, "options": options });
        self.send(json!({ "id": self.requests, "method": "session/request_permission", "params": params })).await;
        self.requests += 1;
    }

    pub async fn ask_to_run(&mut self, command: &str) {
        self.ask(json!({ "title": command, "kind": "execute", "rawInput": { "command": command } })).await;
    }

    /// The kind of option that was chosen, or `cancelled`.
    pub async fn permission(&mut self) -> String {
        let answer = self.next().await.unwrap();
        let outcome = &answer["result"]["outcome"];
        outcome["optionId"].as_str().or(outcome["outcome"].as_str()).unwrap().trim_start_matches("my ").into()
    }
}

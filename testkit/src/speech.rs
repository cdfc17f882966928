//! A stand-in for OpenAI's audio endpoints. Its recordings hold their words as text.

use axum::{
    Json, Router,
    extract::{Path, Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::json;

use crate::{
    Observed, Server,
    chat::{Calls, Fault, text},
};

const KEY: &str = "sk-testkit-speech-0123456789abcdef";
const FORMATS: [&str; 9] = ["flac", "mp3", "mp4", "mpeg", "mpga", "m4a", "ogg", "wav", "webm"];

/// The start of an Ogg file with Opus in it, and then `words`.
pub fn recording(words: &str) -> Vec<u8> {
    [b"OggS", &[0; 24][..], b"OpusHead", words.as_bytes()].concat()
}

pub struct Speech {
    server: Server,
    calls: Observed<Calls>,
}

impl Speech {
    pub fn start() -> Self {
        let calls = Observed::default();
        Self {
            server: Server::start(Router::new().route("/v1/audio/{path}", post(handle)).with_state(calls.clone())),
            calls,
        }
    }

    /// Its section of `config.toml`.
    pub fn config(&self) -> String {
        format!("speech = {{ base_url = '{}/v1', api_key = '{KEY}' }}", self.server.url())
    }

    /// Queues a fault for `transcriptions` or `speech`.
    pub fn fail(&self, path: &str, fault: Fault) {
        self.calls.change(|calls| calls.fail(path, fault));
    }
}

fn refuse(status: u16, why: &str, _: Option<u32>) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "error": { "message": why } }))).into_response()
}

async fn handle(State(calls): State<Observed<Calls>>, Path(path): Path<String>, request: Request) -> Response {
    if request.headers().get("authorization").is_none_or(|value| *value != format!("Bearer {KEY}")) {
        return refuse(401, "Incorrect API key provided", None);
    }
    let (parameters, files) = Calls::read(request).await.unwrap();
    let is_known = |name: &str| FORMATS.iter().any(|format| name.ends_with(&format!(".{format}")));
    let input = text(&parameters["input"]);
    let answer = match (path.as_str(), files.get("file")) {
        _ if !parameters["model"].is_string() => refuse(400, "you must provide a model parameter", None),
        ("transcriptions", Some((name, audio))) if is_known(name) && audio.starts_with(&recording("")) => {
            Json(json!({ "text": String::from_utf8_lossy(&audio[recording("").len()..]) })).into_response()
        }
        ("speech", _) if (1..=4096).contains(&input.chars().count()) && parameters["voice"].is_string() => {
            if parameters["response_format"] == "opus" { recording(input) } else { b"ID3".into() }.into_response()
        }
        _ => refuse(400, "Invalid request", None),
    };
    Fault::meet(calls.change(|calls| calls.record(&path, &parameters)), refuse, async { answer }).await
}

//! Requests, uploads, webhooks, sign-ins and connections.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{future::join_all, stream};
use nightjar::ClientAccess;
use nightjar_testkit::{TestHost, model::Answer, soon};
use reqwest::{Body, Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::Capped;
use crate::pages::page;

const SECRET: &str = "0123456789abcdef";

async fn start() -> (TestHost, Capped, ClientAccess) {
    let host = TestHost::builder().config(&format!("hooks.ci = {{ secret = '{SECRET}', prompt = 'Look' }}")).prepare();
    let capped = Capped::serve(&host).await;
    let access = ClientAccess::read(&host.home).unwrap();
    (host, capped, access)
}

async fn connect(access: &ClientAccess, opening: &str) -> TcpStream {
    let mut stream = TcpStream::connect(access.url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(opening.as_bytes()).await.unwrap();
    stream
}

/// What the Host says before it hangs up.
async fn last_words(mut stream: impl AsyncReadExt + Unpin) -> String {
    let mut said = Vec::new();
    let _ = soon("the Host to hang up", stream.read_to_end(&mut said)).await;
    String::from_utf8_lossy(&said).into()
}

/// Reads while it writes without end, because an HTTP client would report only the broken pipe.
async fn endless(access: &ClientAccess, opening: &str) -> String {
    let (from, mut to) = connect(access, opening).await.into_split();
    tokio::spawn(async move { tokio::io::copy(&mut tokio::io::repeat(b'a'), &mut to).await });
    last_words(from).await
}

async fn answer(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn an_endless_head_or_body_is_refused_with_its_limit() {
    let (host, mut capped, access) = start().await;
    for (path, limit) in [
        ("/api/messages", "at most 1024 KiB"),
        ("/api/files?name=a", "at most 50 MiB"),
        ("/hooks/ci", "at most 256 KiB"),
        ("/link", "at most 4 KiB"),
    ] {
        let token = access.token.expose();
        let head = format!("host: localhost\r\nauthorization: Bearer {token}\r\ncontent-length: {}", 1_u64 << 40);
        let said = endless(&access, &format!("POST {path} HTTP/1.1\r\n{head}\r\n\r\n")).await;
        assert!(said.starts_with("HTTP/1.1 413") && said.contains(limit), "{path}: {said}");
    }
    for opening in ["GET /", "GET /healthz HTTP/1.1\r\nx: "] {
        let said = endless(&access, opening).await;
        assert!(said.starts_with("HTTP/1.1 431"), "{opening}: {said}");
    }
    capped.still_answers(&host).await;
}

#[tokio::test]
async fn deep_json_is_refused() {
    let (host, mut capped, _) = start().await;
    // An enum with a tag is read whole before it is looked at.
    let deep = format!(r#"{{"more": {}"#, "[".repeat(1_000_000));
    let request = host.api(Method::POST, "approvals/A1B2").header("content-type", "application/json").body(deep);
    let (status, why) = answer(request).await;
    assert!(status == 400 && why.contains("recursion limit"), "{status} {why:.300}");
    capped.still_answers(&host).await;
}

#[tokio::test]
async fn uploads_that_together_pass_the_memory_cap_are_taken_side_by_side() {
    let (host, mut capped, _) = start().await;
    let megabyte = Bytes::from(vec![0; 1 << 20]);
    let upload = |_| {
        let content = stream::iter(vec![Ok::<_, Infallible>(megabyte.clone()); 50]);
        answer(host.api(Method::POST, "files?name=a").body(Body::wrap_stream(content)))
    };
    for (status, stored) in capped.survives(join_all((0..3).map(upload))).await {
        assert!(status == 200 && stored.contains(&(50 << 20).to_string()), "{stored}");
    }
    capped.still_answers(&host).await;
}

#[tokio::test]
async fn silent_and_slow_peers_are_hung_up_on_and_shut_out_no_chat() {
    let (host, mut capped, access) = start().await;
    let slow_body = connect(&access, "POST /hooks/ci HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n1").await;
    let idle = connect(&access, "GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n").await;
    let slow_head = connect(&access, "GET /healthz HT").await;
    let silent = join_all((3..128).map(|_| connect(&access, ""))).await;
    let waiting = connect(&access, "GET /healthz HTTP/1.0\r\n\r\n").await;
    capped.still_answers(&host).await;
    assert!(waiting.try_read(&mut [0]).is_err(), "a connection past the limit was served");

    assert!(last_words(waiting).await.ends_with("ok"));
    assert!(last_words(slow_body).await.contains("must arrive within 15s"));
    assert!(last_words(idle).await.ends_with("ok"));
    for stream in silent.into_iter().chain([slow_head]) {
        last_words(stream).await;
    }
}

#[tokio::test]
async fn event_streams_leave_room_for_requests() {
    let (host, mut capped, access) = start().await;
    let client = Client::new();
    let follow = || client.get(format!("{}/api/events", access.url)).bearer_auth(access.token.expose());
    let streams = join_all((0..64).map(|_| follow().send())).await;
    assert!(streams.iter().all(|stream| stream.as_ref().unwrap().status() == 200));
    let (status, why) = answer(follow()).await;
    assert!(status == 429 && why.contains("64 event streams"), "{why}");
    host.get("status").await;
    capped.still_answers(&host).await;
    drop(streams);
    soon("a free place", async { while follow().send().await.unwrap().status() != 200 {} }).await;
}

#[tokio::test]
async fn a_flood_of_sign_ins_or_webhooks_is_cut_off() {
    let (host, mut capped, access) = start().await;
    let client = Client::new();
    let guess = || client.post(format!("{}/link", access.url)).json(&json!({ "code": "wrong", "name": "a" }));
    let call = || client.post(format!("{}/hooks/ci", access.url)).bearer_auth(SECRET).body("[".repeat(2000));
    let count = |answers: &[(u16, String)], wanted| answers.iter().filter(|(status, _)| *status == wanted).count();
    let guesses = join_all((0..100).map(|_| answer(guess()))).await;
    assert_eq!((count(&guesses, 401), count(&guesses, 429)), (10, 90));
    let calls = join_all((0..100).map(|_| answer(call()))).await;
    assert_eq!((count(&calls, 200), count(&calls, 429)), (30, 70));
    capped.still_answers(&host).await;
}

#[tokio::test]
async fn the_longest_messages_are_drawn_in_linear_time() {
    let (host, mut capped, _) = start().await;
    host.model.script(|_| Answer::quiet());
    for (key, piece) in ["http", "http://", "http://a(", "a://a@"].iter().enumerate() {
        let text = piece.repeat(100_000 / piece.len());
        let sent: Value = host.post("messages", json!({ "key": key.to_string(), "text": text })).await;
        let from = format!("/?after={}", sent["after"].as_i64().unwrap() - 1);
        assert!(capped.survives(page(&host, &from)).await.contains(piece));
    }
    host.get("status").await;
}

//! Signing in, and the command line on another machine.

use std::time::Duration;

use nightjar_store::Home;
use nightjar_testkit::{TestHost, soon};
use nightjar_web::sign_in::LINK_LIFETIME;
use reqwest::{Client, Method, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::program;

pub async fn link(host: &TestHost) -> String {
    host.post("links", Value::Null).await["url"].as_str().unwrap().into()
}

pub fn redeeming(host: &TestHost, link: &str) -> reqwest::RequestBuilder {
    let sign_in = json!({ "code": link.rsplit('.').next(), "name": "Phone" });
    Client::new().post(format!("{}/link", host.running().access.url)).json(&sign_in)
}

async fn redeem(host: &TestHost, link: &str) -> Response {
    redeeming(host, link).send().await.unwrap()
}

#[tokio::test]
async fn a_link_survives_a_preview_works_once_and_is_stored_hashed() {
    let mut host = TestHost::start().await;
    let (link, late) = (program::output(&host.home, &["link"]).await, link(&host).await);
    assert_eq!(Client::new().get(link.trim()).send().await.unwrap().status(), 200);
    let signed_in: Value = redeem(&host, link.trim()).await.json().await.unwrap();
    let token = signed_in["token"].as_str().unwrap();
    assert_eq!(redeem(&host, link.trim()).await.status(), 401);
    host.clock.advance(LINK_LIFETIME);
    assert_eq!(redeem(&host, &late).await.status(), 401);

    host.stop().await;
    let stored = String::from_utf8_lossy(&std::fs::read(host.home.database()).unwrap()).into_owned();
    assert!(stored.contains("Phone") && !stored.contains(token) && !stored.contains(late.rsplit('.').next().unwrap()));
    host.boot().await;
    let status = Client::new().get(format!("{}/api/status", host.running().access.url)).bearer_auth(token);
    assert_eq!(status.send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn no_link_is_made_for_a_log() {
    let host = TestHost::builder().prepare();
    std::fs::write(host.home.config(), "server.listen = '127.0.0.1:0'").unwrap();
    let mut server = program::command(&host.home, &[]).spawn().unwrap();
    let (mut printed, mut all) = (BufReader::new(server.stdout.take().unwrap()), String::new());
    while !all.contains(" chat\n") {
        assert!(soon("the greeting", printed.read_line(&mut all)).await.unwrap() > 0);
    }
    program::terminate(&server);
    all += &program::finish(server).await.stderr;
    assert!(all.contains("nightjar link") && !all.contains("/link#"), "{all}");
}

#[tokio::test]
async fn revoking_ends_the_stream_and_voids_the_devices_links() {
    let host = TestHost::start().await;
    let signed_in: Value = redeem(&host, &link(&host).await).await.json().await.unwrap();
    let call = |method, path: &str| {
        let request = Client::new().request(method, format!("{}/api/{path}", host.running().access.url));
        request.bearer_auth(signed_in["token"].as_str().unwrap()).send()
    };
    let stream = call(Method::GET, "events").await.unwrap();
    let spare: Value = call(Method::POST, "links").await.unwrap().json().await.unwrap();
    assert!(program::output(&host.home, &["devices", "list"]).await.starts_with("1  Phone"));
    program::output(&host.home, &["devices", "revoke", "1"]).await;
    host.chat("after the theft").await;
    assert!(!soon("the stream's end", stream.text()).await.unwrap().contains("theft"));
    assert_eq!(call(Method::GET, "status").await.unwrap().status(), 401);
    assert_eq!(redeem(&host, spare["url"].as_str().unwrap()).await.status(), 401);
}

#[tokio::test]
async fn guessing_is_stopped_for_a_minute() {
    let host = TestHost::start().await;
    let link = link(&host).await;
    for _ in 0..10 {
        assert_eq!(redeem(&host, "wrong").await.status(), 401);
    }
    assert_eq!(redeem(&host, &link).await.status(), 429);
    host.clock.advance(Duration::from_secs(60));
    assert_eq!(redeem(&host, &link).await.status(), 200);
}

#[tokio::test]
async fn another_machine_connects_chats_and_refuses_another_host() {
    let (host, other) = (TestHost::start().await, TestHost::start().await);
    let laptop = Home::at(host.folder.path().join("laptop")).unwrap();
    let (url, other_url) = (&host.running().access.url, &other.running().access.url);
    let link = link(&host).await;
    for (home, link, complaint) in [
        (&laptop, link.replace(url, other_url), "not the one"),
        (&laptop, link.replace(url, "http://bot.invalid"), "plain HTTP"),
        (&laptop, url.clone(), "not a sign-in link"),
        (&other.home, link.clone(), "a Host of its own"),
    ] {
        let refused = program::run(home, &["connect", &link]).await;
        assert!(!refused.succeeded && refused.stderr.contains(complaint), "{refused:?}");
    }
    program::output(&laptop, &["connect", &link, "--name", "Laptop"]).await;
    assert_eq!(program::output(&laptop, &["send", "hello"]).await, "Re: hello\n");

    let file = laptop.path().join("remote.json");
    let saved = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, saved.replace(url, other_url)).unwrap();
    assert!(program::run(&laptop, &["send", "hello"]).await.stderr.contains("not the one"));
    std::fs::write(&file, saved).unwrap();
    program::output(&laptop, &["disconnect"]).await;
    assert_eq!(host.get("devices").await, json!([]));
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn built_in_tls_serves_a_remote_client_and_takes_up_a_renewed_certificate() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = format!(
        "[server]\nlisten = '127.0.0.1:{port}'\npublic_url = 'https://127.0.0.1:{port}'
         tls = {{ certificate = 'cert.pem', key = 'key.pem' }}"
    );
    let mut host = TestHost::builder().config(&server).prepare();
    assert!(host.try_boot().await.unwrap_err().to_string().contains("`server.tls.certificate` cannot be read"));
    let folder = host.home.path().to_owned();
    let issue = || {
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                         -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let openssl = std::process::Command::new("openssl").args(arguments.split(' ')).current_dir(&folder).output();
        assert!(openssl.unwrap().status.success());
    };
    issue();
    host.boot().await;
    // A peer that never begins its handshake holds up nobody.
    let _silent = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let (laptop, certificate) = (Home::at(host.folder.path().join("laptop")).unwrap(), folder.join("cert.pem"));
    assert!(!program::run(&laptop, &["connect", &link(&host).await]).await.succeeded);
    for _ in 0..2 {
        program::output(&laptop, &["connect", &link(&host).await, "--certificate", certificate.to_str().unwrap()])
            .await;
        assert_eq!(program::output(&laptop, &["send", "hello"]).await, "Re: hello\n");
        issue();
    }
}

//! What the web server refuses.

use std::collections::BTreeSet;

use nightjar::config::Config;
use nightjar_outbox::cards::connection::RETURN_PATH;
use nightjar_testkit::TestHost;
use reqwest::{Client, Method};
use serde_json::{Value, json};

use crate::devices::{link, redeeming};

/// These hold nothing of the owner's, or have credentials of their own.
const OPEN: [&str; 6] = ["/healthz", "/host-id", "/link", "/assets/", "/hooks/", RETURN_PATH];

/// Read from the router itself, so that no route can be forgotten here.
pub fn every_route(host: &TestHost) -> BTreeSet<String> {
    let router = format!("{:?}", nightjar_web::router(host.running().web.clone()));
    let paths = router.split('"').filter(|text| text.starts_with('/') && !text.contains("__private__"));
    let routes: BTreeSet<_> = paths.map(String::from).collect();
    assert!(["/", "/api/status", "/api/grants/{id}", "/runs/{id}"].iter().all(|known| routes.contains(*known)));
    routes
}

#[tokio::test]
async fn every_route_is_closed_without_credentials_also_from_loopback() {
    let host = TestHost::start().await;
    let (url, client) = (&host.running().access.url, Client::new());
    let unknown = ["/nothing".into(), "/api/nothing".into()];
    for route in every_route(&host).into_iter().chain(unknown) {
        if OPEN.iter().any(|open| route.starts_with(open)) {
            continue;
        }
        let path: Vec<_> = route.split('/').map(|part| if part.starts_with('{') { "1" } else { part }).collect();
        for method in [Method::GET, Method::POST, Method::PUT, Method::DELETE] {
            let request = || client.request(method.clone(), format!("{url}{}", path.join("/")));
            for request in [request(), request().bearer_auth(""), request().header("x-forwarded-for", "127.0.0.1")] {
                assert_eq!(request.send().await.unwrap().status(), 401, "{method} {route}");
            }
        }
    }
}

#[tokio::test]
async fn a_token_works_only_from_the_hosts_own_pages_and_names() {
    let host = TestHost::builder().config("server.public_url = 'https://bot.example'").start().await;
    let (url, link) = (&host.running().access.url, link(&host).await);
    assert!(link.starts_with("https://bot.example/link#"));
    assert_eq!(redeeming(&host, &link).header("origin", "https://other.example").send().await.unwrap().status(), 403);
    let signed_in = redeeming(&host, &link).header("origin", "https://bot.example").send().await.unwrap();
    assert!(!signed_in.headers().contains_key("set-cookie"));
    let signed_in: Value = signed_in.json().await.unwrap();

    for (method, header, expected) in [
        (Method::POST, ("origin", "https://bot.example"), 200),
        (Method::POST, ("origin", url.as_str()), 200),
        (Method::POST, ("origin", "http://127.0.0.1:1"), 403),
        (Method::POST, ("origin", "null"), 403),
        (Method::GET, ("origin", "https://other.example"), 403),
        (Method::GET, ("host", "bot.example"), 200),
        (Method::GET, ("host", "localhost:1"), 200),
        (Method::GET, ("host", "rebound.example"), 421),
    ] {
        let request = Client::new().request(method.clone(), format!("{url}/api/messages"));
        let request = request.bearer_auth(signed_in["token"].as_str().unwrap()).header(header.0, header.1);
        let response = request.json(&json!({ "key": "k", "text": "hello" })).send().await.unwrap();
        assert_eq!(response.status(), expected, "{method} {header:?}");
        assert!(response.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    }
}

#[tokio::test]
async fn the_pass_in_a_files_address_opens_only_files_until_its_device_is_revoked() {
    let host = TestHost::start().await;
    let signed_in: Value = redeeming(&host, &link(&host).await).send().await.unwrap().json().await.unwrap();
    let file: Value = host.api(Method::POST, "files?name=a").body("x").send().await.unwrap().json().await.unwrap();
    let (url, pass) = (&host.running().access.url, signed_in["file_pass"].as_str().unwrap());
    let status = async |method, path: &str| {
        Client::new().request(method, format!("{url}{path}?pass={pass}")).send().await.unwrap().status()
    };
    let file = format!("/api/files/{}/a", file["sha256"].as_str().unwrap());
    assert_eq!(status(Method::GET, &file).await, 200);
    for (method, path) in [(Method::GET, "/"), (Method::GET, "/api/messages"), (Method::POST, "/api/files")] {
        assert_eq!(status(method, path).await, 401, "{path}");
    }
    assert_eq!(Client::new().get(format!("{url}/api/messages")).bearer_auth(pass).send().await.unwrap().status(), 401);
    host.api(Method::DELETE, "devices/1").send().await.unwrap();
    assert_eq!(status(Method::GET, &file).await, 401);
}

#[test]
fn plain_http_beyond_loopback_needs_a_setting() {
    let tls = "tls = { certificate = 'c', key = 'k' }";
    for (server, complaint) in [
        ("listen = '0.0.0.0:1'", Some("allow_plain_http")),
        ("listen = '0.0.0.0:1'\npublic_url = 'https://bot.example'", Some("allow_plain_http")),
        ("public_url = 'http://bot.example'", Some("allow_plain_http")),
        ("public_url = 'https://bot.example/bot'", Some("without a path")),
        (tls, Some("needs a `public_url`")),
        ("listen = '0.0.0.0:1'\nallow_plain_http = true", None),
        ("listen = '[::1]:1'\npublic_url = 'HTTPS://Bot.example/'", None),
        (&format!("listen = '0.0.0.0:1'\npublic_url = 'https://bot.example'\n{tls}"), None),
    ] {
        match (Config::parse(&format!("[server]\n{server}")), complaint) {
            (Err(error), Some(complaint)) => assert!(error.to_string().contains(complaint), "{error}"),
            (parsed, _) => assert!(parsed.is_ok() && complaint.is_none(), "{server}: {parsed:?}"),
        }
    }
}

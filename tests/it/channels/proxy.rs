use nightjar_store::ChannelName;
use nightjar_testkit::{Observed, TestHost, chat::PLATFORMS};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::program;

/// Relays to `servers`, and records the address that each connection first asks for.
async fn proxy(servers: Vec<String>, asked: Observed<Vec<String>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        loop {
            let (mut client, mut line) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            client.read_line(&mut line).await.unwrap();
            let Some(server) = servers.iter().find(|server| line.contains(&format!(" {server}/"))) else { continue };
            let mut server = TcpStream::connect(server.trim_start_matches("http://")).await.unwrap();
            server.write_all(line.as_bytes()).await.unwrap();
            asked.change(|asked| asked.push(line));
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    url
}

#[tokio::test]
async fn every_call_and_socket_takes_the_proxy() {
    let host = TestHost::builder().channel(ChannelName::Slack).channel(ChannelName::Discord).prepare();
    let (apps, asked) = (PLATFORMS.map(|channel| host.app(channel)), Observed::default());
    let servers = apps.iter().map(|app| app.server().url()).chain([host.model.server.url()]).collect();
    let url = proxy(servers, asked.clone()).await;
    let _server = program::serve(program::command(&host.home, &["serve"]).env("HTTP_PROXY", url)).await;
    for app in apps {
        app.all_confirmed().await;
        app.say("hello");
        app.showing("Re: hello").await;
    }
    let asked = asked.read(|asked| asked.concat());
    for path in ["/bot7", "/api/a", "/link/", "/gateway/bot", "?v=10&encoding=json"] {
        assert!(asked.contains(path), "{path} is not in {asked}");
    }
}

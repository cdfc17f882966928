//! What the owner does in a chat, in the same words for the three platforms and the app.

use futures_util::StreamExt;
use nightjar_outbox::MessageId;
use nightjar_store::ChannelName;
use nightjar_testkit::{
    chat::{Draft, Shown},
    soon,
};
use nightjar_web::{events::Event, lines::Speaker};
use reqwest::{Method, Response};
use serde_json::{Value, json};
use sse_stream::SseStream;

use super::{Stage, success};

/// A message of the Bot's or the Host's.
pub enum Seen {
    OnPlatform(ChannelName, Box<Shown>),
    InApp(MessageId),
}

impl Stage {
    pub async fn write(&self, channel: ChannelName, draft: Draft) {
        if channel != ChannelName::App {
            self.host.app(channel).write(draft);
            return;
        }
        let mut attachments = Vec::<Value>::new();
        for (name, bytes) in draft.files {
            let upload = self.request(Method::POST, &format!("/api/files?name={name}")).body(bytes);
            attachments.push(success(upload).await.json().await.unwrap());
        }
        let line = json!({ "key": rand::random::<u128>().to_string(), "text": draft.text, "attachments": attachments });
        success(self.request(Method::POST, "/api/messages").json(&line)).await.bytes().await.unwrap();
    }

    /// Waits for a message that holds `text`. In the app, its files are then downloaded.
    pub async fn see(&self, channel: ChannelName, text: &str) -> Seen {
        if channel != ChannelName::App {
            return Seen::OnPlatform(channel, Box::new(self.host.app(channel).showing(text).await));
        }
        let mut files = Vec::new();
        let find = |event| match event {
            Event::Message(line) if line.speaker != Speaker::Owner && line.channel == channel => {
                files.extend(line.attachments.clone());
                line.message.filter(|_| line.text.contains(text))
            }
            _ => None,
        };
        let stream = success(self.request(Method::GET, &format!("/api/events?after={}", self.cursor))).await;
        let message = soon(&format!("the app to show {text:?}"), Self::follow(stream, find)).await;
        for file in files {
            let download = self.request(Method::GET, &format!("/api/files/{}/{}", file.sha256, file.name));
            success(download).await.bytes().await.unwrap();
        }
        Seen::InApp(message)
    }

    /// Presses a button, counted from 0.
    pub async fn press(&self, seen: &Seen, button: usize) {
        match seen {
            Seen::OnPlatform(channel, shown) => self.host.app(*channel).press(shown, shown.labels()[button]),
            Seen::InApp(message) => {
                let path = format!("/api/messages/{message}/buttons/{button}");
                success(self.request(Method::POST, &path)).await.bytes().await.unwrap();
            }
        }
    }

    /// Reads an event stream until `find` finds something.
    pub async fn follow<T>(stream: Response, mut find: impl FnMut(Event) -> Option<T>) -> T {
        let mut events = SseStream::from_bytes_stream(stream.bytes_stream());
        loop {
            let data = events.next().await.expect("the stream has ended").unwrap().data;
            if let Some(found) = data.and_then(|data| find(serde_json::from_str(&data).unwrap())) {
                return found;
            }
        }
    }
}

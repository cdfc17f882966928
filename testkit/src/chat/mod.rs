//! What the three chat stand-ins have in common, so that one scenario can drive any of them.

mod calls;
mod sockets;

use async_trait::async_trait;
use nightjar_store::ChannelName;
use serde_json::Value;

pub use calls::Fault;
pub(crate) use calls::{Calls, Files};
pub use sockets::Sockets;
pub(crate) use sockets::{Protocol, Reaction};

use crate::Server;

pub const PLATFORMS: [ChannelName; 3] = [ChannelName::Telegram, ChannelName::Slack, ChannelName::Discord];

/// A message of the bot's, as it now stands in the chat.
#[derive(Clone, Debug, Default)]
pub struct Shown {
    /// Later messages have higher ones.
    pub id: i64,
    /// The id of the message that its thread is under.
    pub thread: Option<i64>,
    /// What a reader sees.
    pub text: String,
    /// Labels, and what a press gives back.
    pub buttons: Vec<(String, String)>,
    /// Its name and bytes.
    pub file: Option<(String, Vec<u8>)>,
    /// As they were sent.
    pub parameters: Value,
}

impl Shown {
    pub fn labels(&self) -> Vec<&str> {
        self.buttons.iter().map(|(label, _)| label.as_str()).collect()
    }

    /// The code of an open card.
    pub fn code(&self) -> &str {
        &self.text.rsplit_once("write “").unwrap().1[..4]
    }

    pub(crate) fn button(&self, label: &str) -> &str {
        &self.buttons.iter().find(|(text, _)| text == label).unwrap_or_else(|| panic!("no {label} in {self:?}")).1
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Person {
    #[default]
    Owner,
    Stranger,
}

/// What a person sends the bot.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub from: Person,
    pub text: String,
    /// Names and bytes.
    pub files: Vec<(String, Vec<u8>)>,
    /// Its one file was recorded as a voice note.
    pub voice: bool,
    pub forwarded: bool,
    /// On Slack, a reply is written in the thread under that message.
    pub reply_to: Option<i64>,
}

impl Draft {
    pub fn text(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    #[must_use]
    pub fn with_file(mut self, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.into(), bytes.into()));
        self
    }

    /// A voice note in which the speech stand-in hears `words`.
    pub fn voice(words: &str) -> Self {
        Self { voice: true, ..Self::default() }.with_file("voice.ogg", crate::speech::recording(words))
    }
}

/// A call that a fault can meet, whatever the platform calls it.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// The first call of a connection.
    Connect,
    SendText,
    /// The call that makes a file appear.
    SendFile,
    Download,
}

#[async_trait]
pub trait ChatApp: Send + Sync {
    fn channel(&self) -> ChannelName;

    fn server(&self) -> &Server;

    /// Its section of `config.toml`.
    fn config(&self, with_owner: bool) -> String;

    /// Returns the message's id. The platform keeps the message for a Host that is down.
    fn write(&self, draft: Draft) -> i64;

    /// The owner changes a message's text.
    fn edit(&self, id: i64, text: &str);

    /// The platform delivers a message once more.
    fn repeat(&self, id: i64);

    fn press_by(&self, person: Person, shown: &Shown, label: &str);

    /// Queues a fault for the next such call.
    fn disturb(&self, step: Step, fault: Fault);

    fn shown(&self) -> Vec<Shown>;

    /// Drops the record of what was shown and called, so that a long run does not slow down.
    fn forget(&self);

    /// Waits for a message that holds `text`, and returns the newest.
    async fn showing(&self, text: &str) -> Shown;

    /// Waits until the Host has taken in all that was written and pressed so far.
    async fn all_confirmed(&self);

    fn say(&self, text: &str) -> i64 {
        self.write(Draft::text(text))
    }

    fn press(&self, shown: &Shown, label: &str) {
        self.press_by(Person::Owner, shown, label);
    }

    fn texts(&self) -> Vec<String> {
        self.shown().into_iter().map(|shown| shown.text).collect()
    }
}

pub(crate) fn newest_with(shown: &[Shown], text: &str) -> Option<Shown> {
    shown.iter().rfind(|shown| shown.text.contains(text)).cloned()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

//! A request in no provider's form, and the turns that each API then spells in its own way.

use std::{borrow::Cow, collections::VecDeque, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use nightjar_store::{
    Blobs, EntryId,
    transcript::{Entry, Record, Reply},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Model, Settings, settings::BRIEF_CACHE, stream::is_too_deep};

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    pub tools: &'a [ToolSpec],
    pub instructions: &'a str,
    /// What stands for the transcript before `transcript`.
    pub summary: &'a str,
    pub transcript: &'a [Record],
    /// One more message, which is in no transcript.
    pub question: &'a str,
    pub cuts: Cuts,
    /// Where the images are.
    pub blobs: Option<&'a Blobs>,
    pub choice: ToolChoice<'a>,
    /// The next request will follow within minutes or not at all, so a long-lived cache is not worth its price.
    pub brief_cache: bool,
}

/// Enforced where the provider can.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ToolChoice<'a> {
    #[default]
    Free,
    Forced(&'a str),
    Forbidden,
}

/// What is left out of the entries up to each of these. Later entries are whole, so a request still only grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cuts {
    /// Reasoning is bound to everything before it, and is refused once any of that has changed.
    pub reasoning: EntryId,
    pub images: EntryId,
    /// Text beyond `longest` bytes.
    pub long_text: EntryId,
    pub longest: usize,
}

impl Cuts {
    /// As much of an entry's text as a model is shown. No entry may fill more than about a quarter of its window.
    pub fn shown<'a>(&self, record: &'a Record, model: &Settings) -> &'a str {
        let limit = if record.id <= self.long_text { self.longest } else { usize::MAX };
        let text = record.entry.text();
        &text[..text.floor_char_boundary(limit.min(model.context_window as usize))]
    }
}

pub(crate) enum Turn<'a> {
    User(Content<'a>),
    Assistant(Said<'a>),
    /// One for each call of the turn before, in order.
    Results(Vec<Outcome<'a>>),
}

pub(crate) struct Content<'a> {
    pub text: Cow<'a, str>,
    pub pictures: Vec<Picture<'a>>,
}

pub(crate) struct Picture<'a> {
    pub media_type: &'a str,
    pub base64: String,
}

pub(crate) struct Said<'a> {
    pub text: &'a str,
    pub calls: Vec<Call<'a>>,
    /// Only if this very model wrote it.
    pub verbatim: Option<&'a Value>,
    /// Something before it has changed since.
    pub stale: bool,
}

pub(crate) struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: &'a str,
    /// A JSON object.
    pub arguments: &'a str,
}

pub(crate) struct Outcome<'a> {
    pub id: Cow<'a, str>,
    pub content: Content<'a>,
    pub failed: bool,
}

impl Picture<'_> {
    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

impl Turn<'_> {
    pub fn has_pictures(&self) -> bool {
        match self {
            Self::User(content) => !content.pictures.is_empty(),
            Self::Results(results) => results.iter().any(|result| !result.content.pictures.is_empty()),
            Self::Assistant(_) => false,
        }
    }
}

impl<'a> Request<'a> {
    /// The lifetime that this request's cache will have, if that is known.
    pub fn cache(&self, model: &Settings) -> Option<Duration> {
        model.cache.map(|lifetime| if self.brief_cache { lifetime.min(BRIEF_CACHE) } else { lifetime })
    }

    pub(crate) async fn turns(&self, model: &Model) -> Vec<Turn<'a>> {
        let plain =
            |text: &'a str| (!text.is_empty()).then(|| Turn::User(Content { text: text.into(), pictures: Vec::new() }));
        let (mut turns, mut ids) = (Vec::from_iter(plain(self.summary)), VecDeque::new());
        for record in self.transcript {
            match &record.entry {
                Entry::Input { .. } | Entry::Note { .. } => turns.push(Turn::User(self.content(record, model).await)),
                Entry::Reply(reply) => {
                    let said = self.said(record, reply, model);
                    ids.clear();
                    ids.extend(said.calls.iter().map(|call| call.id.clone()));
                    turns.push(Turn::Assistant(said));
                }
                Entry::ToolResult(result) => {
                    let Some(id) = ids.pop_front() else { continue };
                    let outcome = Outcome { id, content: self.content(record, model).await, failed: result.failed };
                    match turns.last_mut() {
                        Some(Turn::Results(results)) => results.push(outcome),
                        _ => turns.push(Turn::Results(vec![outcome])),
                    }
                }
            }
        }
        turns.extend(plain(self.question));
        turns
    }

    async fn content(&self, record: &'a Record, model: &Model) -> Content<'a> {
        let mut text = Cow::from(self.cuts.shown(record, &model.settings));
        // Only the end is ever cut, so that text in a data frame cannot come to stand outside one.
        if let left_out @ 1.. = record.entry.text().len() - text.len() {
            *text.to_mut() += &format!("\n[{left_out} more bytes do not fit your context]");
        }
        let mut pictures = Vec::new();
        for image in record.entry.images() {
            let bytes = match self.blobs.filter(|_| model.settings.images && record.id > self.cuts.images) {
                Some(blobs) => tokio::fs::read(blobs.path(&image.file)).await.ok(),
                None => None,
            };
            match bytes {
                Some(bytes) => {
                    pictures.push(Picture { media_type: &image.media_type, base64: BASE64_STANDARD.encode(bytes) })
                }
                None => *text.to_mut() += "\n[an image that you cannot see]",
            }
        }
        // Providers refuse a message without text.
        Content { text: if text.trim().is_empty() { "(empty)".into() } else { text }, pictures }
    }

    fn said(&self, record: &'a Record, reply: &'a Reply, model: &Model) -> Said<'a> {
        let is_own = reply.by == model.signature;
        let calls = reply.calls.iter().enumerate().map(|(position, call)| Call {
            // Nine letters and digits is the one form of id that every provider takes.
            id: if is_own { call.id.as_str().into() } else { format!("{:07x}{position:02x}", record.id.0).into() },
            name: if is_tool_name(&call.name) { &call.name } else { "unknown" },
            arguments: valid_arguments(&call.arguments),
        });
        Said {
            text: match reply.text.trim() {
                "" if reply.calls.is_empty() => "(empty)",
                "" => "",
                _ => self.cuts.shown(record, &model.settings),
            },
            calls: calls.collect(),
            verbatim: reply.verbatim.as_ref().filter(|_| is_own),
            stale: record.id <= self.cuts.reasoning,
        }
    }
}

fn is_tool_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Servers parse the arguments of earlier calls, so one broken call would fail every later request.
pub(crate) fn valid_arguments(text: &str) -> &str {
    let is_valid = serde_json::from_str(text).is_ok_and(|value: Value| value.is_object() && !is_too_deep(&value));
    if is_valid { text } else { "{}" }
}

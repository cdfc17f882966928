//! The Bot's only voice.

use async_trait::async_trait;
use nightjar_agent::{Bound, Call, Plan, Tool, ToolError, ToolOutput, ToolResult};
use nightjar_channels::{markdown::Document, speech::SpeechError};
use nightjar_model::ToolSpec;
use nightjar_outbox::{Channels, Format, MessageKind, NewMessage, messages};
use nightjar_store::{Attachment, Route, RunId, Tx};
use nightjar_workers::Workers;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::files::{self, Wanted};

pub(crate) const NAME: &str = "SendUser";

const MESSAGES_PER_RUN: usize = 20;
const MOST_ATTACHMENTS: usize = 10;
const LONGEST_TEXT: usize = 200_000;

pub(crate) struct SendUser {
    pub channels: Channels,
    pub workers: Workers,
    pub speech: nightjar_channels::speech::Speech,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Arguments {
    message_id: String,
    text: Option<String>,
    more: Option<Vec<String>>,
    attachments: Option<Vec<Wanted>>,
    voice: Option<bool>,
    to: Option<String>,
    done: bool,
}

#[async_trait]
impl Tool for SendUser {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: NAME.into(),
            description: "Message the owner.".into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "messageId": { "type": "string", "description": "Short, new for each message" },
                    "text": { "type": "string", "description": "Markdown. Omit to stay quiet" },
                    "more": { "type": "array", "items": { "type": "string" }, "description": "Further messages" },
                    "attachments": {
                        "type": "array",
                        "items": {
                            "type": "object",
                            "properties": {
                                "ref": { "type": "string", "description": "File path" },
                                "name": { "type": "string" },
                            },
                            "required": ["ref"],
                        },
                    },
                    "voice": { "type": "boolean", "description": "Also speak text" },
                    "to": { "type": "string", "description": "Another channel, only if asked" },
                    "done": { "type": "boolean", "description": "true ends your turn" },
                },
                "required": ["messageId", "done"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let Arguments { message_id, text, more, attachments, voice, to, done } = call.parse()?;
        let wanted = attachments.unwrap_or_default();
        let texts = text.into_iter().chain(more.into_iter().flatten());
        let texts: Vec<_> = texts.filter(|text| !text.trim().is_empty()).collect();
        if texts.is_empty() && wanted.is_empty() {
            return Ok(Plan::answer(ToolOutput::text("quiet").done(done)));
        }
        if texts.iter().any(|text| text.len() > LONGEST_TEXT) {
            return Err(ToolError::Failed(format!("a message may have at most {LONGEST_TEXT} bytes")));
        }
        if wanted.len() > MOST_ATTACHMENTS {
            return Err(ToolError::Failed(format!("a message may have at most {MOST_ATTACHMENTS} attachments")));
        }
        let route = destination(&self.channels, to.as_deref(), &call.run.route)?;
        let (mut files, largest) =
            (Vec::new(), self.channels.get(route.channel).map_or(u64::MAX, |it| it.largest_file()));
        for file in wanted {
            files.push(files::pin(&self.workers, file).await?);
        }
        let mut result = String::from("sent");
        for file in files.iter().filter(|file| file.size > largest) {
            result += &format!("\n{} is too large for {}. The owner was told so instead.", file.name, route.channel);
        }
        let recording = match texts.first().filter(|_| voice == Some(true)) {
            Some(text) => {
                Some(self.speech.speak(self.workers.db.blobs(), Document::new(text, Format::Markdown).text()).await)
            }
            None => None,
        };
        let speech = Speech { run: call.run.id, message_id, route, texts, files, recording, result };
        Ok(Plan::write(move |tx| Box::pin(async move { Ok(speech.queue(tx).await?.done(done)) })))
    }
}

/// Where a tool's `to` argument leads. Without one, or naming the Run's own channel, that is the Run's route.
pub(crate) fn destination(channels: &Channels, to: Option<&str>, own: &Route) -> Result<Route, ToolError> {
    let names = |route: &Route, to: &str| route.channel.to_string().eq_ignore_ascii_case(to);
    let Some(to) = to.map(str::trim).filter(|to| !to.is_empty() && !names(own, to)) else { return Ok(own.clone()) };
    let routes: Vec<_> = channels.all().values().filter_map(|channel| channel.owner_route()).collect();
    routes.iter().find(|route| names(route, to)).cloned().ok_or_else(|| {
        let names: Vec<_> = routes.iter().map(|route| route.channel.to_string()).collect();
        ToolError::Failed(format!("`to` must be left out, or be one of: {}", names.join(", ")))
    })
}

struct Speech {
    run: RunId,
    message_id: String,
    route: Route,
    texts: Vec<String>,
    /// They follow the first text, and so does the recording of it.
    files: Vec<Attachment>,
    recording: Option<Result<Attachment, SpeechError>>,
    /// For the model, once it is queued.
    result: String,
}

impl Speech {
    async fn queue(mut self, tx: &mut Tx) -> ToolResult {
        let key = format!("speech:{}:{}", self.run, self.message_id);
        // Not the recording's bytes, which differ each time.
        let content = json!([self.route, self.texts, self.files, self.recording.is_some()]);
        let fingerprint = hex::encode(Sha256::digest(content.to_string()));
        match messages::fingerprint(tx, &key).await? {
            Some(earlier) if earlier == fingerprint => return Ok(ToolOutput::text("already sent")),
            Some(_) => return Err(ToolError::failed("that messageId was used for other content. Use a new one")),
            None => {}
        }
        if self.texts.is_empty() {
            self.texts.push(String::new());
        }
        reserve_messages(tx, self.run, self.texts.len()).await?;
        let unspoken = self.recording.and_then(|recording| recording.map(|file| self.files.insert(0, file)).err());
        // The first message stands for them all: they commit together.
        let (mut key, mut fingerprint) = (Some(key), Some(fingerprint));
        for text in self.texts {
            let message = NewMessage::new(MessageKind::Speech, self.route.clone(), text).of_run(self.run);
            let (key, fingerprint, attachments) = (key.take(), fingerprint.take(), std::mem::take(&mut self.files));
            messages::queue(tx, NewMessage { key, fingerprint, attachments, ..message }).await?;
        }
        if let Some(why) = unspoken {
            let notice = format!("I could not say that aloud: {why}.");
            self.result += &format!("\nOnly as text. The owner was told: {notice}");
            messages::queue(tx, NewMessage::notice(self.route, notice).of_run(self.run)).await?;
        }
        Ok(ToolOutput::text(self.result))
    }
}

/// Ends a Run that would flood the owner.
pub(crate) async fn reserve_messages(tx: &mut Tx, run: RunId, count: usize) -> Result<(), ToolError> {
    let within_bound = messages::count_in(tx, run).await? as usize + count <= MESSAGES_PER_RUN;
    within_bound.then_some(()).ok_or(ToolError::Bound(Bound::Messages))
}

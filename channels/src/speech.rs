//! Speech to text and back, through an OpenAI-compatible endpoint.

use std::{io::Cursor, time::Duration};

use nightjar_store::{Attachment, Blobs, Live, Secret, secret::redact, text::shorten};
use reqwest::{RequestBuilder, multipart::Form};
use serde::Deserialize;
use serde_json::json;

use crate::{
    Trouble,
    http::{self, Answer, ApiUrl},
};

/// OpenAI's limit.
const LONGEST_SPOKEN: usize = 4096;
const TRANSCRIBE_LIMIT: Duration = Duration::from_secs(120);

/// `[speech]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    base_url: Option<ApiUrl>,
    api_key: Option<Secret>,
    /// Transcribes.
    model: String,
    language: Option<String>,
    /// Speaks.
    voice_model: String,
    voice: String,
}

impl Default for Settings {
    fn default() -> Self {
        let [model, voice_model, voice] = ["whisper-1", "tts-1", "alloy"].map(Into::into);
        Self { base_url: None, api_key: None, model, language: None, voice_model, voice }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SpeechError {
    #[error(
        "speech is not set up. To turn it on, add [speech] to config.toml, with an OpenAI api_key or the base_url of \
         a compatible server"
    )]
    NotConfigured,
    #[error("at most {LONGEST_SPOKEN} characters can be spoken")]
    TooLong,
    #[error("the speech service failed ({0})")]
    Service(#[from] Trouble),
}

#[derive(Clone, Default)]
pub struct Speech(Live<Option<Settings>>);

impl Speech {
    pub fn configure(&self, settings: Option<Settings>) {
        self.0.set(settings);
    }

    pub async fn transcribe(&self, blobs: &Blobs, audio: &Attachment) -> Result<String, SpeechError> {
        let settings = self.settings()?;
        let form = Form::new().text("model", settings.model.clone());
        let form = settings.language.iter().fold(form, |form, language| form.text("language", language.clone()));
        let form = form.part("file", http::form_part(blobs, audio).await?);
        let answer = call(settings.post("transcriptions")?.multipart(form).timeout(TRANSCRIBE_LIMIT)).await?.json();
        let text = answer["text"].as_str().ok_or_else(|| Trouble::Refused("its answer held no transcript".into()))?;
        Ok(text.trim().into())
    }

    /// As Opus in Ogg, which is what a voice note is.
    pub async fn speak(&self, blobs: &Blobs, text: &str) -> Result<Attachment, SpeechError> {
        let settings = self.settings()?;
        if text.chars().count() > LONGEST_SPOKEN {
            return Err(SpeechError::TooLong);
        }
        let (model, voice) = (&settings.voice_model, &settings.voice);
        let request = json!({ "model": model, "voice": voice, "input": redact(text), "response_format": "opus" });
        let audio = call(settings.post("speech")?.json(&request).timeout(http::CALL_LIMIT)).await?.body;
        let Some(kind) = infer::get(&audio).filter(|kind| kind.matcher_type() == infer::MatcherType::Audio) else {
            return Err(Trouble::Refused("its answer held no audio".into()).into());
        };
        // Some servers answer in another format than the one asked for.
        let name = format!("voice.{}", kind.extension().replace("opus", "ogg"));
        Ok(blobs.put(&name, Cursor::new(audio)).await.map_err(Trouble::from)?)
    }

    fn settings(&self) -> Result<Settings, SpeechError> {
        let settings = Option::clone(&self.0.get());
        // An empty section must not send the owner's voice anywhere.
        settings.filter(|it| it.base_url.is_some() || it.api_key.is_some()).ok_or(SpeechError::NotConfigured)
    }
}

impl Settings {
    fn post(&self, path: &str) -> Result<RequestBuilder, Trouble> {
        let base = self.base_url.as_ref().map_or("https://api.openai.com/v1", ApiUrl::base);
        let request = http::client()?.post(format!("{base}/audio/{path}"));
        Ok(self.api_key.iter().fold(request, |request, key| request.bearer_auth(key.expose())))
    }
}

async fn call(request: RequestBuilder) -> Result<Answer, Trouble> {
    let answer = Answer::to(request).await?;
    if answer.status.is_success() {
        return Ok(answer);
    }
    let why = shorten(&redact(answer.json()["error"]["message"].as_str().unwrap_or_default()), 200);
    Err(Trouble::Refused(format!("{} {why}", answer.status).trim_end().into()))
}

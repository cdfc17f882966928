use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    /// OpenAI's chat completions, which nearly every server speaks.
    Chat,
    /// Anthropic's.
    Messages,
    /// OpenAI's.
    Responses,
}

/// What a provider of chat completions asks for beyond the common form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quirk {
    /// `reasoning_content`, even on a turn that had none.
    ReasoningOnEveryTurn,
    /// A signature on the first call of each turn.
    SignedCalls,
    /// Anthropic's models are cached only on request.
    CacheOnRequest,
}

/// What Nightjar knows about a provider, so that the owner need not.
#[derive(Debug, PartialEq)]
pub struct Preset {
    pub name: &'static str,
    pub api: Api,
    pub base_url: &'static str,
    /// The variable that usually holds this provider's key. Empty for a local server, which needs none.
    pub key_variable: &'static str,
    /// Empty where the owner must name one.
    pub default_model: &'static str,
    /// Where a larger window costs more for each token, this stays below it.
    pub context_window: u32,
    pub(crate) quirk: Option<Quirk>,
}

impl Preset {
    pub fn is_local(&self) -> bool {
        self.key_variable.is_empty()
    }
}

/// In the order in which their key variables are tried when there is no configuration.
pub const PRESETS: &[Preset] = &[
    Preset {
        name: "anthropic",
        api: Api::Messages,
        base_url: "https://api.anthropic.com/v1",
        key_variable: "ANTHROPIC_API_KEY",
        default_model: "claude-sonnet-5-5",
        context_window: 200_000,
        quirk: None,
    },
    Preset {
        name: "openai",
        api: Api::Responses,
        base_url: "https://api.openai.com/v1",
        key_variable: "OPENAI_API_KEY",
        default_model: "gpt-6.1-sol",
        context_window: 200_000,
        quirk: None,
    },
    Preset {
        name: "openrouter",
        api: Api::Chat,
        base_url: "https://openrouter.ai/api/v1",
        key_variable: "OPENROUTER_API_KEY",
        default_model: "openrouter/auto",
        context_window: 128_000,
        quirk: Some(Quirk::CacheOnRequest),
    },
    Preset {
        name: "gemini",
        api: Api::Chat,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable: "GEMINI_API_KEY",
        default_model: "gemini-3.8-flash",
        context_window: 200_000,
        quirk: Some(Quirk::SignedCalls),
    },
    Preset {
        name: "deepseek",
        api: Api::Chat,
        base_url: "https://api.deepseek.com",
        key_variable: "DEEPSEEK_API_KEY",
        default_model: "deepseek-flash",
        context_window: 200_000,
        quirk: Some(Quirk::ReasoningOnEveryTurn),
    },
    Preset {
        name: "ollama",
        api: Api::Chat,
        base_url: "http://127.0.0.1:11434/v1",
        key_variable: "",
        default_model: "",
        context_window: 16_384,
        quirk: None,
    },
    Preset {
        name: "llama.cpp",
        api: Api::Chat,
        base_url: "http://127.0.0.1:8080/v1",
        key_variable: "",
        // It serves the model that it was started with, whatever the name.
        default_model: "default",
        context_window: 16_384,
        quirk: None,
    },
];

/// What Nightjar knows about a provider, so that the owner need not.
#[derive(Debug, PartialEq)]
pub struct Preset {
    pub name: &'static str,
    pub base_url: &'static str,
    /// The variable that usually holds this provider's key.
    pub key_variable: &'static str,
    pub default_model: &'static str,
}

/// In the order in which their key variables are tried when there is no configuration.
pub const PRESETS: &[Preset] = &[
    Preset {
        name: "openai",
        base_url: "https://api.openai.com/v1",
        key_variable: "OPENAI_API_KEY",
        default_model: "gpt-5.6",
    },
    Preset {
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        key_variable: "OPENROUTER_API_KEY",
        default_model: "openrouter/auto",
    },
];

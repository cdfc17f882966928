//! Asks for a model when there is neither a configuration nor a key in the environment.

use std::{fs::OpenOptions, io::Write, os::unix::fs::OpenOptionsExt};

use anyhow::Result;
use dialoguer::{Input, Password, Select};
use nightjar_model::PRESETS;
use nightjar_store::Home;

use crate::config::Config;

pub(super) fn ask_for_model(home: &Home) -> Result<()> {
    let _lock = home.lock()?;
    let choices: Vec<_> =
        PRESETS.iter().map(|preset| preset.name).chain(["another OpenAI-compatible server"]).collect();
    let choice = Select::new().with_prompt("Which model provider?").items(&choices).default(0).interact()?;
    let preset = PRESETS.get(choice);
    let mut model = toml::Table::new();
    let mut set = |key: &str, value: String| model.insert(key.into(), value.trim().into());
    let mut name = Input::<String>::new().with_prompt("Model");
    match preset {
        Some(preset) => {
            name = name.default(preset.default_model.into());
            set("provider", preset.name.into())
        }
        None => set(
            "base_url",
            Input::new().with_prompt("Base URL").default("http://127.0.0.1:8080/v1".into()).interact_text()?,
        ),
    };
    set("name", name.interact_text()?);
    set("api_key", Password::new().with_prompt("API key").allow_empty_password(preset.is_none()).interact()?);

    let source = format!("[model]\n{model}");
    Config::parse(&source)?;
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(home.config())?;
    file.write_all(source.as_bytes())?;
    Ok(file.sync_all()?)
}

//! `nightjar init`: the steps of [`crate::setup`], from options or from questions.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use dialoguer::{Confirm, Input, Password, Select};
use nightjar_model::PRESETS;
use nightjar_store::{ChannelName, Home, Secret, secret::redact};
use nightjar_web::Word;

use super::terminal::say;
use crate::{
    config::Config,
    setup::{CodingAgent, Step},
};

const SEARCHES: [&str; 3] = ["brave", "tavily", "searxng"];

/// Without options it asks. Give secrets through their variables, which other users cannot see.
#[derive(clap::Args)]
pub(super) struct Init {
    /// anthropic, openai, openrouter, gemini, deepseek, ollama, llama.cpp or openai-compatible
    #[arg(long)]
    provider: Option<String>,
    /// The model server's address, if it is not the provider's usual one
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The model's name
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    #[arg(long, env = "NIGHTJAR_API_KEY", hide_env_values = true, value_name = "KEY")]
    api_key: Option<String>,
    #[arg(long, env = "NIGHTJAR_TELEGRAM_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    telegram_token: Option<String>,
    /// Your user id there. Without it, you pair with a code
    #[arg(long, requires = "telegram_token", value_name = "ID")]
    telegram_owner: Option<String>,
    #[arg(long, env = "NIGHTJAR_SLACK_BOT_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    slack_bot_token: Option<String>,
    #[arg(long, env = "NIGHTJAR_SLACK_APP_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    #[arg(requires = "slack_bot_token")]
    slack_app_token: Option<String>,
    #[arg(long, requires = "slack_bot_token", value_name = "ID")]
    slack_owner: Option<String>,
    #[arg(long, env = "NIGHTJAR_DISCORD_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    discord_token: Option<String>,
    #[arg(long, requires = "discord_token", value_name = "ID")]
    discord_owner: Option<String>,
    /// The provider of web search
    #[arg(long, value_parser = SEARCHES, ignore_case = true)]
    search: Option<String>,
    #[arg(long, env = "NIGHTJAR_SEARCH_KEY", hide_env_values = true, requires = "search", value_name = "KEY")]
    search_key: Option<String>,
    #[arg(long, requires = "search", value_name = "URL")]
    search_url: Option<String>,
    /// Add a worker profile for a coding agent that is installed here
    #[arg(long, ignore_case = true)]
    worker: Vec<CodingAgent>,
    /// An IANA name, such as Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Save keys and tokens without trying them
    #[arg(long)]
    no_test: bool,
}

impl Init {
    pub async fn run(self, home: &Home) -> Result<()> {
        let (tests, steps) = (!self.no_test, self.steps());
        if steps.is_empty() {
            let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
            ensure!(can_ask, "there is no terminal to ask in. `nightjar init --help` lists the options for a script");
            converse(home, tests).await?;
        }
        for step in steps {
            take(home, &step, tests).await.context("this step, and any after it, were not saved")?;
        }
        let config = Config::load(home)?;
        say(&format!("The settings are in {}.", home.config().display()))?;
        say(&format!(
            "Work that the Bot does without you, such as schedules, is capped each day at {}.",
            config.limits.unattended
        ))?;
        say("A running Host takes them up by itself. To start one: `nightjar`, or `nightjar service install`.")?;
        if !config.channels.accounts().is_empty() {
            say("`nightjar status` then shows the pairing code of a channel that has no owner yet.")?;
        }
        Ok(())
    }

    fn steps(self) -> Vec<Step> {
        let secret = |value: Option<String>| value.as_deref().map(Secret::new);
        let mut steps = Vec::from_iter(self.timezone.map(Step::Zone));
        if [&self.provider, &self.base_url, &self.model, &self.api_key].iter().any(|given| given.is_some()) {
            let (provider, api_key) = (self.provider.map(|name| name.to_lowercase()), secret(self.api_key));
            steps.push(Step::Model { provider, base_url: self.base_url, name: self.model, api_key });
        }
        for (name, token, app_token, owner) in [
            (ChannelName::Telegram, self.telegram_token, None, self.telegram_owner),
            (ChannelName::Slack, self.slack_bot_token, secret(self.slack_app_token), self.slack_owner),
            (ChannelName::Discord, self.discord_token, None, self.discord_owner),
        ] {
            steps.extend(secret(token).map(|token| Step::Channel { name, token, app_token, owner }));
        }
        let (api_key, url) = (secret(self.search_key), self.search_url);
        steps.extend(self.search.map(|provider| Step::Search { provider: provider.to_lowercase(), api_key, url }));
        steps.extend(self.worker.into_iter().map(Step::Worker));
        steps
    }
}

async fn take(home: &Home, step: &Step, tests: bool) -> Result<()> {
    if tests { Ok(say(&step.apply(home).await?)?) } else { Ok(step.save(home).map(drop)?) }
}

#[derive(Clone, Copy)]
enum Topic {
    Model,
    Channel(ChannelName),
    Search,
    Worker(CodingAgent),
    Zone,
}

async fn converse(home: &Home, tests: bool) -> Result<()> {
    let mut first = Config::load(home)?.model.is_none().then_some(Topic::Model);
    while let Some(topic) = first.take().map_or_else(|| choose(&Config::load(home)?), |topic| Ok(Some(topic)))? {
        let step = ask(topic)?;
        if let Err(error) = take(home, &step, tests).await {
            say(&format!("That did not work: {}", redact(&format!("{error:#}"))))?;
            if step.preview(home).is_ok()
                && Confirm::new().with_prompt("Save it anyway?").default(false).interact()?
                && let Err(error) = step.save(home)
            {
                say(&error.to_string())?;
            }
        }
    }
    Ok(())
}

/// `None` when the owner has finished.
fn choose(config: &Config) -> Result<Option<Topic>> {
    let model = config.model.as_ref().map_or("none yet", |model| &model.name);
    let mut menu = vec![("Finish".to_owned(), None), (format!("Model ({model})"), Some(Topic::Model))];
    for name in [ChannelName::Telegram, ChannelName::Slack, ChannelName::Discord] {
        let is_set = config.channels.accounts().iter().any(|account| account.channel() == name);
        menu.push((
            format!("Chat on {}{}", name.title(), if is_set { " (set up)" } else { "" }),
            Some(Topic::Channel(name)),
        ));
    }
    menu.push(("Web search".into(), Some(Topic::Search)));
    for agent in [CodingAgent::Claude, CodingAgent::Codex].into_iter().filter(|agent| agent.is_installed()) {
        menu.push((format!("Let workers use {}, on its subscription", agent.title()), Some(Topic::Worker(agent))));
    }
    menu.push((format!("Time zone ({})", config.zone()), Some(Topic::Zone)));
    let chosen =
        Select::new().with_prompt("Set up").items(menu.iter().map(|(label, _)| label)).default(0).interact()?;
    Ok(menu[chosen].1)
}

fn ask(topic: Topic) -> Result<Step> {
    let line = |prompt: &str, usual: &str| {
        let input = Input::<String>::new().with_prompt(prompt);
        if usual.is_empty() { input } else { input.default(usual.into()) }.interact_text()
    };
    let hidden = |prompt: &str| Password::new().with_prompt(prompt).interact().map(|value| Secret::new(&value));
    Ok(match topic {
        Topic::Model => {
            say("The Bot needs an API key or a local model. A chat subscription can pay only for its workers.")?;
            let names: Vec<_> = PRESETS.iter().map(|preset| preset.name).chain(["openai-compatible"]).collect();
            let chosen = Select::new().with_prompt("Provider").items(&names).default(0).interact()?;
            let preset = PRESETS.get(chosen);
            let is_own = preset.is_none_or(|preset| preset.is_local());
            let base_url = is_own.then(|| line("Address", preset.map_or("", |preset| preset.base_url))).transpose()?;
            let name = Some(line("Model", preset.map_or("", |preset| preset.default_model))?);
            let key = Password::new().with_prompt("API key (empty for none, or to keep it)").allow_empty_password(true);
            Step::Model {
                provider: Some(names[chosen].into()),
                base_url,
                name,
                api_key: Some(Secret::new(&key.interact()?)),
            }
        }
        Topic::Channel(name) => {
            let token = hidden(match name {
                ChannelName::Telegram => "Send /newbot to @BotFather, and paste the token",
                ChannelName::Slack => "Make an app at api.slack.com/apps, and paste its bot token (xoxb-…)",
                _ => "Make a bot at discord.com/developers/applications, and paste its token",
            })?;
            let app_token = (name == ChannelName::Slack).then(|| hidden("Its app-level token (xapp-…)")).transpose()?;
            Step::Channel { name, token, app_token, owner: None }
        }
        Topic::Search => match SEARCHES[Select::new().with_prompt("Provider").items(SEARCHES).default(0).interact()?] {
            own @ "searxng" => Step::Search { provider: own.into(), api_key: None, url: Some(line("Address", "")?) },
            other => Step::Search { provider: other.into(), api_key: Some(hidden("API key")?), url: None },
        },
        Topic::Worker(agent) => Step::Worker(agent),
        Topic::Zone => Step::Zone(line("Time zone, such as Europe/Berlin", "")?),
    })
}

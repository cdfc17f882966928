//! What the configuration names: models, channels, MCP servers, skills and workers.

use std::time::Duration;

use futures_util::future::join_all;
use nightjar_channels::Account;
use nightjar_model::ProbeError;
use nightjar_outbox::HealthState;
use nightjar_store::{Clock, Home};
use nightjar_tools::{
    mcp,
    sandbox::{Isolation, Policy},
    skills::Skills,
};
use nightjar_web::status::Status;

use super::{Check, Finding};
use crate::config::Config;

pub(super) async fn examine(home: &Home, config: &Config, status: Option<&Status>) -> Vec<Finding> {
    let named = config.models.iter().map(|(name, settings)| (format!("models.{name}"), settings));
    let models = config.model.iter().map(|settings| ("model".into(), settings)).chain(named);
    let (models, channels, servers, sandbox) = tokio::join!(
        join_all(models.map(|(section, settings)| model(section, settings))),
        join_all(config.channels.accounts().into_iter().map(|account| channel(account, status))),
        join_all(config.mcp.iter().map(|(name, settings)| server(home, name, settings))),
        sandbox(home),
    );
    let missing = config.model.is_none().then(|| Check("model").problem("none is configured", "Run `nightjar init`."));
    let gone = config.projects.iter().filter(|(_, project)| !project.path.is_dir()).map(|(name, project)| {
        let detail = format!("{} is not a folder", project.path.display());
        Check(format!("projects.{name}")).problem(detail, "Correct its `path`, or remove the section.")
    });
    let broken = Skills::new(home)
        .broken()
        .into_iter()
        .map(|why| Check("skills").warning(why, "Mend it, or remove its folder."));
    missing
        .into_iter()
        .chain(models)
        .chain(channels)
        .chain(servers)
        .chain(broken)
        .chain(gone)
        .chain([sandbox])
        .collect()
}

async fn server(home: &Home, name: &mcp::Name, settings: &mcp::Settings) -> Finding {
    let check = Check(format!("mcp.{name}"));
    match mcp::check(home, name, settings).await {
        Ok(count) => check.ok(format!("it has {count} tools")),
        Err(mcp::Trouble::SignIn(_)) => check.ok("it answers, and uses OAuth. The Host's sign-in is not checked here"),
        Err(trouble) => check.problem(trouble, format!("Check its settings under [mcp.{name}].")),
    }
}

async fn model(section: String, settings: &nightjar_model::Settings) -> Finding {
    let (check, name, configured) = (Check(&section), &settings.name, settings.context_window);
    match nightjar_model::probe(settings).await.map(|probe| probe.context_window) {
        Ok(Some(stated)) if stated < configured => check.problem(
            format!("{name} has a window of {stated} tokens, but {configured} are configured"),
            format!("Set context_window = {stated} under [{section}], or give the server a larger window."),
        ),
        Ok(Some(stated)) => check.ok(format!("{name} calls tools, and has {stated} tokens for the {configured} set")),
        Ok(None) => check.ok(format!("{name} calls tools. Its server states no window, so {configured} is unchecked")),
        Err(error @ ProbeError::NoToolCall) => check.problem(error, "Choose another model with `nightjar init`."),
        Err(error) => check.problem(error, format!("Check base_url, name and api_key under [{section}].")),
    }
}

async fn channel(account: Account, status: Option<&Status>) -> Finding {
    let check = Check(format!("channels.{}", account.channel()));
    let health = status.and_then(|status| status.channels.get(&account.channel()));
    match (account.check().await, health) {
        (Err(trouble), _) => check.problem(trouble, "Check the network, or enter a new token with `nightjar init`."),
        (_, Some(health)) if matches!(health.state, HealthState::Degraded | HealthState::NeedsLogin) => check.problem(
            format!("the token works, but the Host says: {}", health.detail.as_deref().unwrap_or_default()),
            "Stop any other program that uses this token. The Host then reconnects by itself.",
        ),
        (_, Some(health)) if health.pairing_code.is_some() => {
            check.warning("it has no owner yet", "Send the bot the code that `nightjar status` shows.")
        }
        (Ok(identity), _) => check.ok(format!("the token is that of {}", identity.name)),
    }
}

/// Runs a command that must be able to write where it works, and unable to read a file beside that.
async fn sandbox(home: &Home) -> Finding {
    let (check, isolation) = (Check("sandbox"), Isolation::of_this_machine());
    let gaps = isolation.gaps().join("; ");
    if !isolation.is_available() {
        return check.warning(gaps, "Use a kernel with Landlock, and a container profile that allows it.");
    }
    let trial = async {
        let scratch = tempfile::tempdir_in(home.path()).or_else(|_| tempfile::tempdir())?;
        let (home, working) = (Home::at(scratch.path())?, scratch.path().join("workspace"));
        std::fs::create_dir(&working)?;
        std::fs::write(home.config(), "closed")?;
        let command =
            Policy::new(&home, "doctor", working).shell("echo open > file; cat file ../config.toml 2>/dev/null");
        anyhow::Ok(command.run(&Clock::System, "doctor", Duration::from_secs(30)).await?.stdout.text())
    };
    let fix =
        "Do not start workers until this is mended. If the Host runs under a unit or container of your own, loosen it.";
    match trial.await.as_deref().map(str::trim) {
        Ok("open") if gaps.is_empty() => check.ok("a command ran in it, and could not read outside"),
        Ok("open") => check.ok(format!("a command ran in it, and could not read outside. But {gaps}")),
        Ok("") => check.problem("a command could not write in its own folder", fix),
        Ok(_) => check.problem("a command could read a file that is closed to it", fix),
        Err(error) => check.problem(error, fix),
    }
}

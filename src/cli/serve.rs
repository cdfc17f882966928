use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::Result;
use nightjar_outbox::Channels;
use nightjar_store::Home;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use super::{status, terminal::say};
use crate::{Host, Surroundings, config::Config, log, watchdog};

pub(super) async fn run(home: Home) -> Result<()> {
    log::init()?;
    let config = Config::load(&home)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // In a terminal, SIGHUP means that it has been closed.
    let hangups = (!io::stderr().is_terminal()).then(|| signal(SignalKind::hangup())).transpose()?;
    let model = config.model.as_ref().map(|model| model.name.clone());
    let host = Host::start(home, config, Surroundings::default()).await?;

    watchdog::tell(NotifyState::Ready);
    tokio::spawn(watchdog::feed(host.db.clone()));
    if let Some(mut hangups) = hangups {
        let reloader = host.reloader.clone();
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                reloader.nudge();
            }
        });
    }
    // Nobody may be reading, and the Host runs on regardless.
    let _ = say(&greeting(model));
    let _ = offer_sign_in(&host).await;
    tokio::spawn(offer_pairing(host.channels.clone()));
    tokio::spawn(crate::start_up_code::release_soon());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    watchdog::tell(NotifyState::Stopping);
    host.stop().await;
    Ok(())
}

fn greeting(model: Option<String>) -> String {
    let model = match model {
        Some(name) => format!("The model is {name}."),
        None => "It has no model yet: choose one in the browser, or with `nightjar init`.".into(),
    };
    format!("Nightjar is running. {model}")
}

/// A link makes whoever holds it the owner, so it stays out of logs.
async fn offer_sign_in(host: &Host) -> Result<()> {
    let program = std::env::args().next().unwrap_or_else(|| "nightjar".into());
    let how = if io::stdout().is_terminal() && (host.web.setup.model().is_none() || !host.web.has_devices().await?) {
        let link = host.web.new_link(None).await?.url;
        format!("Open this link within ten minutes to sign in:\n\n  {link}\n\nFor a new one, run: {program} link")
    } else {
        format!("It is at {}. To sign a browser in, run: {program} link", host.web.door.url())
    };
    Ok(say(&format!("{how}\nTo chat in another terminal, run: {program} chat"))?)
}

async fn offer_pairing(channels: Channels) {
    for (name, channel) in channels.all() {
        if channel.health().pairing_code.is_none() {
            continue;
        }
        if !io::stdout().is_terminal() {
            // The code makes whoever holds it the owner, so it stays out of logs.
            tracing::info!("{name} has no owner yet: `nightjar status` shows the pairing code");
            continue;
        }
        // The link needs the bot's name, which is on its way.
        for _ in 0..30 {
            if channel.health().identity.is_none() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        let _ = say(&status::pairing(name, &channel.health()));
    }
}

use std::io::{self, IsTerminal};

use anyhow::Result;
use nightjar_outbox::Health;
use nightjar_store::ChannelName;
use nightjar_web::{Word, status::Status};

use super::{
    client::Client,
    terminal::{Output, qr_code, say, say_json},
};

pub(super) async fn show(client: Client, output: Output) -> Result<()> {
    let status: Status = client.get("status").await?;
    if output.json {
        return say_json(&status);
    }
    let activity = if status.working { "working" } else { "idle" };
    say(&format!("Nightjar {} is {activity}.", status.version))?;
    if status.waiting_inputs > 0 {
        say(&format!("waiting for the Bot: {}", status.waiting_inputs))?;
    }
    for (state, count) in &status.undelivered {
        say(&format!("deliveries {}: {count}", state.word()))?;
    }
    for (name, health) in status.channels.iter().filter(|(name, _)| **name != ChannelName::App) {
        let identity = health.identity.as_ref().map(|name| format!(" as {name}")).unwrap_or_default();
        let detail = health.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
        say(&format!("{name}: {}{identity}{detail}", health.state.word()))?;
        if health.pairing_code.is_some() {
            say(&pairing(*name, health))?;
        }
    }
    Ok(())
}

pub(super) fn pairing(channel: ChannelName, health: &Health) -> String {
    let code = health.pairing_code.as_deref().unwrap_or_default();
    let mut text = format!("To become the owner on {}, send the bot this code: {code}", channel.title());
    if let Some(link) = &health.invite_link {
        text += &format!("\nIf you share no server with the bot yet, first add it to one of yours: {link}");
    }
    if let Some(link) = &health.pairing_link {
        text += &format!("\nOr open {link}");
        if io::stdout().is_terminal() {
            text += &format!("\n{}", qr_code(link));
        }
    }
    text
}

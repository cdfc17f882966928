use std::io::{self, IsTerminal};

use anyhow::Result;
use nightjar_outbox::Health;
use nightjar_store::ChannelName;
use nightjar_web::status::Status;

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
    say(&format!("Nightjar {}: {activity}, {} inputs waiting", status.version, status.waiting_inputs))?;
    for (state, count) in &status.undelivered {
        say(&format!("deliveries {}: {count}", word(state)?))?;
    }
    for (name, health) in status.channels.iter().filter(|(name, _)| **name != ChannelName::App) {
        let identity = health.identity.as_ref().map(|name| format!(" as {name}")).unwrap_or_default();
        let detail = health.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
        say(&format!("{name}: {}{identity}{detail}", word(&health.state)?))?;
        if health.pairing_code.is_some() {
            say(&pairing(*name, health))?;
        }
    }
    Ok(())
}

/// A state as the API spells it.
fn word(state: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_value(state)?.as_str().unwrap_or_default().replace('_', " "))
}

pub(super) fn pairing(channel: ChannelName, health: &Health) -> String {
    let code = health.pairing_code.as_deref().unwrap_or_default();
    let mut text = format!("To become the owner on {channel}, send the bot this code: {code}");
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

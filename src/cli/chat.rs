//! `send` and `chat`.

use std::{process::ExitCode, sync::Arc};

use anyhow::{Result, anyhow};
use nightjar_outbox::{MessageId, cards::Answered};
use nightjar_store::ChannelName;
use nightjar_web::{
    conversation::{NewLine, Sent},
    events::Event,
    lines::{Line, Position, Speaker},
    status::Status,
};
use rustyline::{DefaultEditor, ExternalPrinter, error::ReadlineError};
use tokio::{sync::watch, task::block_in_place};

use super::{
    client::Client,
    terminal::{given, inert, piped_line, say},
};

/// Prints the Bot's answer, and the Host's notices on standard error. Fails if the Run did.
pub(super) async fn send(client: Client, text: String) -> Result<ExitCode> {
    let after = post(&client, given(text)?).await?;
    answer(&client, after).await
}

async fn answer(client: &Client, after: Position) -> Result<ExitCode> {
    let print = |event| {
        match event {
            Event::Idle { failed } => return Ok(Some(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })),
            Event::Message(line) if line.channel == ChannelName::App => match line.speaker {
                Speaker::Owner => {}
                Speaker::Bot => say(&content(&line))?,
                Speaker::Host if line.buttons.is_empty() => eprintln!("{}", inert(&content(&line))),
                Speaker::Host => {
                    eprintln!("{}\nIn `nightjar chat`: {}", inert(&content(&line)), inert(&line.buttons.join(", ")));
                }
            },
            Event::Message(_) | Event::Changed => {}
        }
        Ok(None)
    };
    client.follow(Some(after), print).await
}

async fn post(client: &Client, text: String) -> Result<Position> {
    let key = format!("{}{:032x}", own_keys(), rand::random::<u128>());
    Ok(client.post_surely::<Sent>("messages", &NewLine { key, text, attachments: Vec::new() }).await?.after)
}

/// How this process's keys begin, so that it does not print what was typed into it.
fn own_keys() -> String {
    format!("terminal-{}-", std::process::id())
}

pub(super) async fn interactive(client: Client) -> Result<()> {
    client.get::<Status>("status").await?;
    let mut editor = DefaultEditor::new()?;
    let Ok(mut printer) = editor.create_external_printer() else { return piped(&client).await };
    say("Ctrl-D leaves. /1, /2 and so on press the buttons of the latest message that has some.")?;

    let with_buttons = Arc::new(watch::Sender::new(None));
    let (follower, latest) = (client.clone(), with_buttons.clone());
    let show = move |event| {
        if let Event::Message(line) = event
            && !line.key.as_ref().is_some_and(|key| key.starts_with(&own_keys()))
        {
            printer.print(inert(&with_speaker(&line)))?;
            if !line.buttons.is_empty() {
                latest.send_replace(line.message);
            }
        }
        Ok(None::<()>)
    };
    tokio::spawn(async move { follower.follow(None, show).await.inspect_err(|error| eprintln!("{error:#}")) });

    loop {
        let text = match block_in_place(|| editor.readline("> ")) {
            Ok(text) if text.trim().is_empty() => continue,
            Ok(text) => text,
            Err(ReadlineError::Eof | ReadlineError::Interrupted) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        editor.add_history_entry(&text)?;
        let button = text.trim().strip_prefix('/').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
        let message = *with_buttons.borrow();
        let outcome = match (button, message) {
            (Some(button), Some(message)) => press(&client, message, button).await,
            (Some(_), None) => Err(anyhow!("no message here has buttons")),
            (None, _) => post(&client, text).await.map(drop),
        };
        if let Err(error) = outcome {
            say(&format!("Not sent: {error:#}"))?;
        }
    }
}

/// Without a terminal, each line is a message, and is answered before the next.
async fn piped(client: &Client) -> Result<()> {
    while let Some(text) = block_in_place(piped_line)? {
        if !text.is_empty() {
            answer(client, post(client, text).await?).await?;
        }
    }
    Ok(())
}

async fn press(client: &Client, message: MessageId, button: usize) -> Result<()> {
    let pressed: Answered = client.post(&format!("messages/{message}/buttons/{button}"), &()).await?;
    Ok(say(&pressed.to_string())?)
}

fn content(line: &Line) -> String {
    let files = line.attachments.iter().map(|file| format!("[file: {}]", file.name));
    [line.text.clone()].into_iter().filter(|text| !text.is_empty()).chain(files).collect::<Vec<_>>().join("\n")
}

fn with_speaker(line: &Line) -> String {
    let speaker = match line.speaker {
        Speaker::Owner => "you",
        Speaker::Bot => "bot",
        Speaker::Host => "host",
    };
    let place = if line.channel == ChannelName::App { String::new() } else { format!(" on {}", line.channel) };
    let buttons: String = (1..).zip(&line.buttons).map(|(number, label)| format!("  /{number} {label}\n")).collect();
    format!("{speaker}{place}: {}\n{buttons}", content(line))
}

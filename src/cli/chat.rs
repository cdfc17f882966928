//! `send` and `chat`.

use std::{
    io::{self, Read},
    process::ExitCode,
    sync::Arc,
};

use anyhow::Result;
use nightjar_outbox::{MessageId, MessageKind, cards::Answered};
use nightjar_store::ChannelName;
use nightjar_web::{
    conversation::{Event, Send, Sent, Shown},
    status::Status,
};
use rustyline::{DefaultEditor, ExternalPrinter, error::ReadlineError};
use tokio::{sync::watch, task::block_in_place};

use super::{
    client::Client,
    terminal::{inert, say},
};

/// Prints the Bot's answer, and the Host's notices on standard error. Fails if the Run did.
pub(super) async fn send(client: Client, mut text: String) -> Result<ExitCode> {
    if text == "-" {
        text.clear();
        io::stdin().read_to_string(&mut text)?;
    }
    let after = post(&client, text).await?;
    answer(&client, after).await
}

async fn answer(client: &Client, after: MessageId) -> Result<ExitCode> {
    let print = |event| {
        match event {
            Event::Idle { failed } => return Ok(Some(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })),
            Event::Message(message) if message.channel != ChannelName::App => {}
            Event::Message(message) if message.kind == MessageKind::Speech => say(&message.text)?,
            Event::Message(message) if message.buttons.is_empty() => eprintln!("{}", inert(&message.text)),
            Event::Message(message) => {
                eprintln!("{}\nIn `nightjar chat`: {}", inert(&message.text), inert(&message.buttons.join(", ")));
            }
        }
        Ok(None)
    };
    client.follow(Some(after), print).await
}

async fn post(client: &Client, text: String) -> Result<MessageId> {
    let key = format!("{:032x}", rand::random::<u128>());
    Ok(client.post::<Sent>("messages", &Send { key, text }).await?.after)
}

pub(super) async fn interactive(client: Client) -> Result<()> {
    client.get::<Status>("status").await?;
    let mut editor = DefaultEditor::new()?;
    let Ok(mut printer) = editor.create_external_printer() else { return piped(&client).await };
    say("Ctrl-D leaves. /1, /2 and so on press the buttons of the latest message that has some.")?;

    let with_buttons = Arc::new(watch::Sender::new(None));
    let (follower, latest) = (client.clone(), with_buttons.clone());
    let show = move |event| {
        if let Event::Message(message) = event {
            printer.print(inert(&line(&message)))?;
            if !message.buttons.is_empty() {
                latest.send_replace(Some(message.id));
            }
        }
        Ok(None::<()>)
    };
    tokio::spawn(async move { follower.follow(None, show).await });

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
        let outcome = match message.zip(button) {
            Some((message, button)) => press(&client, message, button).await,
            None => post(&client, text).await.map(drop),
        };
        if let Err(error) = outcome {
            say(&format!("Not sent: {error:#}"))?;
        }
    }
}

/// Without a terminal, each line is a message, and is answered before the next.
async fn piped(client: &Client) -> Result<()> {
    for text in io::stdin().lines().collect::<io::Result<Vec<_>>>()? {
        if !text.trim().is_empty() {
            answer(client, post(client, text).await?).await?;
        }
    }
    Ok(())
}

async fn press(client: &Client, message: MessageId, button: usize) -> Result<()> {
    let pressed: Answered = client.post(&format!("messages/{message}/buttons/{button}"), &()).await?;
    Ok(say(&pressed.to_string())?)
}

fn line(message: &Shown) -> String {
    let speaker = if message.kind == MessageKind::Speech { "bot" } else { "host" };
    let place = if message.channel == ChannelName::App { String::new() } else { format!(" on {}", message.channel) };
    let buttons: String = (1..).zip(&message.buttons).map(|(number, label)| format!("  /{number} {label}\n")).collect();
    format!("{speaker}{place}: {}\n{buttons}", message.text)
}

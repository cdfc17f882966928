//! The conversation, oldest first, a page at a time.

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::{Context, Result};
use chrono_tz::Tz;
use nightjar_store::{Db, Home};
use nightjar_web::lines::{self, Line, Position, Speaker};

use super::terminal::inert;
use crate::{MIGRATIONS, config::Config};

const PAGE: u32 = 500;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    #[value(alias = "md")]
    Markdown,
    Json,
}

pub(super) async fn run(home: &Home, format: Format) -> Result<()> {
    // Reading it registers the secrets, which are then kept out of what is written.
    if let Err(error) = Config::load(home) {
        eprintln!("nightjar: {error}. So a key that was pasted into the chat may be in the export.");
    }
    let db = Db::join(home, &MIGRATIONS).await.context("the conversation cannot be read")?;
    let (mut conn, mut out) = (db.read().await?, BufWriter::new(io::stdout()));
    let (zone, is_shown) = (nightjar_scheduler::zone::get(&mut conn).await?, io::stdout().is_terminal());
    let (start, between, end) = match format {
        Format::Markdown => ("# Conversation\n", "", ""),
        Format::Json => ("[", ",", "\n]\n"),
    };
    write!(out, "{start}")?;
    let (mut after, mut separator) = (Position(0), "");
    while let page @ [.., last] = lines::after(&mut conn, after, PAGE).await?.as_slice() {
        after = *last;
        for line in lines::read(&mut conn, page).await? {
            let text = match format {
                Format::Markdown => markdown(&line, zone),
                Format::Json => serde_json::to_string(&line)?,
            };
            write!(out, "{separator}\n{}", if is_shown { inert(&text) } else { text })?;
            separator = between;
        }
    }
    write!(out, "{end}")?;
    Ok(out.flush()?)
}

/// Each text is quoted, so that none can pass for a heading and so for another speaker.
fn markdown(line: &Line, zone: Tz) -> String {
    let speaker = match line.speaker {
        Speaker::Owner => "You",
        Speaker::Bot => "Bot",
        Speaker::Host => "Nightjar",
    };
    let quoted = line.quoted.iter().map(|data| format!("({}) {}", data.label, data.text));
    let files = line.attachments.iter().map(|file| format!("Attached: {} (blobs/{})", file.name, file.sha256));
    let blocks: Vec<_> =
        [line.text.clone()].into_iter().chain(quoted).chain(files).filter(|block| !block.is_empty()).collect();
    let body = blocks.join("\n\n").replace("\r\n", "\n").replace(['\r', '\n'], "\n> ");
    let time = line.created_at.utc().with_timezone(&zone).format("%F %R");
    format!("## {speaker}, {time}, {}\n\n> {body}\n", line.channel)
}

//! Reading from and writing to a terminal.

use std::io::{self, Write};

use anyhow::{Context, Result};
use nightjar_store::Timestamp;
use nightjar_web::conversation::LONGEST_TEXT;
use serde::Serialize;

use crate::input;

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Output {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Output {
    pub fn list<T: Serialize>(self, items: &[T], if_empty: &str, line: impl Fn(&T) -> String) -> Result<()> {
        match items {
            _ if self.json => say_json(&items),
            [] => Ok(say(if_empty)?),
            _ => Ok(items.iter().try_for_each(|item| say(&line(item)))?),
        }
    }
}

/// An argument's text, or for `-` that of standard input.
pub(super) fn given(text: String) -> Result<String> {
    if text == "-" { input::text(io::stdin(), LONGEST_TEXT).context("standard input is refused") } else { Ok(text) }
}

/// `None` at the end of standard input.
pub(super) fn piped_line() -> Result<Option<String>> {
    input::line(LONGEST_TEXT).context("a line of standard input is refused")
}

pub(super) fn say_json(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

pub(super) fn local_time(time: Timestamp) -> String {
    time.utc().with_timezone(&chrono::Local).format("%F %R").to_string()
}

/// Prints a line. A closed pipe is an error, not a panic.
pub(super) fn say(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", inert(text))
}

/// A model's text must not move the cursor or set the clipboard.
pub(super) fn inert(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c: char| c.is_control() && !"\n\t".contains(c), "\u{fffd}")
}

pub(super) fn qr_code(text: &str) -> String {
    use qrcode::render::unicode::Dense1x2;
    // Drawn for light text on a dark terminal. Phones read the inverse too.
    let draw = |code: qrcode::QrCode| code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
    qrcode::QrCode::new(text).map(draw).unwrap_or_default()
}

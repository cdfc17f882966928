//! Writing to a terminal.

use std::io::{self, Write};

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

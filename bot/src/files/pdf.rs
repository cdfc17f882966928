//! The text of a PDF.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
    time::Duration,
};

use nightjar_store::{Clock, Home};
use nightjar_tools::{
    apart::{Reader, Reading},
    sandbox::SandboxError,
};

const LONGEST_TEXT: usize = 8 << 20;
const CUT_OFF: &str = "\n[the rest is cut off]";

/// It calls [`print_text`].
pub const READER: Reader = Reader {
    command: "pdf-text",
    processor_time: Duration::from_secs(30),
    memory: 1 << 30,
    longest_output: LONGEST_TEXT + CUT_OFF.len(),
};

#[derive(Debug, thiserror::Error)]
pub enum PdfError {
    #[error("this PDF is damaged, locked or too complex to read. A worker can try other tools")]
    Unreadable,
    #[error("this PDF took too long to read. A worker can try other tools")]
    TooSlow,
    #[error("this PDF holds no text, so it may be a scan. A worker can turn its pages into images")]
    NoText,
    #[error("the PDF reader failed: {0}")]
    Io(#[from] io::Error),
    #[error("the PDF reader did not start: {0}")]
    Start(#[from] SandboxError),
}

pub(super) async fn text(program: &Path, home: &Home, clock: &Clock, pdf: File) -> Result<String, PdfError> {
    match READER.read(program, home, clock, pdf).await? {
        Reading::Text(text) if text.trim().is_empty() => Err(PdfError::NoText),
        Reading::Text(text) => Ok(text.trim().into()),
        Reading::TooSlow => Err(PdfError::TooSlow),
        Reading::Failed => Err(PdfError::Unreadable),
    }
}

/// Prints the text of the PDF on standard input.
pub fn print_text() -> Result<(), PdfError> {
    READER.limit_this_process();
    let mut pdf = Vec::new();
    io::stdin().read_to_end(&mut pdf)?;
    let text = pdf_extract::extract_text_from_mem(&pdf).map_err(|_| PdfError::Unreadable)?;
    let end = text.floor_char_boundary(LONGEST_TEXT);
    Ok(write!(io::stdout(), "{}{}", &text[..end], if end < text.len() { CUT_OFF } else { "" })?)
}

//! A PDF can make its parser loop, overflow its stack or fill the memory, so it is read in a process of its own.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
    process::Stdio,
    time::Duration,
};

use nightjar_store::Clock;
use rustix::process::{Resource, Rlimit, setrlimit};

/// The command of Nightjar's that calls [`print_text`].
pub const COMMAND: &str = "pdf-text";
/// The purpose of the wait after which that process is killed.
pub const WAIT: &str = "pdf";

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MEMORY_LIMIT: u64 = 1 << 30;
const LONGEST_TEXT: usize = 8 << 20;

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
}

pub(super) async fn text(program: &Path, pdf: File, clock: &Clock) -> Result<String, PdfError> {
    let mut command = tokio::process::Command::new(program);
    command.arg(COMMAND).env_clear().stdin(pdf).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let output =
        clock.within(WAIT, TIME_LIMIT, command.spawn()?.wait_with_output()).await.ok_or(PdfError::TooSlow)??;
    match String::from_utf8_lossy(&output.stdout).trim() {
        _ if !output.status.success() => Err(PdfError::Unreadable),
        "" => Err(PdfError::NoText),
        text => Ok(text.into()),
    }
}

/// Prints the text of the PDF on standard input. It lowers the limits of the calling process for good.
pub fn print_text() -> Result<(), PdfError> {
    // The limit of time ends this process even if the Host has died.
    for (resource, limit) in [(Resource::Cpu, TIME_LIMIT.as_secs()), (Resource::As, MEMORY_LIMIT), (Resource::Core, 0)]
    {
        // A lower limit may be in force already, and macOS has none for memory.
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    let mut pdf = Vec::new();
    io::stdin().read_to_end(&mut pdf)?;
    let text = pdf_extract::extract_text_from_mem(&pdf).map_err(|_| PdfError::Unreadable)?;
    let end = text.floor_char_boundary(LONGEST_TEXT);
    Ok(write!(io::stdout(), "{}{}", &text[..end], if end < text.len() { "\n[the rest is cut off]" } else { "" })?)
}

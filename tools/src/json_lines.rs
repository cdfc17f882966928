//! The lines that an MCP server or an ACP agent prints, each refused before it can fill the memory.

use futures_util::{StreamExt, stream};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::ChildStdout,
};

const LONGEST: u64 = 16 << 20;
/// Parsed, a value of two bytes takes a hundred.
const MOST_VALUES: usize = 250_000;
/// The parser drops a message that is much deeper, and whoever waits for it would never learn why.
const DEEPEST: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum Excess {
    #[error("it sent more than {} MiB in a message", LONGEST >> 20)]
    Length,
    #[error("it sent more than {MOST_VALUES} values in a message")]
    Values,
    #[error("it sent a message that nests more than {DEEPEST} deep")]
    Depth,
}

/// Without the white space around them. Stop at the first error.
pub fn read(stdout: ChildStdout) -> stream::BoxStream<'static, Result<String, Excess>> {
    let lines = stream::unfold(BufReader::new(stdout), async |mut reader| {
        let mut line = Vec::new();
        let length = (&mut reader).take(LONGEST).read_until(b'\n', &mut line).await.ok().filter(|read| *read > 0)?;
        let checked = if length as u64 == LONGEST { Err(Excess::Length) } else { check_shape(&line) };
        Some((checked.map(|()| String::from_utf8_lossy(line.trim_ascii()).into_owned()), reader))
    });
    lines.boxed()
}

fn check_shape(line: &[u8]) -> Result<(), Excess> {
    let (mut bytes, mut in_string, mut depth, mut values) = (line.iter(), false, 0_usize, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            _ if in_string => {}
            b'[' | b'{' if depth == DEEPEST => return Err(Excess::Depth),
            b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
    }
    if values > MOST_VALUES { Err(Excess::Values) } else { Ok(()) }
}

//! What a command printed, within bounds.

use std::{
    collections::VecDeque,
    fmt,
    path::{Path, PathBuf},
};

use tokio::{
    fs::File,
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
};

use super::Folder;

/// Beyond this, output is counted and its tail is kept, but the file grows no more.
const LARGEST_FILE: u64 = 16 << 20;
/// Here the pipe is closed, which ends a program that prints for ever.
const LONGEST_STREAM: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// As in a shell, death by a signal is 128 and its number.
    Exited(i32),
    TimedOut,
    Stopped,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exit status {code}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Stopped => f.write_str("stopped"),
        }
    }
}

#[derive(Debug)]
pub struct Output {
    pub ending: Ending,
    pub stdout: Captured,
    pub stderr: Captured,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }
}

/// The head and the tail of a stream.
#[derive(Debug, Default)]
pub struct Captured {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    file: Option<PathBuf>,
}

impl Captured {
    /// Keeps `limit` bytes. If there are more, they are all written to a new file in `overflow`.
    pub async fn read(stream: Option<impl AsyncRead + Unpin>, limit: usize, mut overflow: Option<&Path>) -> Self {
        let (mut captured, mut file, mut buffer) = (Self::default(), None, vec![0; 16 << 10]);
        let Some(mut stream) = stream else { return captured };
        while captured.total < LONGEST_STREAM
            && let Ok(length @ 1..) = stream.read(&mut buffer).await
        {
            let chunk = &buffer[..length];
            let (head, tail) = chunk.split_at(length.min(limit / 2 - captured.head.len()));
            captured.head.extend(head);
            captured.tail.extend(tail);
            captured.total += length as u64;
            let excess = (captured.head.len() + captured.tail.len()).saturating_sub(limit);
            if let Some(folder) = overflow.take_if(|_| excess > 0) {
                file = captured.begin_file(folder).await.ok();
            } else if let Some(file) = file.as_mut().filter(|_| captured.total <= LARGEST_FILE) {
                // A full disk costs the file, not the result.
                let _ = file.write_all(chunk).await;
            }
            captured.tail.drain(..excess);
        }
        if let Some(mut file) = file {
            let _ = file.flush().await;
        }
        captured
    }

    async fn begin_file(&mut self, folder: &Path) -> std::io::Result<File> {
        let name = format!("output-{:08x}.txt", rand::random::<u32>());
        let mut file = File::from(Folder::at(folder, false)?.create(&name)?);
        file.write_all(&self.kept()).await?;
        self.file = Some(folder.join(name));
        Ok(file)
    }

    fn kept(&self) -> Vec<u8> {
        let (older, newer) = self.tail.as_slices();
        [&self.head, older, newer].concat()
    }

    fn left_out(&self) -> u64 {
        self.total - (self.head.len() + self.tail.len()) as u64
    }

    /// All of it, unless some was left out.
    pub fn whole(&self) -> Option<Vec<u8>> {
        (self.left_out() == 0).then(|| self.kept())
    }

    /// Says so where something was left out.
    pub fn text(&self) -> String {
        let kept = self.kept();
        if self.left_out() == 0 {
            return String::from_utf8_lossy(&kept).into_owned();
        }
        let (head, tail) = kept.split_at(self.head.len());
        let part = if self.total > LARGEST_FILE { "the first 16 MiB are" } else { "all of it is" };
        let place = self.file.as_ref().map(|file| format!("; {part} in {}", file.display())).unwrap_or_default();
        let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
        let closed = if self.total < LONGEST_STREAM { "" } else { "\n[It printed 256 MiB, so its output was closed]" };
        format!("{head}\n[{} bytes left out{place}]\n{tail}{closed}", self.left_out())
    }
}

//! Small things that several crates do with text.

use std::{
    error::Error,
    fs,
    io::{self, Write},
    path::Path,
};

/// Reads a file that a person saved: UTF-8, or what its byte-order mark says.
pub fn read(path: &Path) -> io::Result<String> {
    decode(&fs::read(path)?)
}

pub fn decode(bytes: &[u8]) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 text; save it as UTF-8")),
    }
}

/// Replaces a file durably and in one step, with mode 0600. A link into a folder of dotfiles stays a link.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    fs::File::open(folder)?.sync_all()
}

/// At most `limit` characters of `text`, and an ellipsis if there were more.
pub fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.to_owned(),
    }
}

/// The innermost cause of an error, which is the one that says what went wrong. It holds no known secret.
pub fn root_cause(error: &dyn Error) -> String {
    match error.source() {
        Some(cause) => root_cause(cause),
        None => crate::secret::redact(&error.to_string()).into_owned(),
    }
}

/// Marks text as data for a model. The tag is drawn after the text is known, so the text cannot close it.
pub fn frame(label: &str, text: &str) -> String {
    let tag = format!("data-{:08x}", rand::random::<u32>());
    let label = shorten(&label.replace(|c: char| c.is_control() || "<>".contains(c), " "), 120);
    format!("<{tag} {label}>\n{text}\n</{tag}>")
}

/// Whether `text` has more than spaces, and at most `limit` characters.
pub fn fits(text: &str, limit: usize) -> bool {
    !text.trim().is_empty() && text.chars().nth(limit).is_none()
}

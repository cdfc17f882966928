//! What becomes of a file once it is here: a copy in the workspace, and something that the model can take in.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use nightjar_store::{Attachment, Blobs, Error, Home, InputId, Result, images, inbox::Body};
use rustix::fs::{Mode, OFlags};

use super::{Downloads, RemoteFile, Speaker, join};

const FOLDER: &str = "received";
const LONGEST_STEM: usize = 100;
const LONGEST_EXTENSION: usize = 16;

pub(super) struct Received {
    /// To be added to the input.
    pub body: Body,
    /// For the owner.
    pub complaint: Option<String>,
}

impl Received {
    pub fn failed(file: &RemoteFile, why: &dyn std::error::Error) -> Self {
        Self::complaining(Body::default(), format!("“{}” did not reach me: {why}.", safe_name(&file.name)))
    }

    fn complaining(body: Body, complaint: String) -> Self {
        Self { body: body.with_data("the owner has been told", &complaint), complaint: Some(complaint) }
    }
}

impl Downloads {
    pub(super) async fn receive(&self, input: InputId, remote: &RemoteFile, file: Attachment) -> Received {
        let blobs = self.db.blobs();
        let label = if remote.voice.is_some() { "voice note" } else { "attached file" };
        let body = match take_in(blobs, &self.home, format!("{input}-{}", file.name), label, &file).await {
            Ok(body) => body,
            Err(error) => return Received::failed(remote, &error),
        };
        let Some(speaker) = remote.voice else { return Received { body, complaint: None } };
        let body = match self.speech.transcribe(blobs, &file).await {
            Ok(text) if text.is_empty() => return Received::complaining(body, "I heard no words in that.".into()),
            Ok(text) if speaker == Speaker::Owner => Body { text, ..body },
            Ok(text) => body.with_data("what somebody else says in it", text),
            Err(why) => return Received::complaining(body, format!("I could not listen to that: {why}.")),
        };
        Received { body, complaint: None }
    }
}

/// Adds a file that was uploaded in the app to a message.
pub async fn attach_upload(blobs: &Blobs, home: &Home, body: &mut Body, file: &Attachment) -> Result<()> {
    join(body, take_in(blobs, home, safe_name(&file.name), "attached file", file).await?);
    Ok(())
}

async fn take_in(blobs: &Blobs, home: &Home, name: String, label: &str, file: &Attachment) -> Result<Body> {
    let (blob, workspace) = (blobs.path(file), home.workspace());
    let copied = tokio::task::spawn_blocking(move || {
        let name = copy(&blob, &workspace, &name).map_err(Error::file(workspace.join(FOLDER)))?;
        Ok((name, infer::get_from_path(blob).ok().flatten()))
    });
    let (name, kind) = copied.await.unwrap_or(Err(Error::Stopping))?;
    let mut note = format!("{FOLDER}/{name} ({} bytes)", file.size);
    let mut body = Body { attachments: vec![file.clone()], ..Body::default() };
    if kind.is_some_and(|kind| kind.matcher_type() == infer::MatcherType::Image) {
        match fit(blobs, file).await {
            Ok(image) => body.images.push(image),
            Err(why) => note += &format!(", not shown: {why}"),
        }
    }
    Ok(body.with_data(label, note))
}

async fn fit(blobs: &Blobs, file: &Attachment) -> Result<images::Image, images::ImageError> {
    let path = blobs.path(file);
    let bytes = tokio::fs::read(&path).await.map_err(Error::file(path))?;
    images::store(blobs, &file.name, bytes).await
}

/// Copies `blob` into the folder under a name that is not taken, and returns that name.
fn copy(blob: &Path, workspace: &Path, name: &str) -> io::Result<String> {
    let path = workspace.join(FOLDER);
    fs::create_dir_all(&path)?;
    // Workers write here too, and a link of theirs must not lead the Host elsewhere.
    let folder = rustix::fs::open(&path, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let (stem, extension) = split_extension(name);
    for number in 1..1000 {
        let name = if number == 1 { name.to_owned() } else { format!("{stem}-{number}{extension}") };
        match rustix::fs::openat(&folder, &name, flags, Mode::RUSR | Mode::WUSR) {
            Err(rustix::io::Errno::EXIST) => {}
            created => {
                let mut created = File::from(created?);
                io::copy(&mut File::open(blob)?, &mut created)?;
                return created.sync_all().map(|()| name);
            }
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

/// A name that is harmless as a path, in a header and in a shell, and that keeps its extension.
pub fn safe_name(name: &str) -> String {
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let plain = last.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_");
    let (stem, extension) = split_extension(plain.trim_start_matches(['.', '-']));
    let stem = if stem.is_empty() { "file" } else { &stem[..stem.floor_char_boundary(LONGEST_STEM)] };
    format!("{stem}{extension}")
}

/// The extension keeps its dot.
fn split_extension(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').filter(|dot| name.len() - dot <= LONGEST_EXTENSION).unwrap_or(name.len()))
}

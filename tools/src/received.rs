//! Files that a tool brings in. They go into the workspace, from where they can be read and sent.

use nightjar_store::{Db, Home, images};
use sha2::{Digest, Sha256};

use crate::sandbox::Policy;

pub(crate) struct Received {
    /// For the model: where it is, or why it is not there.
    pub note: String,
    pub image: Option<images::Image>,
}

/// `origin` is a name or a URL. Only plain letters of it reach the file's name.
pub(crate) async fn keep(db: &Db, home: &Home, origin: &str, bytes: Vec<u8>) -> Received {
    let last = origin.rsplit('/').next().unwrap_or_default();
    let (stem, extension) = last.rsplit_once('.').unwrap_or((last, "bin"));
    let plain = |text: &str, limit| text.chars().filter(char::is_ascii_alphanumeric).take(limit).collect::<String>();
    let kind = infer::get(&bytes).filter(|kind| kind.matcher_type() != infer::MatcherType::Text);
    let extension = kind.map_or_else(|| plain(extension, 8), |kind| kind.extension().into());
    let name = format!("{}-{}.{extension}", plain(stem, 40), hex::encode(&Sha256::digest(&bytes)[..6]));
    let (path, size) = (format!("received/{name}"), bytes.len());

    let image = match kind.filter(|kind| kind.matcher_type() == infer::MatcherType::Image) {
        Some(_) => images::store(db.blobs(), &name, bytes.clone()).await.ok(),
        None => None,
    };
    let (policy, target) = (Policy::new(home, "received", home.workspace()), path.clone());
    let note = match tokio::task::spawn_blocking(move || policy.write(target, &bytes)).await {
        Ok(Ok(())) => format!("It is saved in the workspace as {path} ({size} bytes)."),
        Ok(Err(error)) => format!("It could not be saved: {error}"),
        Err(error) => format!("It could not be saved: {error}"),
    };
    Received { note, image }
}

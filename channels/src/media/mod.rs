//! The files that the owner sends. Their input is stored first, and held until they have come or failed.

mod download;
mod received;

use std::time::Duration;

use nightjar_outbox::{
    NewMessage,
    intake::{self, OwnerMessage},
    messages,
};
use nightjar_store::{
    InputId, Result, Tx,
    inbox::{self, Body, held},
    json_column,
};
use serde::{Deserialize, Serialize};

pub(crate) use download::Downloads;
pub use download::{ALBUM_WAIT, DOWNLOAD_RETRY_WAIT, DOWNLOAD_WAIT};
pub use received::{attach_upload, safe_name};

/// In either direction.
pub const LARGEST_FILE: u64 = 64 << 20;
const LONGEST_HOLD: Duration = Duration::from_secs(180);
/// Of one input. No platform lets a message or an album have more than ten.
const MOST_FILES: usize = 30;

/// A file that is still with the platform.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RemoteFile {
    /// What the platform fetches it by.
    pub source: String,
    pub name: String,
    pub size: Option<u64>,
    /// Who speaks in it, if it is a voice note.
    pub voice: Option<Speaker>,
}

json_column!(RemoteFile);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Speaker {
    Owner,
    /// It was forwarded, so its words are data.
    Other,
}

pub(crate) async fn hold(
    tx: &mut Tx,
    message: OwnerMessage,
    files: Vec<RemoteFile>,
    album: Option<String>,
) -> Result<()> {
    let sql = "SELECT input_id FROM downloads WHERE album = ? GROUP BY input_id HAVING count(*) < ?";
    let earlier = sqlx::query_scalar(sql).bind(&album).bind(MOST_FILES as u32);
    let (earlier, route): (Option<InputId>, _) = (earlier.fetch_optional(tx.conn()).await?, message.route.clone());
    let input = match earlier {
        Some(input) if inbox::spend_key(tx, message.source_key.clone()).await? => {
            held::amend(tx, input, |body| join(body, message.body)).await?;
            Some(input)
        }
        Some(_) => None,
        None => intake::accept_held(tx, message, tx.now() + LONGEST_HOLD).await?,
    };
    let Some(input) = input else { return Ok(()) };
    if files.len() > MOST_FILES {
        let notice = format!("I take {MOST_FILES} files at a time. Send the other {} again.", files.len() - MOST_FILES);
        messages::queue(tx, NewMessage::notice(route, notice)).await?;
    }
    for file in files.into_iter().take(MOST_FILES) {
        let query = sqlx::query("INSERT INTO downloads (input_id, album, file) VALUES (?, ?, ?)");
        query.bind(input).bind(&album).bind(file).execute(tx.conn()).await?;
    }
    Ok(())
}

/// Adds `more` to the end of `body`.
fn join(body: &mut Body, more: Body) {
    if !body.text.is_empty() && !more.text.is_empty() {
        body.text.push('\n');
    }
    body.text += &more.text;
    for data in more.data {
        // Each item of an album repeats what it replies to.
        if !body.data.iter().any(|known| (&known.label, &known.text) == (&data.label, &data.text)) {
            body.data.push(data);
        }
    }
    body.attachments.extend(more.attachments);
    body.images.extend(more.images);
    body.order = body.order.max(more.order);
}

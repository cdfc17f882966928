//! `memory` and `forget`.

use anyhow::Result;
use clap::Subcommand;
use nightjar_bot::memory::{Change, ChangeId, Forgotten};
use nightjar_store::text::shorten;
use nightjar_web::memory::Forget;

use super::{
    client::Client,
    terminal::{Output, given, local_time, say},
};

#[derive(Subcommand)]
pub(super) enum Memory {
    /// Show the latest changes to the memory files, and where each came from
    Log(Output),
    /// Take one change back
    Undo { id: ChangeId },
}

impl Memory {
    pub async fn run(self, client: Client) -> Result<()> {
        match self {
            Self::Log(output) => {
                output.list(&client.get::<Vec<_>>("memory/changes").await?, "Nothing has been changed.", entry)
            }
            Self::Undo { id } => {
                let undoing: ChangeId = client.post(&format!("memory/changes/{id}/undo"), &()).await?;
                Ok(say(&format!("Undone, as change {undoing}."))?)
            }
        }
    }
}

fn entry(change: &Change) -> String {
    let (author, (removed, added)) = (change.author, change.difference());
    let origin = author.origin_id.map_or(author.origin.to_string(), |id| format!("{} {id}", author.origin));
    let by = author.run_id.map_or("the owner".into(), |run| format!("the Bot, in Run {run} from {origin}"));
    let lines = |sign, text| shorten(text, 300).lines().map(|line| format!("\n    {sign} {line}")).collect::<String>();
    let time = local_time(change.created_at);
    format!("{}  {time}  {} by {by}{}{}", change.id, change.file, lines('-', removed), lines('+', added))
}

pub(super) async fn forget(client: Client, text: String) -> Result<()> {
    Ok(say(&match client.patient()?.post("forget", &Forget { text: given(text)? }).await? {
        Forgotten { records: 0, files: 0 } => "That text was not found.".into(),
        Forgotten { records, files } => format!(
            "Removed from {records} records and {files} memory files. Copies in chat apps, attachments, backups and \
             at the model's provider are out of reach: if it was a password, change it."
        ),
    })?)
}

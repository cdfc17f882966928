//! Every write goes through here: bounded, recorded, and then made in one step.

use std::fs;

use nightjar_store::{Error, Result, RunId, Timestamp, id_type, inbox::Origin, secret::redact, text};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{File, MOST_DRAFTS, Memory, MemoryError};

/// Each holds a file twice, so they cannot be kept for ever.
const MOST_CHANGES: u32 = 1000;

id_type!(ChangeId);

/// What a write goes back to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct Author {
    pub origin: Origin,
    pub origin_id: Option<i64>,
    /// `None` if the owner made it themselves.
    pub run_id: Option<RunId>,
}

impl Author {
    pub const OWNER: Self = Self { origin: Origin::Owner, origin_id: None, run_id: None };
}

#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
#[schema(as = MemoryChange)]
pub struct Change {
    pub id: ChangeId,
    #[sqlx(try_from = "String")]
    #[schema(value_type = String)]
    pub file: File,
    pub old_text: String,
    pub new_text: String,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub author: Author,
    pub created_at: Timestamp,
}

impl Memory {
    /// Replaces a file's text with what `edit` makes of it. No text removes the file.
    pub async fn edit(
        &self,
        file: &File,
        author: Author,
        edit: impl FnOnce(&str) -> Result<String, MemoryError>,
    ) -> Result<ChangeId, MemoryError> {
        let _writing = self.writing.lock().await;
        let old = self.read(file)?;
        let new = redact(&edit(&old)?).replace("\r\n", "\n");
        // A file that the owner has made too large can still be shortened.
        if new.len() > file.largest().max(old.len()) {
            let (size, limit) = (new.len(), file.largest());
            return Err(MemoryError::Refused(format!(
                "{file} would have {size} bytes, and may have {limit}. Merge or remove what matters least first"
            )));
        }
        if matches!(file, File::Draft(_)) && old.is_empty() && self.names_in("drafts").len() >= MOST_DRAFTS {
            return Err(MemoryError::Refused(format!(
                "there are {MOST_DRAFTS} drafts already. Empty one to remove it"
            )));
        }
        // Recorded first: a crash in between leaves a record of nothing, never a change without a way back.
        let mut tx = self.db.write().await?;
        let insert = sqlx::query_scalar(
            "INSERT INTO memory_changes (file, old_text, new_text, origin, origin_id, run_id, created_at)
             VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
        );
        let insert = insert.bind(file.to_string()).bind(redact(&old).into_owned()).bind(&new).bind(author.origin);
        let insert = insert.bind(author.origin_id).bind(author.run_id).bind(tx.now());
        let id: ChangeId = insert.fetch_one(tx.conn()).await.map_err(Error::from)?;
        let prune = sqlx::query("DELETE FROM memory_changes WHERE id <= ? - ?").bind(id).bind(MOST_CHANGES);
        prune.execute(tx.conn()).await.map_err(Error::from)?;
        tx.commit().await?;
        self.replace(file, new).await?;
        Ok(id)
    }

    /// Saves the owner's edit of `read`, unless the file has changed since they read it.
    pub async fn save(&self, file: &File, read: &str, text: String) -> Result<ChangeId, MemoryError> {
        let edit =
            |now: &str| (now == read.replace("\r\n", "\n")).then_some(text).ok_or(MemoryError::Changed(file.clone()));
        self.edit(file, Author::OWNER, edit).await
    }

    /// The newest first.
    pub async fn changes(&self, limit: u32) -> Result<Vec<Change>> {
        let query = sqlx::query_as("SELECT * FROM memory_changes ORDER BY id DESC LIMIT ?").bind(limit);
        Ok(query.fetch_all(&mut *self.db.read().await?).await?)
    }

    /// Takes one change back and keeps the later ones, as a change of its own.
    pub async fn undo(&self, id: ChangeId) -> Result<ChangeId, MemoryError> {
        let query = sqlx::query_as("SELECT * FROM memory_changes WHERE id = ?").bind(id);
        let change: Option<Change> = query.fetch_optional(&mut *self.db.read().await?).await.map_err(Error::from)?;
        let change = change.ok_or_else(|| MemoryError::Refused("no change has that id".into()))?;
        let (was, became) = change.difference();
        let revert = |now: &str| match now {
            _ if now == change.new_text => Ok(change.old_text.clone()),
            _ if became.is_empty() && !now.contains(was) => Ok(appended(now, was)),
            _ if !became.is_empty() && now.matches(became).count() == 1 => Ok(now.replacen(became, was, 1)),
            _ => Err(MemoryError::Refused("those lines have changed again since. Undo the later change first".into())),
        };
        self.edit(&change.file, Author::OWNER, revert).await
    }

    pub(super) async fn replace(&self, file: &File, text: String) -> Result<()> {
        let path = self.path(file);
        let replace = move || {
            let removes = text.trim().is_empty() && path.is_file() && !path.is_symlink();
            if removes { fs::remove_file(&path) } else { text::replace(&path, &text) }.map_err(Error::file(&path))
        };
        tokio::task::spawn_blocking(replace).await.unwrap_or(Err(Error::Stopping))
    }
}

impl Change {
    /// The stretch of whole lines that it removed, and the one that it put there.
    pub fn difference(&self) -> (&str, &str) {
        fn common<'a>(old: impl Iterator<Item = &'a str>, new: impl Iterator<Item = &'a str>) -> usize {
            old.zip(new).take_while(|(old, new)| old == new).map(|(line, _)| line.len()).sum()
        }
        let start = common(self.old_text.split_inclusive('\n'), self.new_text.split_inclusive('\n'));
        let (old, new) = (&self.old_text[start..], &self.new_text[start..]);
        let end = common(old.split_inclusive('\n').rev(), new.split_inclusive('\n').rev());
        (&old[..old.len() - end], &new[..new.len() - end])
    }
}

pub(super) fn appended(text: &str, more: &str) -> String {
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    format!("{text}{gap}{}\n", more.trim_end())
}

//! The owner's own view of the skills, and their edits.

use std::{
    io,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde::Serialize;
use utoipa::ToSchema;

use super::{FILE_NAMES, LARGEST_FILE, Skills, format, read_inside};

#[derive(Debug, Serialize, ToSchema)]
pub struct Listed {
    pub name: String,
    /// Or why it cannot be used.
    pub description: String,
    pub is_broken: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("{0}")]
    Refused(String),
    #[error("the skill has changed since it was read")]
    Changed,
    #[error("the skill's file: {0}")]
    File(#[from] io::Error),
}

/// Held from reading a skill to replacing it, so that no edit is lost to another.
pub(super) fn writing() -> MutexGuard<'static, ()> {
    static WRITING: Mutex<()> = Mutex::new(());
    WRITING.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Skills {
    pub async fn list(&self) -> Vec<Listed> {
        let skills = self.all().await;
        let listed = skills.iter().map(|skill| Listed {
            name: skill.name.clone(),
            description: skill.head.as_ref().map_or_else(Clone::clone, |head| head.description.clone()),
            is_broken: skill.head.is_err(),
        });
        listed.collect()
    }

    /// A skill that does not exist yet is empty.
    pub async fn read(&self, name: &str) -> Result<String, EditError> {
        Ok(text_of(&self.file_of(name).await?)?)
    }

    /// Saves only if the file still says what was `read`.
    pub async fn save(&self, name: &str, read: &str, text: &str) -> Result<(), EditError> {
        let file = self.file_of(name).await?;
        if !file.starts_with(&self.folder) {
            return Err(EditError::Refused("that skill belongs to a project, so edit it there".into()));
        }
        if text.len() as u64 > LARGEST_FILE {
            return Err(EditError::Refused(format!("a skill may have at most {} KiB", LARGEST_FILE >> 10)));
        }
        format::parse(text).map_err(EditError::Refused)?;
        let _writing = writing();
        if text_of(&file)? != read {
            return Err(EditError::Changed);
        }
        Ok(nightjar_store::text::replace(&file, text)?)
    }

    async fn file_of(&self, name: &str) -> Result<PathBuf, EditError> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        match self.get(name).await {
            Ok(skill) => Ok(skill.file.clone()),
            Err(_) if (1..=64).contains(&name.len()) && name.chars().all(is_plain) => {
                Ok(self.folder.join(name).join(FILE_NAMES[0]))
            }
            Err(_) => Err(EditError::Refused("a new skill's name has 1 to 64 small letters, digits and dashes".into())),
        }
    }
}

fn text_of(file: &std::path::Path) -> io::Result<String> {
    match read_inside(file.parent().unwrap_or(file), file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        read => read,
    }
}

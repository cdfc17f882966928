//! Moving in from another program. Nothing that exists is replaced, so it can be run again.

mod found;
mod hermes;
mod openclaw;
mod schedules;
mod source;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nightjar_bot::memory;
use nightjar_store::{Home, text::replace};
use serde_json::Value;

use crate::config::{Config, Draft, edit};
use found::Found;

const LARGEST_SKILL: u64 = 50 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Program {
    Openclaw,
    Hermes,
}

/// What an import would do.
#[derive(Default)]
pub struct Plan {
    /// In words, none of them a secret.
    pub adds: Vec<String>,
    /// What is here already, and stays as it is.
    pub keeps: Vec<String>,
    pub leaves: Vec<String>,
    settings: Vec<(Vec<String>, Value)>,
    texts: Vec<(PathBuf, String)>,
    /// Each skill's new folder, its old one, and the files in it.
    skills: Vec<(PathBuf, PathBuf, Vec<PathBuf>)>,
    schedules: Vec<nightjar_scheduler::Spec>,
}

impl Plan {
    /// Changes nothing.
    pub async fn make(program: Program, from: &Path, home: &Home) -> Result<Self> {
        let root = from.canonicalize().with_context(|| from.display().to_string())?;
        let target = home.path().canonicalize().unwrap_or(home.path().into());
        ensure!(!target.starts_with(&root), "Nightjar's home must lie outside the folder that is imported");
        let Found { settings, texts, skills, jobs, left } = match program {
            Program::Openclaw => openclaw::read(&root).await?,
            Program::Hermes => hermes::read(&root)?,
        };
        Config::load(home)?;
        let mut plan = Self { leaves: left, ..Self::default() };
        for (path, value) in settings {
            plan.setting(home, path, value)?;
        }
        texts.into_iter().for_each(|(name, text)| plan.text(home, &name, text));
        skills.into_iter().for_each(|folder| plan.skill(home, folder));
        plan.schedules(home, jobs).await?;
        Ok(plan)
    }

    fn setting(&mut self, home: &Home, path: Vec<String>, value: Value) -> Result<()> {
        let (keys, name) = (Vec::from_iter(path.iter().map(String::as_str)), format!("the setting {}", path.join(".")));
        if Draft::read(home)?.get(&keys).is_some() {
            self.keeps.push(name);
        } else if value.to_string().contains("${") {
            self.leaves.push(format!("{name}: it names a variable that has no value here"));
        } else if let Err(error) = edit::preview(home, |draft| draft.set_json(&keys, &value)) {
            self.leaves.push(format!("{name}: it would give {error}"));
        } else {
            let shown =
                [&value, &value["name"], &value["owner"], &value["command"][0]].into_iter().find_map(Value::as_str);
            let owner = if value["owner"].is_string() { "owner " } else { "" };
            self.adds.push(shown.map_or(name.clone(), |shown| format!("{name} ({owner}{shown})")));
            self.settings.push((path, value));
        }
        Ok(())
    }

    fn text(&mut self, home: &Home, name: &str, text: String) {
        let (path, what) = (home.path().join("bot").join(name), format!("the file {name}"));
        match name.parse::<memory::File>() {
            Err(why) => self.leaves.push(format!("{what}: {why}")),
            Ok(_) if path.metadata().is_ok_and(|file| file.len() > 0) => self.keeps.push(what),
            Ok(file) => {
                let cut = format!("; the Bot reads only its first {} bytes, so shorten it", file.largest());
                self.adds.push(format!(
                    "{what} ({} bytes{})",
                    text.len(),
                    if text.len() > file.largest() { &cut } else { "" }
                ));
                self.texts.push((path, text));
            }
        }
    }

    fn skill(&mut self, home: &Home, folder: PathBuf) {
        let name = folder.file_name().unwrap_or_default();
        let (to, what) = (home.skills().join(name), format!("the skill {}", name.display()));
        if to.exists() {
            return self.keeps.push(what);
        }
        let (mut files, mut size) = (Vec::new(), 0);
        let mut walk = ignore::WalkBuilder::new(&folder);
        // Workers can read skills, so a skill's own `.env` stays behind.
        for entry in walk.standard_filters(false).hidden(true).build().flatten().filter(|entry| entry.depth() > 0) {
            let inner = entry.path().strip_prefix(&folder).unwrap_or(entry.path()).to_owned();
            match entry.metadata() {
                Ok(file) if file.is_dir() => {}
                Ok(file) if file.is_file() => {
                    size += file.len();
                    files.push(inner);
                }
                _ => self.leaves.push(format!("{} in {what}: it is a link, or cannot be read", inner.display())),
            }
        }
        if size > LARGEST_SKILL {
            return self.leaves.push(format!("{what}: it is larger than 50 MiB"));
        }
        self.adds.push(what);
        self.skills.push((to, folder, files));
    }

    /// Each piece arrives whole or not at all, and a second run adds those that a failure has left out.
    pub async fn carry_out(self, home: &Home) -> Result<()> {
        home.create()?;
        for (path, text) in &self.texts {
            replace(path, text).with_context(|| path.display().to_string())?;
        }
        for (to, from, files) in &self.skills {
            let partial = tempfile::tempdir_in(home.path())?;
            for file in files {
                let copy = partial.path().join(file);
                copy.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::copy(from.join(file), copy).with_context(|| from.join(file).display().to_string())?;
            }
            to.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::rename(partial.path(), to)?;
        }
        if !self.settings.is_empty() {
            edit::save(home, |draft| self.write_settings(draft))?;
        }
        // After the settings, which give their zone.
        schedules::add(home, &self.schedules).await
    }

    fn write_settings(&self, draft: &mut Draft) {
        for (path, value) in &self.settings {
            draft.set_json(&Vec::from_iter(path.iter().map(String::as_str)), value);
        }
    }
}

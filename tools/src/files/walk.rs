//! Visits the files beneath a folder as git would: not `.git`, nothing ignored, and through no link.
//!
//! The `ignore` crate's own walker opens by path, which a worker could redirect while it walks.

use std::{
    ffi::OsStr,
    io::Read,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::sandbox::{Access, Entry, Folder, Policy, Rules, SandboxError};

const MOST_ENTRIES: usize = 200_000;
const DEEPEST: usize = 64;
const LARGEST_IGNORE_FILE: u64 = 256 << 10;

/// A file that may be read.
pub(super) struct Found<'a> {
    pub folder: &'a Folder,
    pub name: &'a OsStr,
    pub path: &'a Path,
    /// From where the walk began.
    pub relative: &'a Path,
}

/// Breaks if `visit` did, or if there was too much to visit. `start` may be a file.
pub(super) fn walk(
    policy: &Policy,
    start: &Path,
    mut visit: impl FnMut(Found) -> ControlFlow<()>,
) -> Result<ControlFlow<()>, SandboxError> {
    let start = policy.check(start, Access::Read)?;
    if let Some((parent, name)) = start.parent().zip(start.file_name()).filter(|_| start.is_file()) {
        let folder = Folder::at(parent, false).map_err(SandboxError::file(&start))?;
        return Ok(visit(Found { folder: &folder, name, path: &start, relative: name.as_ref() }));
    }
    let folder = Folder::at(&start, false).map_err(SandboxError::file(&start))?;
    let above = start.ancestors().skip(1).take_while(|path| path.starts_with(policy.working()));
    let mut ignores: Vec<_> = above.filter_map(|path| Some(ignored(&Folder::at(path, false).ok()?, path))).collect();
    ignores.reverse();
    let mut walk = Walk { rules: policy.rules(), start: start.clone(), ignores, seen: 0, visit };
    Ok(walk.folder(&folder, &start))
}

struct Walk<F> {
    rules: Rules,
    start: PathBuf,
    /// One for each folder on the way here, the innermost last.
    ignores: Vec<Gitignore>,
    seen: usize,
    visit: F,
}

impl<F: FnMut(Found) -> ControlFlow<()>> Walk<F> {
    fn folder(&mut self, folder: &Folder, at: &Path) -> ControlFlow<()> {
        self.ignores.push(ignored(folder, at));
        for (name, entry) in folder.entries().unwrap_or_default() {
            self.seen += 1;
            if self.seen > MOST_ENTRIES || self.ignores.len() > DEEPEST {
                return ControlFlow::Break(());
            }
            let path = at.join(&name);
            let mut verdicts = self.ignores.iter().rev().map(|ignore| ignore.matched(&path, entry == Entry::Folder));
            let is_ignored = verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore());
            if is_ignored || name == ".git" || !self.rules.allow(&path, Access::Read) {
                continue;
            }
            if entry == Entry::File {
                let relative = path.strip_prefix(&self.start).unwrap_or(&path);
                (self.visit)(Found { folder, name: &name, path: &path, relative })?;
            } else if let Ok(child) = folder.child(&name) {
                self.folder(&child, &path)?;
            }
        }
        self.ignores.pop();
        ControlFlow::Continue(())
    }
}

fn ignored(folder: &Folder, at: &Path) -> Gitignore {
    let (mut builder, mut bytes) = (GitignoreBuilder::new(at), Vec::new());
    if let Ok(file) = folder.file(".gitignore".as_ref()) {
        let _ = file.take(LARGEST_IGNORE_FILE).read_to_end(&mut bytes);
    }
    for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
        // Git passes over a bad pattern too.
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

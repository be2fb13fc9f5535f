//! Reading and applying `.gitignore` and `.slurmlineignore` files.

use std::path::Path;

use anyhow::Result;
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use slurmline_core::input::{CONFIG_LIMIT, Input};

/// The two kinds of ignore file, which have the same syntax.
#[derive(Clone, Copy)]
pub enum IgnoreFile {
    /// `.gitignore`.
    Git,
    /// `.slurmlineignore`.
    Slurmline,
}

impl IgnoreFile {
    fn name(self) -> &'static str {
        match self {
            Self::Git => ".gitignore",
            Self::Slurmline => ".slurmlineignore",
        }
    }
}

/// The ignore files of a directory and of those above it.
pub struct IgnoreFiles<'a> {
    git: Option<Gitignore>,
    slurmline: Option<Gitignore>,
    above: Option<&'a IgnoreFiles<'a>>,
}

impl<'a> IgnoreFiles<'a> {
    /// The repository's own exclusions, which any `.gitignore` outranks.
    pub fn of_repository(root: &Path) -> Result<Self> {
        let exclude = root.join(".git/info/exclude");
        let mut git = None;
        if exclude.exists() {
            git = Some(read(&exclude, Path::new(""))?);
        }
        Ok(Self {
            git,
            slurmline: None,
            above: None,
        })
    }

    /// These files, and those of the subdirectory `root/dir`. `has_entry` tells from a listing of
    /// it whether it has a name, which saves a system call for each one that it has not.
    pub fn enter(
        &'a self,
        root: &Path,
        dir: &Path,
        has_entry: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut inner = Self {
            git: None,
            slurmline: None,
            above: Some(self),
        };
        for (kind, rules) in [
            (IgnoreFile::Git, &mut inner.git),
            (IgnoreFile::Slurmline, &mut inner.slurmline),
        ] {
            if !has_entry(kind.name()) {
                continue;
            }
            let path = root.join(dir).join(kind.name());
            if path.is_file() {
                *rules = Some(read(&path, dir)?);
            }
        }
        Ok(inner)
    }

    /// What the innermost file of this kind that mentions `path` says of it.
    pub fn matched(&self, kind: IgnoreFile, path: &Path, is_dir: bool) -> Match<()> {
        let mut next = Some(self);
        while let Some(files) = next {
            let rules = match kind {
                IgnoreFile::Git => &files.git,
                IgnoreFile::Slurmline => &files.slurmline,
            };
            if let Some(rules) = rules {
                let found = rules.matched(path, is_dir);
                if !found.is_none() {
                    return found.map(|_pattern| ());
                }
            }
            next = files.above;
        }
        Match::None
    }
}

/// Reads the ignore file at `path`, whose patterns are relative to `dir`.
fn read(path: &Path, dir: &Path) -> Result<Gitignore> {
    let text = match Input::file(path, CONFIG_LIMIT) {
        Ok(input) => input.text,
        // Git takes any encoding, and a comment in Latin-1 is no reason to stop.
        Err(_) => String::from_utf8_lossy(&fs_err::read(path)?).into_owned(),
    };
    let mut builder = GitignoreBuilder::new(dir);
    for line in text.lines() {
        // Like git, skip a line that is not a pattern.
        let _ = builder.add_line(None, line);
    }
    Ok(builder.build()?)
}

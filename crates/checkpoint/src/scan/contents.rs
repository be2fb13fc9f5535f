//! What a directory that may be one checkpoint holds.

use std::collections::{BTreeSet, HashMap};
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use slurmline_core::convention::NamePattern;
use slurmline_core::{fresh, paths};
use walkdir::WalkDir;

use crate::checkpoint;
use crate::disk::{self, name_of};
use crate::integrity::Stat;
use crate::names::{self, Mask, Name, Rules};
use crate::parallel;

/// How many levels of a checkpoint directory are looked at.
const MAX_DEPTH: usize = 4;
/// How many of its files are measured. A checkpoint has a few for each rank.
const MAX_FILES: usize = 16_384;

/// The entries of a directory and of those below it.
pub struct Contents {
    /// Those nearest the top first. If there are too many, the deepest are left out.
    pub files: Vec<File>,
    /// The paths of the directories and links in it, from the directory.
    pub others: Vec<String>,
    /// When the newest file in it was written, in nanoseconds since the epoch.
    pub modified: i64,
}

/// A regular file, or a link to one.
pub struct File {
    pub path: PathBuf,
    /// Its path from the directory.
    pub relative: String,
    pub name: String,
    pub stat: Stat,
    /// When it was created, if the file system knows.
    pub created: Option<i64>,
}

impl Contents {
    /// Lists and measures what is in `dir`, and opens no file.
    pub fn read(dir: &Path) -> io::Result<Self> {
        fresh::refresh(dir);
        let mut entries = Vec::new();
        for entry in WalkDir::new(dir).min_depth(1).max_depth(MAX_DEPTH) {
            entries.push(entry?);
        }
        entries.sort_by(|a, b| (a.depth(), a.file_name()).cmp(&(b.depth(), b.file_name())));
        entries.truncate(MAX_FILES);

        let mut contents = Self {
            files: Vec::new(),
            others: Vec::new(),
            modified: 0,
        };
        let measured = parallel::map(&entries, |entry| {
            disk::if_present(fresh::symlink_metadata(entry.path()))
        });
        for (entry, metadata) in entries.iter().zip(measured) {
            // A running trainer renames its temporary files while we look.
            let Some(mut metadata) = metadata? else {
                continue;
            };
            // A copy keeps the times of files and not those of directories, so a directory's time
            // counts only where its files are not looked at.
            if !metadata.is_dir() || entry.depth() == MAX_DEPTH {
                contents.modified = contents.modified.max(disk::modified(&metadata));
            }
            if metadata.is_symlink() {
                metadata = disk::metadata(entry.path())?.unwrap_or(metadata);
            }
            let relative = paths::text(disk::relative_to(entry.path(), dir));
            if metadata.is_file() {
                contents.add_file(entry.path(), relative, &metadata);
            } else if metadata.is_dir() || metadata.is_symlink() {
                contents.others.push(relative);
            }
        }
        Ok(contents)
    }

    /// The paths from the directory of all that it holds.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let files = self.files.iter().map(|file| file.relative.as_str());
        files.chain(self.others.iter().map(String::as_str))
    }

    /// The names directly below `prefix`, which is empty or ends with a slash.
    pub fn names_in(&self, prefix: &str) -> Vec<&str> {
        let below = self.paths().filter_map(|path| path.strip_prefix(prefix));
        below.filter(|name| !name.contains('/')).collect()
    }

    /// The files whose paths after `prefix` match `pattern`.
    pub fn matching(&self, prefix: &str, pattern: &NamePattern) -> Vec<&File> {
        let matches = |file: &&File| {
            let below = file.relative.strip_prefix(prefix);
            below.is_some_and(|path| pattern.matches(path))
        };
        self.files.iter().filter(matches).collect()
    }

    /// Whether it holds something other than pictures, text, logs and data.
    pub fn has_state(&self, rules: Rules) -> bool {
        self.files.iter().any(|file| rules.may_be_state(&file.name))
    }

    /// The files that its save wrote, with their steps masked. Those that were added long after,
    /// such as converted weights or the results of an evaluation, are left out.
    pub fn saved_files(&self, step: Option<u64>, rules: Rules) -> BTreeSet<String> {
        let conventions = rules.conventions;
        let is_saved = |file: &&File| {
            let name = Name::parse(&file.name, conventions);
            let has_usual_extension = !conventions.split(&file.name).1.is_empty();
            has_usual_extension
                && !conventions.is_temporary(&file.name)
                && !name.has(&conventions.words().extra)
                && !file
                    .relative
                    .split('/')
                    .any(|part| rules.may_be_data_beside_state(part))
        };
        let files: Vec<_> = self.files.iter().filter(is_saved).collect();
        let end = checkpoint::end_of_first_save(files.iter().map(|file| file.stat).collect());
        let mut counts = HashMap::new();
        for file in &files {
            *counts.entry(names::mask_numbers(&file.name)).or_insert(0) += 1;
        }
        let mut saved = BTreeSet::new();
        for file in files {
            if Some(file.stat.modified) > end {
                continue;
            }
            let masked = file.relative.split('/').map(|part| {
                // `model_200.pt` in `checkpoint-200` has the step. `rng_state_1.pth` in
                // `checkpoint-1` has a rank, and has siblings with other numbers.
                let has_step = Name::parse(part, conventions).number() == step
                    && counts.get(&names::mask_numbers(part)) == Some(&1);
                let mask = if has_step {
                    Mask::Changing
                } else {
                    Mask::Announced
                };
                names::mask_step(part, mask, conventions)
            });
            saved.insert(masked.collect::<Vec<_>>().join("/"));
        }
        saved
    }

    fn add_file(&mut self, path: &Path, relative: String, metadata: &Metadata) {
        self.files.push(File {
            path: path.to_owned(),
            relative,
            name: name_of(path),
            stat: metadata.into(),
            created: disk::created(metadata),
        });
    }
}

//! The older checkpoints of an ended training, which nothing in its own directory needs.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::paths;

use crate::checkpoint::Checkpoint;
use crate::disk;
use crate::inventory::Inventory;
use crate::names::{Name, Tier};
use crate::search::Search;

/// This much of a file is searched for names. PyTorch puts all that is not a tensor first.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;
const NOTE_EXTENSIONS: [&str; 4] = ["json", "txt", "yaml", "yml"];

impl Search {
    /// The numbered checkpoints that have at least `keep` usable ones after them in their family.
    ///
    /// One that may be the best or the final one is never among them, nor one that a pointer or a
    /// link names. Each is given as the paths that are only its own, its main one first.
    pub fn surplus(&self, keep: NonZeroUsize) -> Result<Vec<Vec<PathBuf>>> {
        let inventory = self.full_inventory()?;
        let mut counts = HashMap::new();
        let mut older = Vec::new();
        let mut kept = Vec::new();
        for checkpoint in &inventory.complete {
            let newer = counts.entry(checkpoint.family()).or_insert(0);
            if *newer >= keep.get() && self.is_routine(checkpoint, &inventory) {
                older.push(checkpoint);
            } else {
                kept.push(checkpoint);
            }
            *newer += 1;
        }
        if older.is_empty() {
            return Ok(Vec::new());
        }
        let notes = notes(&inventory)?;
        let mut needed = link_targets(&inventory)?;
        needed.extend(self.finished()?);
        let kept_files: HashSet<_> = kept.iter().flat_map(|it| it.files()).collect();
        let mut surplus = Vec::new();
        for checkpoint in older {
            let mut paths = checkpoint.saved_files();
            let is_needed = |path: &PathBuf| {
                let real = paths::real(path);
                needed
                    .iter()
                    .any(|it| it.starts_with(path) || it.starts_with(&real))
            };
            if !paths.iter().any(is_needed)
                && !kept_files.contains(&checkpoint.path)
                && !is_named_in(&notes, &checkpoint.name())
            {
                paths.retain(|path| !kept_files.contains(path));
                surplus.push(paths);
            }
        }
        Ok(surplus)
    }

    /// Whether it is one of a trainer's periodic saves, and nothing more.
    fn is_routine(&self, checkpoint: &Checkpoint, inventory: &Inventory) -> bool {
        let words = self.conventions.words();
        // A file that merely has a number may be a result.
        let is_surely_checkpoint = checkpoint.tier == Tier::Named
            || inventory
                .chosen()
                .is_some_and(|it| it.family() == checkpoint.family());
        let relative = disk::relative_to(&checkpoint.path, &self.dir);
        let is_special = |part: &std::ffi::OsStr| {
            let name = Name::parse(&part.to_string_lossy(), &self.conventions);
            name.has(&words.extra) || name.has(&words.r#final)
        };
        is_surely_checkpoint
            && checkpoint.is_training_state
            && checkpoint.number.is_some()
            && !checkpoint.is_fixed
            // Such files are the best few, and not the latest.
            && !checkpoint.parsed.has_metric
            && !relative.iter().any(is_special)
            && !self.finished.as_ref().is_some_and(|it| it.matches(relative))
            && !inventory.is_pointed_at(checkpoint)
    }
}

/// What the links in the searched directories lead to.
fn link_targets(inventory: &Inventory) -> Result<Vec<PathBuf>> {
    let mut targets = Vec::new();
    for dir in &inventory.directories {
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            if entry.file_type()?.is_symlink() {
                targets.extend(disk::real_path(&entry.path())?);
            }
        }
    }
    Ok(targets)
}

/// The texts in which a trainer may name its best checkpoint. transformers and Lightning do so
/// inside their newest one, and others in a small file.
fn notes(inventory: &Inventory) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for head in inventory.heads() {
        if head.is_directory {
            for path in small_files(&head.path)? {
                notes.push(start_of(&path)?);
            }
        } else {
            notes.push(start_of(&head.path)?);
        }
    }
    for dir in &inventory.directories {
        for path in small_files(dir)? {
            let says_best = |text: &str| text.to_lowercase().contains("best");
            let text = start_of(&path)?;
            // A log names every checkpoint.
            let lines = text
                .lines()
                .filter(|line| says_best(line) || says_best(&disk::name_of(&path)));
            notes.extend(lines.map(str::to_owned));
        }
    }
    Ok(notes)
}

fn small_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let path = entry.path();
        let is_note = path
            .extension()
            .is_none_or(|it| NOTE_EXTENSIONS.iter().any(|known| it == *known));
        if is_note && entry.file_type()?.is_file() && entry.metadata()?.len() <= MAX_SEARCHED_BYTES
        {
            paths.push(path);
        }
    }
    Ok(paths)
}

fn start_of(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    fs::File::open(path)?
        .take(MAX_SEARCHED_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// `checkpoint-10` is not named by `checkpoint-100`.
fn is_named_in(notes: &[String], name: &str) -> bool {
    notes.iter().any(|note| {
        let mut places = note.match_indices(name);
        places.any(|(start, _)| {
            !note[start + name.len()..].starts_with(|it: char| it.is_ascii_digit())
        })
    })
}

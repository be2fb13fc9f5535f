//! What a trainer has noted about its best checkpoint.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;

use crate::checkpoint::Checkpoint;
use crate::disk;
use crate::inventory::Inventory;

/// This much of a file is searched for names. PyTorch puts all that is not a tensor first.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;
const NOTE_EXTENSIONS: [&str; 4] = ["json", "txt", "yaml", "yml"];

/// The texts in which a trainer may name its best checkpoint.
pub struct BestNotes {
    /// The start of each newest checkpoint, where transformers and Lightning keep the name.
    in_checkpoints: Vec<String>,
    /// The parts of small files that are about something called "best".
    about_best: Vec<String>,
}

impl BestNotes {
    pub fn read(inventory: &Inventory) -> Result<Self> {
        let mut in_checkpoints = Vec::new();
        let mut note_dirs = inventory.directories.clone();
        for head in inventory.heads() {
            if head.is_directory {
                note_dirs.push(head.path.clone());
            } else {
                in_checkpoints.push(start_of(&head.path)?);
            }
        }
        let mut about_best = Vec::new();
        for dir in note_dirs {
            for path in small_files(&dir)? {
                let text = start_of(&path)?;
                if says_best(&disk::name_of(&path)) {
                    about_best.push(text);
                } else {
                    about_best.extend(lines_about_best(&text));
                }
            }
        }
        Ok(Self {
            in_checkpoints,
            about_best,
        })
    }

    /// Whether they have its name, or its number as in `best_epoch: 3`.
    pub fn mention(&self, checkpoint: &Checkpoint) -> bool {
        let name = checkpoint.name();
        let has_name = |note: &String| {
            // `checkpoint-10` is not named by `checkpoint-100`.
            let mut ends = note
                .match_indices(&name)
                .map(|(start, _)| &note[start + name.len()..]);
            ends.any(|rest| !rest.starts_with(|it: char| it.is_ascii_digit()))
        };
        let has_number = |note: &String| {
            let mut words = note.split(|it: char| !it.is_alphanumeric() && !"._-".contains(it));
            words.any(|word| word.trim_end_matches(".0").parse().ok() == checkpoint.number)
        };
        self.in_checkpoints
            .iter()
            .chain(&self.about_best)
            .any(has_name)
            || self.about_best.iter().any(has_number)
    }
}

fn says_best(text: &str) -> bool {
    text.to_lowercase().contains("best")
}

/// The lines with "best", and the blocks that such lines open. A log names every checkpoint.
fn lines_about_best(text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut block_indent = None;
    for line in text.lines() {
        let content = line.trim_start_matches([' ', '\t', '-']);
        let indent = line.len() - content.len();
        block_indent.take_if(|outer| indent <= *outer);
        if block_indent.is_some() || says_best(line) {
            lines.push(line.to_owned());
            if line.trim_end().ends_with([':', '{', '[']) {
                block_indent.get_or_insert(indent);
            }
        }
    }
    lines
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

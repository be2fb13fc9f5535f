//! Checking a checkpoint that is a directory.

use std::io;
use std::path::Path;

use fs_err as fs;
use serde_json::Value;
use walkdir::WalkDir;

use super::file::check_file;
use crate::disk::{self, name_of};
use crate::flaw::Flaw;
use crate::names;

/// The file that Hugging Face's `Trainer` writes last in each checkpoint.
pub const TRAINER_STATE: &str = "trainer_state.json";

/// How many levels of a checkpoint directory are looked at.
const MAX_DEPTH: usize = 4;

/// The extensions of pictures, text and logs, from which no training can resume.
const REPORT_EXTENSIONS: &[&str] = &[
    "png", "jpg", "jpeg", "gif", "svg", "pdf", "mp4", "wav", "html", "txt", "log", "out", "err",
    "csv", "json", "jsonl", "yaml",
];

/// How the names of the files in a checkpoint of Hugging Face's `Trainer` start.
const HUGGING_FACE_PREFIXES: &[&str] = &[
    "config.json",
    "generation_config",
    "model.safetensors",
    "model-0",
    "pytorch_model",
    "adapter_",
    "optimizer",
    "scheduler",
    "rng_state",
    "training_args",
    "tokenizer",
    "global_step",
    TRAINER_STATE,
];

/// What a checkpoint directory holds.
#[derive(Default)]
pub struct Contents {
    /// The entries of the directory itself, without those of the directories below it.
    pub names: Vec<String>,
    /// When the newest file in it was written, in nanoseconds since the epoch.
    pub modified: i64,
    /// It holds something other than pictures, text and logs.
    pub has_state: bool,
    /// The flaw of the first incomplete file of weights.
    file_flaw: Option<Flaw>,
}

impl Contents {
    /// Lists `dir`, and checks the files of weights in it.
    pub fn read(dir: &Path) -> io::Result<Self> {
        let mut contents = Self::default();
        for entry in WalkDir::new(dir).min_depth(1).max_depth(MAX_DEPTH) {
            let entry = entry?;
            let name = name_of(entry.path());
            let metadata = entry.metadata()?;
            if metadata.is_file() {
                contents.add_file(entry.path(), &name)?;
            }
            // A copy keeps the times of files and not those of directories, so a directory's time
            // counts only where its files are not looked at.
            if !metadata.is_dir() || entry.depth() == MAX_DEPTH {
                contents.modified = contents.modified.max(disk::modified(&metadata));
            }
            if entry.depth() == 1 {
                contents.names.push(name);
            }
        }
        Ok(contents)
    }

    /// The flaw of `dir`, whose contents these are, by the convention that its name and files show.
    pub fn check(&self, dir: &Path) -> io::Result<Option<Flaw>> {
        let name = name_of(dir);
        if name.contains(names::ORBAX_TEMPORARY) || name.starts_with("tmp-checkpoint-") {
            return Ok(Some(Flaw::TemporaryName));
        }
        if self.has_entry("checkpoint-is-incomplete.txt") {
            return Ok(Some(Flaw::MarkedIncomplete));
        }
        if self.has_entry_ending(".distcp") && !self.has_entry_ending(".metadata") {
            return Ok(Some(Flaw::NoMetadata));
        }
        if self.is_from_hugging_face(&name) && !has_valid_trainer_state(dir)? {
            return Ok(Some(Flaw::NoTrainerState));
        }
        if self.names.is_empty() {
            return Ok(Some(Flaw::Empty));
        }
        Ok(self.file_flaw.clone())
    }

    fn add_file(&mut self, path: &Path, name: &str) -> io::Result<()> {
        if !is_report(name) {
            self.has_state = true;
        }
        let is_weights = names::extension(name).is_some() || name.ends_with(".bin");
        if is_weights && self.file_flaw.is_none() {
            self.file_flaw = check_file(path)?.map(|flaw| flaw.in_file(name));
        }
        Ok(())
    }

    fn is_from_hugging_face(&self, dir_name: &str) -> bool {
        // Accelerate's checkpoints have the same names, but never a trainer_state.json.
        if !dir_name.starts_with("checkpoint-") || self.has_entry_starting("random_states_") {
            return false;
        }
        HUGGING_FACE_PREFIXES
            .iter()
            .any(|prefix| self.has_entry_starting(prefix))
    }

    fn has_entry(&self, wanted: &str) -> bool {
        self.names.iter().any(|name| name == wanted)
    }

    fn has_entry_starting(&self, prefix: &str) -> bool {
        self.names.iter().any(|name| name.starts_with(prefix))
    }

    fn has_entry_ending(&self, suffix: &str) -> bool {
        self.names.iter().any(|name| name.ends_with(suffix))
    }
}

/// Whether a file is by its name a picture, text or a log.
fn is_report(name: &str) -> bool {
    let extension = name.rsplit('.').next().unwrap_or_default();
    REPORT_EXTENSIONS.contains(&extension) || name.contains("tfevents")
}

fn has_valid_trainer_state(dir: &Path) -> io::Result<bool> {
    match disk::if_present(fs::read(dir.join(TRAINER_STATE))) {
        Ok(Some(json)) => Ok(serde_json::from_slice::<Value>(&json).is_ok()),
        Ok(None) => Ok(false),
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => Ok(false),
        Err(error) => Err(error),
    }
}

//! Whether a checkpoint file or directory was written to its end.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use serde_json::Value;

use super::names;

/// Why something is not a whole checkpoint.
pub type Flaw = String;

/// The files in a checkpoint directory.
#[derive(Default)]
pub struct Contents {
    /// Of the directory itself, not of those below.
    pub names: Vec<String>,
    pub modified: i64,
    /// It holds something other than pictures, text and logs.
    pub has_state: bool,
    flaw: Option<Flaw>,
}

const ZIP_START: &[u8] = b"PK\x03\x04";
const ZIP_END: &[u8] = b"PK\x05\x06";
const ZIP_END_LENGTH: usize = 22;
pub const TRAINER_STATE: &str = "trainer_state.json";

/// Nanoseconds since the epoch.
pub fn modified(metadata: &Metadata) -> i64 {
    metadata
        .mtime()
        .saturating_mul(1_000_000_000)
        .saturating_add(metadata.mtime_nsec())
}

/// An error means that the file could not be read, which says nothing against it.
pub fn file_flaw(path: &Path) -> io::Result<Option<Flaw>> {
    let file: File = fs_err::File::open(path)?.into();
    let size = file.metadata()?.len();
    let read = |offset: u64, length: u64| {
        let mut bytes = vec![0; length.min(size - offset) as usize];
        file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    };
    let head = read(0, 4096)?;
    let extension = path.extension().unwrap_or_default();
    let flaw = if size == 0 {
        Some("it is empty")
    } else if extension == "safetensors" {
        let header = head.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        let header = header.filter(|length| *length <= (size - 8).min(100 << 20));
        let data = header
            .map(|length| read(8, length))
            .transpose()?
            .and_then(|json| tensor_bytes(&json));
        header
            .zip(data)
            .is_none_or(|(header, data)| data > size - 8 - header)
            .then_some("its tensors are cut short")
    } else if head.starts_with(ZIP_START) || ZIP_START.starts_with(&head) {
        // Torch writes no comment, so the first, small read nearly always settles it.
        let ends =
            |length: u64| read(size.saturating_sub(length), length).map(|tail| has_zip_end(&tail));
        (!ends(64)? && !ends(66_000)?).then_some("its zip archive is cut short")
    } else {
        // A node that dies can leave a file's size on disk without its data.
        let is_torch = extension == "pth" || extension == "pt";
        (is_torch && head.iter().all(|byte| *byte == 0))
            .then_some("it starts with nothing but zeros")
    };
    Ok(flaw.map(String::from))
}

impl Contents {
    pub fn read(dir: &Path) -> io::Result<Self> {
        let mut contents = Self::default();
        contents.add(dir, 0)?;
        Ok(contents)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|held| held == name)
    }

    /// Judges the directory `dir` by the convention that its name and files show.
    pub fn flaw(&self, dir: &Path) -> Option<Flaw> {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        let any = |test: fn(&str) -> bool| self.names.iter().any(|name| test(name));
        let state_parses = || {
            fs::read(dir.join(TRAINER_STATE))
                .is_ok_and(|json| serde_json::from_slice::<Value>(&json).is_ok())
        };
        let is_accelerate = any(|name| name.starts_with("random_states_"));
        let is_hugging_face =
            name.starts_with("checkpoint-") && !is_accelerate && any(is_hugging_face_file);
        let flaw = if name.contains(".orbax-checkpoint-tmp") || name.starts_with("tmp-checkpoint-")
        {
            "it was never renamed to its final name"
        } else if self.has("checkpoint-is-incomplete.txt") {
            "it is marked incomplete"
        } else if any(|name| name.ends_with(".distcp")) && !any(|name| name.ends_with(".metadata"))
        {
            "it has no .metadata"
        } else if is_hugging_face && !state_parses() {
            "it has no whole trainer_state.json"
        } else if self.names.is_empty() {
            "it is empty"
        } else {
            return self.flaw.clone();
        };
        Some(flaw.into())
    }

    fn add(&mut self, dir: &Path, depth: u32) -> io::Result<()> {
        for entry in fs_err::read_dir(dir)? {
            let entry = entry?;
            let (name, metadata) = (
                entry.file_name().to_string_lossy().into_owned(),
                entry.metadata()?,
            );
            if metadata.is_dir() && depth < 3 {
                self.add(&entry.path(), depth + 1)?;
            } else if metadata.is_file() {
                let plain =
                    "png jpg jpeg gif svg pdf mp4 wav html txt log out err csv json jsonl yaml";
                let is_plain = plain
                    .split(' ')
                    .any(|kind| name.rsplit('.').next() == Some(kind));
                self.has_state |= !is_plain && !name.contains("tfevents");
                let is_weights = names::extension(&name).is_some() || name.ends_with(".bin");
                if self.flaw.is_none() && is_weights {
                    self.flaw = file_flaw(&entry.path())?.map(|flaw| format!("{name}: {flaw}"));
                }
            }
            if !metadata.is_dir() || depth == 3 {
                self.modified = self.modified.max(modified(&metadata));
            }
            if depth == 0 {
                self.names.push(name);
            }
        }
        Ok(())
    }
}

fn is_hugging_face_file(name: &str) -> bool {
    let starts = [
        "config.json",
        "generation_config",
        "model.safetensors",
        "model-0",
        "pytorch_model",
        "adapter_",
    ];
    let more = [
        "optimizer",
        "scheduler",
        "rng_state",
        "training_args",
        "tokenizer",
        "global_step",
        TRAINER_STATE,
    ];
    starts
        .iter()
        .chain(&more)
        .any(|start| name.starts_with(start))
}

fn has_zip_end(tail: &[u8]) -> bool {
    tail.windows(ZIP_END_LENGTH)
        .enumerate()
        .any(|(at, record)| {
            let comment = usize::from(u16::from_le_bytes([record[20], record[21]]));
            record.starts_with(ZIP_END) && at + ZIP_END_LENGTH + comment == tail.len()
        })
}

/// How many bytes of data a safetensors header promises.
fn tensor_bytes(header: &[u8]) -> Option<u64> {
    let tensors: serde_json::Map<String, Value> = serde_json::from_slice(header).ok()?;
    Some(
        tensors
            .values()
            .filter_map(|tensor| tensor["data_offsets"][1].as_u64())
            .max()
            .unwrap_or(0),
    )
}

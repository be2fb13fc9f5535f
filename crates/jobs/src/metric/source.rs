//! `FILE:KEY`: which files of a run hold a metric, and reading them.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, io};

use anyhow::{Error, Result};
use globset::{GlobBuilder, GlobMatcher};
use slurmline_core::options::Key;
use slurmline_core::run::Run;
use slurmline_core::{files, fresh, usage_error};
use walkdir::WalkDir;

use super::series::Series;
use super::{json, log, table};

/// Of a larger file, only this much of the end is read, and the first line.
const MAX_BYTES: u64 = 32 << 20;
const MAX_HEADING_BYTES: u64 = 1 << 20;

/// A number that each run writes.
#[derive(Clone, Debug)]
pub struct Metric {
    file: File,
    key: String,
}

#[derive(Clone, Debug)]
enum File {
    /// The log of rank 0.
    Log,
    Named(PathBuf),
    Glob(GlobMatcher),
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, key) = text.split_once(':').unwrap_or_default();
        let key = key.trim();
        if name.is_empty() || key.is_empty() {
            usage_error!(
                "`{text}` is not FILE:KEY",
                hint = "write it like metrics.csv:val_loss, or log:val_loss for the log"
            );
        }
        if name.starts_with(['/', '~']) {
            usage_error!(
                "{name} is the same file for every run",
                hint = "give its path inside a run directory"
            );
        }
        let file = if name == "log" {
            File::Log
        } else if name.contains(['*', '?', '[']) {
            let mut glob = GlobBuilder::new(name.trim_start_matches("./"));
            File::Glob(glob.literal_separator(true).build()?.compile_matcher())
        } else {
            File::Named(name.into())
        };
        Ok(Self {
            file,
            key: key.to_owned(),
        })
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file_name(), self.key)
    }
}

impl Metric {
    /// The part before the colon.
    pub fn file_name(&self) -> String {
        match &self.file {
            File::Log => "log".to_owned(),
            File::Named(path) => path.display().to_string(),
            File::Glob(matcher) => matcher.glob().to_string(),
        }
    }

    /// The part after it.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What `run` has written so far. It is empty if the file or the key is missing.
    pub fn read(&self, run: &Run, has_finished: bool) -> Result<Series> {
        let mut series = Series::default();
        for text in self.texts(run)? {
            if matches!(self.file, File::Log) {
                log::read(&text, &self.key, has_finished, &mut series);
            } else if json::is_json(&text) {
                json::read(&text, &self.key, &mut series);
            } else if !table::read(&text, &self.key, has_finished, &mut series) {
                log::read(&text, &self.key, has_finished, &mut series);
            }
        }
        Ok(series)
    }

    /// The keys that the file of `run` has, as far as its format tells. `None` if there is no file.
    pub fn keys_in(&self, run: &Run) -> Option<Vec<String>> {
        let text = self.texts(run).ok()?.pop()?;
        Some(match self.file {
            File::Log => Vec::new(),
            _ if json::is_json(&text) => json::keys(&text),
            _ => table::keys(&text),
        })
    }

    /// The contents of the run's files, oldest first.
    fn texts(&self, run: &Run) -> Result<Vec<String>> {
        // A trainer that saves elsewhere usually keeps its metrics there too.
        let elsewhere = || {
            run.job.settings_layer().text(Key::CheckpointDir)?;
            Some(run.dir.join(run.options().ok()?.checkpoint_dir.as_ref()?))
        };
        let mut texts = self.texts_in(&run.dir, run)?;
        if texts.is_empty()
            && let Some(dir) = elsewhere()
        {
            texts = self.texts_in(&dir, run)?;
        }
        Ok(texts)
    }

    fn texts_in(&self, dir: &Path, run: &Run) -> Result<Vec<String>> {
        let paths = match &self.file {
            File::Log => vec![run.files().rank_log(0)],
            File::Named(path) => vec![dir.join(path)],
            File::Glob(matcher) => matches(dir, matcher),
        };
        let mut texts = Vec::new();
        for path in paths {
            texts.extend(files::optional(read_text(&path))?);
        }
        Ok(texts)
    }
}

/// The files below `dir` that match, oldest first. Lightning begins a new one at each restart.
fn matches(dir: &Path, matcher: &GlobMatcher) -> Vec<PathBuf> {
    let glob = matcher.glob().glob();
    let depth = if glob.contains("**") {
        usize::MAX
    } else {
        glob.split('/').count()
    };
    let mut found = Vec::new();
    for entry in WalkDir::new(dir).max_depth(depth).into_iter().flatten() {
        if entry
            .path()
            .strip_prefix(dir)
            .is_ok_and(|it| matcher.is_match(it))
            && let Ok(metadata) = fresh::metadata(entry.path())
            && metadata.is_file()
        {
            found.push((metadata.modified().ok(), entry.into_path()));
        }
    }
    found.sort();
    found.into_iter().map(|(_, path)| path).collect()
}

fn read_text(path: &Path) -> io::Result<String> {
    let metadata = fresh::metadata(path)?;
    // Opening a named pipe would wait for ever.
    if !metadata.is_file() {
        return Err(io::Error::other(format!(
            "{} is not a file",
            path.display()
        )));
    }
    let mut file = fs_err::File::open(path)?;
    let mut bytes = Vec::with_capacity(metadata.len().min(MAX_BYTES) as usize + 1);
    if metadata.len() > MAX_BYTES + MAX_HEADING_BYTES {
        file.by_ref()
            .take(MAX_HEADING_BYTES)
            .read_to_end(&mut bytes)?;
        bytes.truncate(end_of_first_line(&bytes));
        let heading = bytes.len();
        file.seek(SeekFrom::Start(metadata.len() - MAX_BYTES))?;
        file.read_to_end(&mut bytes)?;
        bytes.drain(heading..heading + end_of_first_line(&bytes[heading..]));
    } else {
        file.read_to_end(&mut bytes)?;
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn end_of_first_line(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .position(|byte| *byte == b'\n')
        .map_or(0, |it| it + 1)
}

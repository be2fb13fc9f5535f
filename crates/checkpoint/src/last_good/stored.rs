//! The copies in `slurmline/last-good/`.
//!
//! Each is a directory that appears by one rename, and whose files are never written again. Of
//! several copies of one checkpoint the latest counts, so the older one is removed afterwards.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use serde::{Deserialize, Serialize};
use slurmline_core::store::{self, CopyDir, RunDir};
use slurmline_core::{files, fresh};

use super::file_set::{FileSet, Stats};
use crate::disk;
use crate::integrity::Stat;

/// One copy of one checkpoint.
#[derive(Clone, Debug)]
pub struct StoredCopy {
    pub dir: PathBuf,
    pub contents: Contents,
}

/// What a copy holds. Paths are relative to the copy's files, and to the originals' base.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Contents {
    /// Greater than that of the copy which this one replaces. The nodes' clocks may differ.
    pub serial: u64,
    /// The checkpoint first, then its parts.
    pub members: Vec<PathBuf>,
    pub files: BTreeMap<PathBuf, CopiedFile>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct CopiedFile {
    #[serde(flatten)]
    pub stat: Stat,
    /// Whether it had been rewritten each time that a new copy was made. `None` in the first copy.
    pub in_every_save: Option<bool>,
}

/// What has been learnt about the original since the copy was made.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// The trainer was killed in a save, and left these files.
    Cut(Stats),
    /// These files were not copied, because a save may have been under way.
    Doubted(Stats),
    /// A restore has begun with these files in place, and has not ended.
    Restoring(Stats),
    /// It was whole when its job ended. If it has been removed or rearranged, the user did that.
    WholeAtEnd,
}

impl Contents {
    /// The checkpoint that was copied.
    pub fn checkpoint(&self) -> &Path {
        &self.members[0]
    }

    pub fn stats(&self) -> Stats {
        let files = self.files.iter();
        files
            .map(|(path, file)| (path.clone(), file.stat))
            .collect()
    }

    /// When its last file was written, in nanoseconds since the epoch.
    pub fn modified(&self) -> i64 {
        let times = self.files.values().map(|file| file.stat.modified);
        times.max().unwrap_or(0)
    }
}

impl StoredCopy {
    /// The latest copy of each checkpoint of the run. Another user sees none.
    pub fn latest(run_dir: RunDir) -> Result<Vec<Self>> {
        let mut copies = Vec::new();
        for dir in entries(&run_dir.last_good())? {
            if !is_temporary(&dir) {
                copies.extend(Self::read(dir)?);
            }
        }
        copies.sort_by_key(|copy| copy.contents.serial);
        let mut latest = BTreeMap::new();
        for copy in copies {
            latest.insert(copy.contents.checkpoint().to_owned(), copy);
        }
        Ok(latest.into_values().collect())
    }

    /// The directory below which its files have the relative paths of the originals.
    pub fn root(&self) -> PathBuf {
        CopyDir::new(&self.dir).files()
    }

    pub fn file_set(&self) -> Result<FileSet> {
        FileSet::list(&self.root(), &self.contents.members)
    }

    pub fn note(&self) -> Result<Option<Note>> {
        let json = disk::if_present(fresh::read(&CopyDir::new(&self.dir).note()))?;
        Ok(json.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    pub fn set_note(&self, note: &Note) -> Result<()> {
        files::replace(&CopyDir::new(&self.dir).note(), serde_json::to_vec(note)?)
    }

    pub fn remove_note(&self) -> Result<()> {
        Ok(files::remove(&CopyDir::new(&self.dir).note())?)
    }

    /// `None` if it is not ours to read, has just been replaced, or was damaged by a power cut.
    fn read(dir: PathBuf) -> Result<Option<Self>> {
        let json = match disk::if_present(fresh::read(&CopyDir::new(&dir).contents())) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
            other => other?,
        };
        let contents = json.and_then(|json| serde_json::from_slice::<Contents>(&json).ok());
        match contents {
            Some(contents) if !contents.members.is_empty() => Ok(Some(Self { dir, contents })),
            _ => Ok(None),
        }
    }
}

/// Removes the copies that have been replaced, and what a kill has left of others.
pub fn remove_stale(run_dir: RunDir) -> Result<()> {
    let latest = StoredCopy::latest(run_dir)?;
    for dir in entries(&run_dir.last_good())? {
        if !latest.iter().any(|copy| copy.dir == dir) {
            discard(&dir)?;
        }
    }
    Ok(())
}

/// Removes what a kill has left of our unfinished copies in `dir`.
pub fn remove_temporaries(dir: &Path) -> Result<()> {
    for path in entries(dir)? {
        if is_temporary(&path) {
            files::remove(&path)?;
        }
    }
    Ok(())
}

/// Removes a directory of ours. It is renamed first, so that a kill cannot leave a part of it.
pub fn discard(dir: &Path) -> Result<()> {
    let doomed = store::temporary_sibling(dir);
    disk::if_present(fs::rename(dir, &doomed))?;
    Ok(files::remove(&doomed)?)
}

/// What is in `dir`, which need not exist.
pub fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in disk::if_present(fresh::read_dir(dir))?
        .into_iter()
        .flatten()
    {
        paths.push(entry?.path());
    }
    Ok(paths)
}

pub fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(store::is_temporary_name)
}

//! Finding the file that shows that a training is finished.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::glob::Pattern;

use crate::checkpoint::Checked;
use crate::integrity::Contents;
use crate::ledger::Ledger;
use crate::{disk, scan};

/// An empty file with one of these extensions, or with none, is a marker.
const MARKER_EXTENSIONS: &[&str] = &[
    "done", "finished", "complete", "flag", "ok", "marker", "txt",
];

/// The first path under `dir` that `pattern` matches, and that the run itself wrote to its end.
pub fn find(dir: &Path, pattern: &Pattern) -> Result<Option<PathBuf>> {
    let found = scan::scan(dir, Some(pattern))?;
    let ledger = Ledger::read(dir)?;

    let mut proofs = Vec::new();
    for checkpoint in found.complete {
        if !ledger.is_unchanged_copy(&checkpoint) && holds_weights(&checkpoint.path)? {
            proofs.push(checkpoint.path);
        }
    }
    for incomplete in found.incomplete {
        let checkpoint = incomplete.checkpoint;
        if !ledger.is_unchanged_copy(&checkpoint) && is_marker(&checkpoint.path)? {
            proofs.push(checkpoint.path);
        }
    }
    for pointer in found.pointers {
        let matches = pattern.matches(disk::relative_to(&pointer.path, dir));
        if pointer.is_link && matches && leads_to_complete(&pointer.path)? {
            proofs.push(pointer.path);
        }
    }
    Ok(proofs.into_iter().min())
}

/// A directory with only a config file or logs in it is not yet a final model.
fn holds_weights(path: &Path) -> io::Result<bool> {
    if disk::is_file(path)? {
        return Ok(true);
    }
    let contents = disk::if_present(Contents::read(path))?;
    Ok(contents.is_some_and(|contents| contents.has_state))
}

/// Whether `path` is empty on purpose: `touch DONE` is a marker, an empty `model_final.npz` is not.
fn is_marker(path: &Path) -> io::Result<bool> {
    if let Some(extension) = path.extension()
        && !MARKER_EXTENSIONS.iter().any(|known| extension == *known)
    {
        return Ok(false);
    }
    let metadata = disk::metadata(path)?;
    Ok(metadata.is_some_and(|file| file.is_file() && file.len() == 0))
}

fn leads_to_complete(link: &Path) -> io::Result<bool> {
    let checked = disk::if_present(Checked::read(link))?;
    Ok(checked.is_some_and(|checked| checked.flaw.is_none()))
}

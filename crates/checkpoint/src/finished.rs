//! Finding the file that shows that a training is finished.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::checkpoint::Checkpoint;
use crate::disk;
use crate::names::{self, Extension};
use crate::scan::{self, Contents, Context};

/// The first path under `dir` that the context selects, and that the run itself wrote to its end.
pub fn find(dir: &Path, context: Context) -> Result<Option<PathBuf>> {
    let found = scan::scan(dir, context)?;

    let mut proofs = Vec::new();
    for checkpoint in found.complete {
        if !checkpoint.carried && holds_weights(&checkpoint, context)? {
            proofs.push(checkpoint.path);
        }
    }
    for incomplete in found.incomplete {
        let checkpoint = incomplete.checkpoint;
        if !checkpoint.carried && is_marker(&checkpoint.path)? {
            proofs.push(checkpoint.path);
        }
    }
    for pointer in found.pointers {
        let matches = context.rules.selects(disk::relative_to(&pointer.path, dir));
        if pointer.is_link
            && matches
            && let Some(target) = &pointer.target
            && is_own_and_usable(target, context)?
        {
            proofs.push(pointer.path);
        }
    }
    Ok(proofs.into_iter().min())
}

/// A directory with only a config file or logs in it is not yet a final model.
fn holds_weights(checkpoint: &Checkpoint, context: Context) -> io::Result<bool> {
    if !checkpoint.is_directory {
        return Ok(true);
    }
    let contents = disk::if_present(Contents::read(&checkpoint.path))?;
    let is_more_than_text = |name: &str| {
        let extension = context.rules.conventions.extension(name);
        !matches!(extension, Extension::Report | Extension::Settings)
            && (extension.is_binary() || context.rules.may_be_state(name))
    };
    let files = contents.map(|contents| contents.files).unwrap_or_default();
    Ok(files.iter().any(|file| is_more_than_text(&file.name)))
}

/// Whether `path` is empty on purpose: `touch DONE` is a marker, an empty `model_final.npz` is not.
fn is_marker(path: &Path) -> io::Result<bool> {
    if path.extension().is_some() && !names::has_marker_extension(&disk::name_of(path)) {
        return Ok(false);
    }
    let metadata = disk::metadata(path)?;
    Ok(metadata.is_some_and(|file| file.is_file() && file.len() == 0))
}

fn is_own_and_usable(path: &Path, context: Context) -> io::Result<bool> {
    let checked = disk::if_present(scan::check_one(path, context))?;
    Ok(checked.is_some_and(|checked| checked.flaw.is_none() && !checked.checkpoint.carried))
}

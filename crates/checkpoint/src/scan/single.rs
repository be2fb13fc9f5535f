//! Checking one path that a user or a pointer names.

use std::io;
use std::path::Path;

use slurmline_core::fresh;

use super::contents::Contents;
use super::context::Context;
use super::directory::{self, Candidate, Surroundings};
use super::file_family::{check_save, marker_beside};
use super::listing::Listing;
use super::saves;
use crate::checkpoint::Checked;
use crate::disk::{name_of, parent_of};
use crate::names::{Conventions, DirectoryKind, Place, Selection};

/// Checks the file or directory at `path` as a checkpoint, whatever its name.
pub fn check_one(path: &Path, context: Context) -> io::Result<Checked> {
    let text = name_of(path);
    let mut context: Context = context;
    context.rules.selection = Selection::Exactly(&text);
    let rules = context.rules;
    let is_dir = fresh::metadata(path)?.is_dir();
    let mut listing = match Listing::read(parent_of(path)) {
        // Another user's directory may be open only to those who know a name in it.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Listing::default(),
        other => other?,
    };
    listing.dir = parent_of(path).to_owned();
    let nowhere = Path::new("");

    if is_dir {
        let (kind, name) = rules.directory(nowhere, &text, Place::Plain);
        let is_temporary = rules.conventions.is_temporary(&text) && name.number().is_some();
        let candidate = Candidate {
            path: path.to_owned(),
            kind: if is_temporary {
                DirectoryKind::Temporary
            } else {
                kind
            },
            name,
        };
        let around = Surroundings {
            place: Place::Plain,
            earlier: &[],
            marker: marker_beside(&text, &listing, rules.conventions),
            is_pointed_at: true,
        };
        return directory::check(&candidate, &Contents::read(path)?, around, context);
    }

    let mut files = saves::candidates(&listing.files, nowhere, Place::Plain, rules);
    files.retain(|file| !file.is_selected);
    files.extend(rules.file(nowhere, &text, Place::Plain));
    let families = saves::families(files, rules);
    let save = families.first().and_then(|family| family.saves.first());
    let save = save.ok_or(io::ErrorKind::InvalidFilename)?;
    check_save(save, &[], &listing, context)
}

/// Whether `dir` holds the files by which a convention knows one of its checkpoints.
pub fn is_one_checkpoint(dir: &Path, conventions: &Conventions) -> io::Result<bool> {
    let listing = Listing::read(dir)?;
    let names: Vec<_> = listing.names().collect();
    Ok(!conventions.of_directory(&name_of(dir), &names).is_empty())
}

//! Putting a copy in the place of a damaged checkpoint.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::report::Reporter;
use slurmline_core::{clock, files, store};

use super::damage::Damaged;
use super::file_set::{FileSet, create_private_dir};
use super::place::LastGood;
use super::stored::{self, Note};
use crate::disk::{self, name_of, parent_of};

impl LastGood {
    /// Moves each damaged checkpoint aside, and restores it from its copy or from a newer twin.
    /// After a kill or an error at any point, calling it again does the rest.
    pub(crate) fn restore(&self, reporter: &dyn Reporter) -> Result<()> {
        if self.copies()?.is_empty() {
            return Ok(());
        }
        for Damaged { copy, twin, .. } in self.damaged(&self.originals()?)? {
            copy.set_note(&Note::Restoring(self.original_stats(&copy)?))?;
            let original = self.original(&copy);
            let source = if let Some(twin) = twin {
                replace(&original, &twin, reporter)?;
                name_of(&twin)
            } else {
                self.restore_members(&copy.root(), &copy.contents.members, reporter)?;
                let saved = copy.contents.modified() / disk::NANOSECONDS;
                format!("its last good copy, saved {}", clock::stamp(saved as f64))
            };
            reporter.note(&format!("restored {} from {source}", original.display()));
        }
        for copy in self.copies()? {
            if matches!(copy.note()?, Some(Note::Restoring(_))) {
                copy.remove_note()?;
            }
        }
        self.reopen()
    }

    /// Makes each of `members` the same as it is below `root`.
    pub(super) fn restore_members(
        &self,
        root: &Path,
        members: &[PathBuf],
        reporter: &dyn Reporter,
    ) -> Result<()> {
        for member in members {
            let stats_in = |base| {
                let set = FileSet::list(base, std::slice::from_ref(member));
                set.map(|set| set.stats())
            };
            if stats_in(root)? != stats_in(self.base())? {
                replace(&self.base().join(member), &root.join(member), reporter)?;
            }
        }
        Ok(())
    }
}

/// Puts a copy of `source` at `path`. It is no hard link, since the trainer will overwrite it.
fn replace(path: &Path, source: &Path, reporter: &dyn Reporter) -> Result<()> {
    fs::create_dir_all(parent_of(path))?;
    stored::remove_temporaries(parent_of(path))?;
    let name = PathBuf::from(source.file_name().unwrap_or_default());
    let temporary = store::temporary_sibling(path);
    let swap = || {
        create_private_dir(&temporary)?;
        let set = FileSet::list(parent_of(source), std::slice::from_ref(&name))?;
        set.copy_to(&temporary, &|| false)?;
        move_aside(path, reporter)?;
        Ok(fs::rename(temporary.join(&name), path)?)
    };
    let result = swap();
    files::remove(&temporary)?;
    result
}

/// Moves whatever is at `path` to where no search and no trainer finds it.
pub(super) fn move_aside(path: &Path, reporter: &dyn Reporter) -> Result<()> {
    if disk::if_present(fs::symlink_metadata(path))?.is_none() {
        return Ok(());
    }
    let aside = store::incomplete_checkpoint_dir(path);
    fs::create_dir_all(&aside)?;
    fs::rename(path, aside.join(path.file_name().unwrap_or_default()))?;
    reporter.note(&format!("moved {} to {}", path.display(), aside.display()));
    Ok(())
}

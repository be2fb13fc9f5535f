//! Keeping a checkpoint that a trainer was offered and did not load, and putting it back.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use fs_err as fs;
use serde::{Deserialize, Serialize};
use slurmline_core::convention::Spelling;
use slurmline_core::files;
use slurmline_core::report::Reporter;
use slurmline_core::store::{self, RunDir};

use super::file_set::{FileSet, create_private_dir};
use super::keep::{Offered, check_room};
use super::place::LastGood;
use super::{restore, stored};
use crate::disk::{self, parent_of};

/// The order to undo all that an attempt saved.
#[derive(Deserialize, Serialize)]
struct PutBack {
    /// The files and directories that are kept.
    members: Vec<PathBuf>,
    /// What was written after this time, in nanoseconds since the epoch, is the attempt's.
    last_write: i64,
}

/// The directory with the checkpoint that is still to be put back into `run_dir`, if there is one.
pub fn pending_put_back(run_dir: &Path) -> Result<Option<PathBuf>> {
    for dir in stored::entries(&RunDir::new(run_dir).all_not_loaded())? {
        if !stored::is_temporary(&dir) && disk::exists(&store::put_back_order(&dir))? {
            return Ok(Some(dir));
        }
    }
    Ok(None)
}

impl LastGood {
    /// Makes `dir`, which holds what was `offered` as the run directory did. It appears whole or
    /// not at all.
    ///
    /// With `is_to_be_put_back`, the next [`put_back`](Self::put_back) undoes the attempt's saves.
    pub fn keep_not_loaded(
        &self,
        offered: &Offered,
        dir: &Path,
        is_to_be_put_back: bool,
    ) -> Result<()> {
        fs::create_dir_all(parent_of(dir))?;
        stored::remove_temporaries(parent_of(dir))?;
        files::replace_with(dir, |dir| {
            create_private_dir(dir)?;
            let members = self.copy_offered(offered, dir)?;
            self.copy_pointers(offered, dir)?;
            if is_to_be_put_back {
                let order = PutBack {
                    members,
                    last_write: offered.last_write,
                };
                fs::write(store::put_back_order(dir), serde_json::to_vec(&order)?)?;
            }
            Ok(())
        })
    }

    /// Moves aside what an attempt saved without having loaded, and restores what it was offered,
    /// if that has been ordered. No trainer may be running. It can be repeated after a kill.
    pub fn put_back(&self, reporter: &dyn Reporter) -> Result<()> {
        let Some(dir) = pending_put_back(self.run_dir().path())? else {
            return Ok(());
        };
        let order_file = store::put_back_order(&dir);
        let Some(order) = files::read_json::<PutBack>(&order_file)? else {
            return Ok(());
        };
        for copy in self.copies()? {
            if copy.contents.modified() > order.last_write {
                stored::discard(&copy.dir)?;
            }
        }
        self.restore_members(&dir, &order.members, reporter)?;
        let inventory = self.all_originals()?;
        for young in inventory.complete.iter().chain(&inventory.incomplete) {
            let relative = disk::relative_to(&young.path, self.base());
            if young.modified > order.last_write && !order.members.iter().any(|it| it == relative) {
                for path in young.saved_files().iter().rev() {
                    restore::move_aside(path, reporter)?;
                }
            }
        }
        reporter.note("put back the checkpoint that was not loaded");
        Ok(files::remove(&order_file)?)
    }

    /// Returns the members that were copied. One checkpoint is enough, if the others are lost.
    fn copy_offered(&self, offered: &Offered, dir: &Path) -> Result<Vec<PathBuf>> {
        let mut members = Vec::new();
        let mut first_error = None;
        for set in offered.in_place.iter().chain(&offered.numbered) {
            match self.copy_as_offered(set, dir) {
                Ok(copied) => members.extend(copied),
                Err(error) => {
                    for member in set.members() {
                        files::remove(&dir.join(member))?;
                    }
                    first_error.get_or_insert(error);
                }
            }
        }
        match first_error {
            Some(error) if members.is_empty() => Err(error),
            None if members.is_empty() => bail!("it is outside the checkpoint directory"),
            _ => Ok(members),
        }
    }

    fn copy_as_offered(&self, set: &FileSet, dir: &Path) -> Result<Vec<PathBuf>> {
        let is_unchanged = set.is_unchanged()?;
        // An older copy is better than none.
        if let Some(copy) = self.copy_of(set)?
            && (copy.contents.stats() == set.stats() || !is_unchanged)
        {
            copy.file_set()?.link_to(dir)?;
            return Ok(copy.contents.members);
        }
        if !is_unchanged {
            bail!("it was overwritten before it could be copied");
        }
        check_room(dir, set.size())?;
        set.copy_to(dir, &|| false)?;
        Ok(set.members().to_owned())
    }

    /// Some trainers find their checkpoint only through its pointer.
    fn copy_pointers(&self, offered: &Offered, dir: &Path) -> Result<()> {
        for pointer in &offered.pointers {
            if let Some(target) = &pointer.target
                && let Ok(target) = target.strip_prefix(self.base())
                && let Ok(path) = pointer.path.strip_prefix(self.base())
                && disk::exists(&dir.join(target))?
            {
                fs::create_dir_all(parent_of(&dir.join(path)))?;
                // A whole path has to name the place where the trainer will look for it.
                let is_whole_path = !pointer.is_link && pointer.spelling == Some(Spelling::Path);
                let root = if is_whole_path { self.base() } else { dir };
                pointer.write_like(&dir.join(path), &root.join(target), &self.conventions)?;
            }
        }
        Ok(())
    }
}

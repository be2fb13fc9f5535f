//! The directory on a node's disk that holds one owner's copies.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use rustix::process::geteuid;
use slurmline_core::report::Reporter;
use slurmline_core::store::{self, StageDir, StageRoot};
use slurmline_core::{fail, files, paths};

use super::source::Source;
use super::turn::Turn;
use super::{copy, unpack};
use crate::key;

/// The variables that name a node's own disk, best first.
const DISK_VARIABLES: &[&str] = &["SLURM_TMPDIR", "TMPDIR"];
const FALLBACK_DISK: &str = "/tmp";
const SOURCE_KEY_DIGITS: usize = 12;
const ONLY_OWNER: u32 = 0o700;

/// One owner's directory on this node's disk. The owner is usually a job.
#[derive(Clone, Debug)]
pub struct Scratch {
    root: StageRoot,
    dir: StageDir,
}

impl Scratch {
    /// The directory of `owner` under `--stage-dir`, or else on the node's usual disk.
    /// Nothing is created yet.
    pub fn new(stage_dir: Option<&Path>, owner: &str) -> Self {
        let disk = stage_dir.map_or_else(usual_disk, Path::to_owned);
        let root = StageRoot::new(&disk, geteuid().as_raw(), &paths::hostname());
        Self {
            dir: root.owned_by(owner),
            root,
        }
    }

    /// The directory that holds the directories of all this user's owners, if it exists and is
    /// this user's. Anyone can create that name in /tmp, also as a link.
    pub fn base(&self) -> Option<&Path> {
        let base = self.root.path();
        let metadata = base.symlink_metadata().ok()?;
        if !metadata.is_dir() || metadata.uid() != geteuid().as_raw() {
            return None;
        }
        Some(base)
    }

    /// Creates the owner's directory, unless it exists.
    pub fn create(&self) -> Result<&StageDir> {
        let base = self.root.path();
        fs::create_dir_all(base.parent().unwrap_or(base))
            .context("choose another directory with --stage-dir")?;
        let created = DirBuilder::new().mode(ONLY_OWNER).create(base);
        if self.base().is_none() {
            let cause = match created {
                Ok(()) => "it belongs to another user".to_owned(),
                Err(error) => error.to_string(),
            };
            fail!(
                "cannot create {} for this user alone: {cause}",
                base.display(),
                hint = "choose another directory with --stage-dir"
            );
        }
        fs::create_dir_all(self.dir.path())?;
        Ok(&self.dir)
    }

    /// The path of the copy of `source`, which is made unless it is there.
    ///
    /// Of several callers one copies, and the others wait. If that one dies, the next takes over.
    pub fn stage(&self, source: &Source, reporter: &dyn Reporter) -> Result<PathBuf> {
        self.create()?;
        let copy_dir = self.copy_dir(source);
        if !copy_dir.exists() {
            let _turn = Turn::take(&copy_dir)?;
            if !copy_dir.exists() {
                make_copy(source, &copy_dir, reporter)
                    .with_context(|| format!("cannot stage {}", source.path.display()))?;
            }
        }
        Ok(copy_dir.join(source.copy_name()))
    }

    /// Whether there is a copy of `source`, and something in `source` has changed since.
    pub fn is_outdated(&self, source: &Source) -> bool {
        // The directory that holds the copy was last written to when the copying began.
        match self.copy_dir(source).metadata() {
            Ok(copy_dir) => source.changed_after(&copy_dir),
            Err(_) => false,
        }
    }

    /// Removes the copy of `source`, or the copy that `source` is. False if there was none.
    pub fn clean(&self, source: &Source) -> Result<bool> {
        let copy_dir = match source.path.parent() {
            Some(dir) if dir.parent() == Some(self.dir.path()) => dir.to_owned(),
            _ => self.copy_dir(source),
        };
        if self.base().is_none() || !copy_dir.exists() {
            return Ok(false);
        }
        let _turn = Turn::take(&copy_dir)?;
        discard(&copy_dir)?;
        // This fails, as it should, while the owner has other copies.
        let _ = fs::remove_dir(self.dir.path());
        Ok(true)
    }

    /// Removes all that this owner has on the node.
    pub fn remove(&self) -> Result<()> {
        if self.base().is_some() {
            discard(self.dir.path())?;
        }
        Ok(())
    }

    /// The directory that holds the copy of `source`, and exists only once that is complete.
    fn copy_dir(&self, source: &Source) -> PathBuf {
        let source_key = key::of_path(&source.path, SOURCE_KEY_DIGITS);
        if source.unpack {
            self.dir.unpacked(&source_key)
        } else {
            self.dir.copy(&source_key)
        }
    }
}

/// Removes a directory of ours, if it is there.
///
/// It is renamed first, so that a kill halfway leaves nothing that looks complete.
pub fn discard(dir: &Path) -> Result<()> {
    let renamed = store::removing_path(dir);
    files::remove(&renamed)?;
    if files::optional(fs::rename(dir, &renamed))?.is_some() {
        files::remove(&renamed)?;
    }
    Ok(())
}

fn usual_disk() -> PathBuf {
    for name in DISK_VARIABLES {
        if let Some(dir) = paths::variable(name)
            && Path::new(&dir).is_dir()
        {
            return dir.into();
        }
    }
    FALLBACK_DISK.into()
}

/// Makes `copy_dir` with the copy of `source` in it. After an error, nothing is left of it.
fn make_copy(source: &Source, copy_dir: &Path, reporter: &dyn Reporter) -> Result<()> {
    source.check()?;
    let unfinished = store::unfinished_copy_path(copy_dir);
    // A process that was killed may have left one.
    discard(&unfinished)?;
    let result = fill_and_rename(source, &unfinished, copy_dir, reporter);
    discard(&unfinished)?;
    result
}

fn fill_and_rename(
    source: &Source,
    unfinished: &Path,
    copy_dir: &Path,
    reporter: &dyn Reporter,
) -> Result<()> {
    fs::create_dir(unfinished)?;
    let target = unfinished.join(source.copy_name());
    if source.unpack {
        unpack::unpack(&source.path, &target, reporter)?;
    } else {
        copy::copy(&source.path, &target, reporter)?;
    }
    fs::rename(unfinished, copy_dir)?;
    Ok(())
}

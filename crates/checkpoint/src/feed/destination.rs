//! The copies of a feed's checkpoints, which their trainer cannot overwrite or remove.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::audience::Audience;
use slurmline_core::{clock, files, store};

use crate::checkpoint::Checkpoint;
use crate::last_good::{FileSet, MAX_HELD_FILES};

const HASH_DIGITS: usize = 8;

/// Where the copies go. Each gets a directory of its own, and keeps its name in there.
#[derive(Clone, Debug)]
pub struct Destination {
    /// The directory for all of them. It exists.
    pub dir: PathBuf,
    /// How the names of this job's start.
    pub prefix: String,
}

/// A copy that nobody has been told of. Dropping it removes it.
pub struct HiddenCopy {
    hidden: PathBuf,
    place: PathBuf,
}

impl Destination {
    /// Copies `files`, which are those of `checkpoint`, unless an earlier call has.
    pub(super) fn copy(
        &self,
        checkpoint: &Checkpoint,
        files: &mut FileSet,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<HiddenCopy> {
        let place = self.place_of(checkpoint);
        let copy = HiddenCopy {
            hidden: store::temporary_sibling(&place),
            place,
        };
        if !copy.place.is_dir() {
            if files.file_count() <= MAX_HELD_FILES {
                files.hold()?;
            }
            fs::create_dir(&copy.hidden)?;
            Audience::for_copy(&checkpoint.path, &self.dir)?.restrict(&copy.hidden)?;
            files.copy_to(&copy.hidden, should_stop)?;
        }
        Ok(copy)
    }

    /// The same for the same save, so that following a job again copies nothing twice.
    fn place_of(&self, checkpoint: &Checkpoint) -> PathBuf {
        let time = clock::stamp(checkpoint.time()).replace(['-', ':'], "");
        let save = format!("{} {}", checkpoint.modified, checkpoint.path.display());
        let hash = blake3::hash(save.as_bytes()).to_hex();
        self.dir
            .join(format!("{}-{time}-{}", self.prefix, &hash[..HASH_DIGITS]))
    }
}

impl HiddenCopy {
    /// Gives it its name, and returns its directory.
    pub fn reveal(&self) -> Result<&Path> {
        match fs::rename(&self.hidden, &self.place) {
            // Another follower may have been quicker.
            Err(error) if !self.place.is_dir() => Err(error.into()),
            _ => Ok(&self.place),
        }
    }
}

impl Drop for HiddenCopy {
    fn drop(&mut self) {
        let _ = files::remove(&self.hidden);
    }
}

impl Checkpoint {
    /// Copies it to `destination` now, and describes the copy.
    pub fn copied_to(&self, destination: &Destination) -> Result<Self> {
        let copy = destination.copy(self, &mut self.file_set()?, &|| false)?;
        Ok(self.as_copy_in(copy.reveal()?))
    }

    pub(super) fn as_copy_in(&self, dir: &Path) -> Self {
        Self {
            path: dir.join(self.name()),
            ..self.clone()
        }
    }

    /// Its files as they are now, relative to the directory that it is in.
    pub(super) fn file_set(&self) -> Result<FileSet> {
        let base = crate::disk::parent_of(&self.path);
        let saved = self.saved_files();
        let members = saved.iter().flat_map(|path| path.strip_prefix(base));
        FileSet::list(base, &Vec::from_iter(members.map(Path::to_owned)))
    }
}

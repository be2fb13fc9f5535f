//! One checkpoint, and checking it.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;

use crate::disk::{self, name_of};
use crate::flaw::Flaw;
use crate::integrity::{self, Contents};
use crate::names;

/// A file or directory that a trainer saved.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// Where it is.
    pub path: PathBuf,
    /// The step, iteration or epoch in its name.
    pub number: Option<u64>,
    /// When it was last written, in nanoseconds since the epoch.
    pub modified: i64,
    /// It was copied in from another run, and has not been written since.
    pub carried: bool,
    /// The files beside it that hold its data, if it is only their index.
    pub(crate) shards: Vec<PathBuf>,
    /// It is the state of a training, rather than the best weights or some cached tensor. Those
    /// are chosen only when there is nothing else.
    pub(crate) is_training_state: bool,
}

impl Checkpoint {
    /// When it was last written, in seconds since the epoch.
    pub fn time(&self) -> f64 {
        self.modified as f64 / disk::NANOSECONDS as f64
    }

    /// The last part of its path.
    pub(crate) fn name(&self) -> String {
        name_of(&self.path)
    }

    /// Whether it is in the same directory as `other`.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        self.path.parent() == other.path.parent()
    }

    /// What it shares with the checkpoints whose numbers can be compared with its own.
    ///
    /// A job's history stores this text, so its form must not change.
    pub(crate) fn family(&self) -> String {
        let mut name = self.name();
        if self.number.is_some() {
            name = names::family(&name);
        }
        let mut family = self.path.with_file_name(name).display().to_string();
        // The new run may count from zero again, so a carried checkpoint is a family of its own.
        if self.carried {
            family.push_str(" (carried)");
        }
        family
    }

    fn new(path: &Path, modified: i64) -> Self {
        Self {
            path: path.to_owned(),
            number: names::number(&name_of(path)),
            modified,
            carried: false,
            shards: Vec::new(),
            is_training_state: true,
        }
    }
}

/// A checkpoint that has been checked.
pub struct Checked {
    /// The checkpoint.
    pub checkpoint: Checkpoint,
    /// `None` if it is complete.
    pub flaw: Option<Flaw>,
}

impl Checked {
    /// Checks the file or directory at `path`.
    pub fn read(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            return Self::directory(path, &Contents::read(path)?);
        }
        let mut checkpoint = Checkpoint::new(path, disk::modified(&metadata));
        checkpoint.is_training_state = names::is_training_state(&name_of(path));
        let flaw = integrity::check_file(path)?;
        Ok(Self { checkpoint, flaw })
    }

    /// Checks a directory whose contents have been read.
    pub fn directory(dir: &Path, contents: &Contents) -> io::Result<Self> {
        Ok(Self {
            checkpoint: Checkpoint::new(dir, contents.modified),
            flaw: contents.check(dir)?,
        })
    }

    /// Marks it incomplete. If it has a flaw already, that one stays.
    pub fn add_flaw(&mut self, flaw: Flaw) {
        self.flaw.get_or_insert(flaw);
    }
}

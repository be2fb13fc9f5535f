//! What a scan is given, and what it gives back.

use std::io;
use std::path::{Path, PathBuf};

use crate::checkpoint::{Checked, CheckedFile, Checkpoint};
use crate::flaw::Flaw;
use crate::integrity::{Checker, Finding, Stat};
use crate::ledger::Ledger;
use crate::names::{Name, Rules};
use crate::parallel;
use crate::pointer::Pointer;

/// What a scan needs besides the directory.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rules: Rules<'a>,
    pub checker: &'a Checker,
    pub ledger: &'a Ledger,
    /// It checks every checkpoint, and not only the newest of each family.
    pub is_exhaustive: bool,
}

/// What a scan found, in no particular order.
#[derive(Default)]
pub struct Found {
    /// The checkpoints with no flaw.
    pub complete: Vec<Checkpoint>,
    /// The others.
    pub incomplete: Vec<Incomplete>,
    /// The pointers, which have not been followed.
    pub pointers: Vec<Pointer>,
    /// The directories that were searched and are not for data, each before those below it.
    pub directories: Vec<PathBuf>,
    /// The latest time of the files that were measured and not checked.
    pub last_other_write: Option<i64>,
}

/// What is left of an interrupted save.
pub struct Incomplete {
    /// The checkpoint that it would have been.
    pub checkpoint: Checkpoint,
    /// What shows that it is incomplete.
    pub flaw: Flaw,
}

/// A file of a checkpoint, before it is checked.
pub struct Measured {
    pub path: PathBuf,
    pub stat: Stat,
    /// Its format may show whether it is complete, and the checkpoint needs it.
    pub is_to_open: bool,
}

impl Found {
    /// Adds a checkpoint. Returns whether it is the run's own and can be used, so that older ones
    /// of its family do not matter.
    pub fn add(&mut self, Checked { checkpoint, flaw }: Checked) -> bool {
        let settles_family = flaw.is_none() && !checkpoint.carried;
        match flaw {
            Some(flaw) => self.incomplete.push(Incomplete { checkpoint, flaw }),
            None => self.complete.push(checkpoint),
        }
        settles_family
    }

    /// Whether a pointer that was found so far names something called like `path`.
    pub fn has_pointer_to(&self, path: &Path) -> bool {
        let mut targets = self.pointers.iter().flat_map(|pointer| &pointer.target);
        targets.any(|target| target.file_name() == path.file_name())
    }
}

impl Context<'_> {
    /// Checks the files of one checkpoint.
    pub fn check_files(&self, files: &[Measured]) -> io::Result<Vec<CheckedFile>> {
        let results = parallel::map(files, |file| {
            let finding = if file.is_to_open {
                self.checker.check(&file.path, file.stat)?
            } else {
                Finding::Unknown
            };
            Ok(CheckedFile {
                path: file.path.clone(),
                stat: file.stat,
                finding,
            })
        });
        results.into_iter().collect()
    }

    /// Whether a trainer overwrites a checkpoint of this name at each save.
    pub fn is_fixed(&self, name: &Name) -> bool {
        let is_final = name.has(&self.rules.conventions.words().r#final);
        name.number().is_none() && !name.by_time && !is_final
    }

    /// Whether the `names` of a family are a few slots that a trainer writes in turn.
    pub fn are_slots<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> bool {
        let slots = &self.rules.conventions.special().slots;
        names.all(|name| slots.matches(name))
    }
}

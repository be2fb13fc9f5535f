//! One checkpoint.

use std::path::{Path, PathBuf};

use crate::disk::{self, name_of, parent_of};
use crate::flaw::Flaw;
use crate::integrity::{Finding, Stat};
use crate::names::{self, Name, Tier};

/// The files of one save are written within this many seconds, and the time that their size takes.
const SAVE_SECONDS: i64 = 60;
/// No file system that is fit for checkpoints is slower than this.
const SLOWEST_BYTES_PER_SECOND: u64 = 2 << 20;

/// A file or directory that a trainer saved.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// Where it is. If it is several files, this is the one that a trainer is given.
    pub path: PathBuf,
    /// The step, iteration or epoch in its name.
    pub number: Option<u64>,
    /// When any of it was last written, in nanoseconds since the epoch.
    pub modified: i64,
    /// It was copied in from another run, and has not been written since.
    pub carried: bool,
    /// Whether it was written to its end.
    pub verdict: Verdict,
    /// The files beside it that were saved with it, such as an optimizer's or another rank's.
    pub(crate) parts: Vec<PathBuf>,
    /// The files beside it that a resume takes along.
    pub(crate) companions: Vec<PathBuf>,
    /// The regular files that it and its parts are made of.
    pub(crate) checked: Vec<CheckedFile>,
    pub(crate) parsed: Name,
    pub(crate) tier: Tier,
    /// It is the state of a training, rather than the best or exported weights. Those are chosen
    /// only when there is nothing else.
    pub(crate) is_training_state: bool,
    pub(crate) is_fixed: bool,
    pub(crate) is_mixed: bool,
    pub(crate) is_directory: bool,
    /// Its family has no earlier save.
    pub(crate) is_first: bool,
    /// When the file before it in its family was written, if there is one.
    pub(crate) previous_modified: Option<i64>,
    /// What it shares with the other saves of its family in its directory.
    pub(crate) series: String,
}

/// What is known of whether a checkpoint was written to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its format or its convention shows that it was.
    Complete,
    /// Nothing shows either. It is used like a complete one.
    Unknown,
    /// There is proof that it was not.
    Incomplete,
}

/// One file of a checkpoint.
#[derive(Clone, Debug)]
pub struct CheckedFile {
    pub path: PathBuf,
    pub stat: Stat,
    pub finding: Finding,
}

impl Checkpoint {
    /// When it was last written, in seconds since the epoch.
    pub fn time(&self) -> f64 {
        self.modified as f64 / disk::NANOSECONDS as f64
    }

    /// All the paths that make it up: [`Self::saved_files`], and then its companions.
    pub fn files(&self) -> Vec<PathBuf> {
        [self.saved_files(), self.companions.clone()].concat()
    }

    /// Its path, which may be a directory, and then the files beside it that the same save wrote.
    pub fn saved_files(&self) -> Vec<PathBuf> {
        [std::slice::from_ref(&self.path), &self.parts].concat()
    }

    /// Whether the trainer overwrites it at each save, as it does `checkpoint.pth`.
    pub fn has_fixed_name(&self) -> bool {
        self.is_fixed
    }

    /// Whether it has a fixed name, and files that were written too far apart to be of one save.
    /// That is what a save leaves that was cut between two files, but it is no proof.
    pub fn may_mix_saves(&self) -> bool {
        self.is_mixed
    }

    /// The last part of its path.
    pub(crate) fn name(&self) -> String {
        name_of(&self.path)
    }

    /// Whether it is in the same directory as `other`.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        self.path.parent() == other.path.parent()
    }

    /// What it shares with the earlier and later saves of the same thing.
    pub(crate) fn family(&self) -> (PathBuf, String, bool) {
        // The new run may count from zero again, so a carried checkpoint is a family of its own.
        let dir = parent_of(&self.path).to_owned();
        (dir, self.series.clone(), self.carried)
    }

    /// What it shares with the checkpoints whose numbers can be compared with its own.
    ///
    /// A job's history stores this text. Where two differ, times are compared in place of numbers.
    pub(crate) fn stored_family(&self) -> String {
        let mut name = self.name();
        if self.number.is_some() {
            name = names::mask_numbers(&name);
        }
        let mut family = self.path.with_file_name(name).display().to_string();
        // Some trainers count their steps from zero in each epoch.
        if let Some((_, coarser)) = self.parsed.counters.split_last() {
            family.extend(coarser.iter().map(|number| format!(" {number}")));
        }
        if self.carried {
            family.push_str(" (carried)");
        }
        family
    }

    /// One that has no files yet.
    pub(crate) fn new(path: &Path, parsed: Name, tier: Tier) -> Self {
        Self {
            path: path.to_owned(),
            number: parsed.number(),
            modified: 0,
            carried: false,
            verdict: Verdict::Unknown,
            parts: Vec::new(),
            companions: Vec::new(),
            checked: Vec::new(),
            series: parsed.series.clone(),
            parsed,
            tier,
            is_training_state: matches!(tier, Tier::Doubtful | Tier::Possible | Tier::Named),
            is_fixed: false,
            is_mixed: false,
            is_directory: false,
            is_first: false,
            previous_modified: None,
        }
    }
}

/// A checkpoint that has been checked.
pub struct Checked {
    /// The checkpoint.
    pub checkpoint: Checkpoint,
    /// `None` if it can be used.
    pub flaw: Option<Flaw>,
}

impl Checked {
    /// `is_proven` says that, if there is no flaw, something shows that it is complete.
    pub fn new(mut checkpoint: Checkpoint, flaw: Option<Flaw>, is_proven: bool) -> Self {
        checkpoint.verdict = match flaw {
            Some(_) => Verdict::Incomplete,
            None if is_proven && !checkpoint.is_mixed => Verdict::Complete,
            None => Verdict::Unknown,
        };
        Self { checkpoint, flaw }
    }
}

/// The time of the last of `files` that may be of the same save as the oldest.
pub fn end_of_first_save(mut files: Vec<Stat>) -> Option<i64> {
    files.sort_by_key(|stat| stat.modified);
    let mut end = files.first()?.modified;
    for stat in files {
        if is_of_later_save(stat, end) {
            break;
        }
        end = stat.modified;
    }
    Some(end)
}

/// The time of the first of `files` that may be of the same save as the newest.
pub fn start_of_last_save(mut files: Vec<Stat>) -> Option<i64> {
    files.sort_by_key(|stat| stat.modified);
    let mut pairs = files.windows(2);
    match pairs.rfind(|pair| is_of_later_save(pair[1], pair[0].modified)) {
        Some(pair) => Some(pair[1].modified),
        None => Some(files.first()?.modified),
    }
}

/// Whether `file` was written too long after `time` to be of the same save.
fn is_of_later_save(file: Stat, time: i64) -> bool {
    let seconds = SAVE_SECONDS + (file.size / SLOWEST_BYTES_PER_SECOND) as i64;
    file.modified.saturating_sub(time) / disk::NANOSECONDS > seconds
}

/// Whether `files` were written too far apart to be of one save.
pub fn are_far_apart(files: Vec<Stat>) -> bool {
    let newest = files.iter().map(|stat| stat.modified).max();
    end_of_first_save(files) != newest
}

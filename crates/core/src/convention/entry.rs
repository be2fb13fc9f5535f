//! The keys of one convention.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::pattern::Names;

/// Conventions by their names.
pub type NamedConventions = BTreeMap<String, Convention>;

/// How one trainer names and writes its checkpoints.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "kebab-case")]
pub struct Convention {
    /// The files that are checkpoints.
    pub files: Names,
    /// The directories that are one checkpoint each.
    pub directories: Names,
    /// A directory is of this convention only if it holds one of these, or of `guessed_from`.
    pub holds: Names,
    /// As `holds`, for files that other trainers write too. The guess is given up if two saves in
    /// a row have the same files.
    pub guessed_from: Names,
    /// A directory that holds one of these is not of this convention.
    pub unless: Names,
    /// The files beside a checkpoint file, with the same step, that are saved with it.
    pub parts: Names,
    /// The files beside a checkpoint that a resume takes along. They are not checked.
    pub companions: Names,
    /// Numbered copies of a fixed name in `files`. The trainer resumes from the fixed name.
    pub copies: Names,
    /// The names that a save has until it is complete.
    pub temporary: Names,
    /// The files and directories that are never checkpoints, and are not searched.
    pub ignore: Names,
    /// A checkpoint is incomplete unless each of these matches one of its files.
    pub requires: Names,
    /// As `requires`, and with these a directory is complete whatever its siblings have.
    pub written_last: Names,
    /// If one of these is newer than `written_last`, a later save into the directory was cut.
    pub written_before: Names,
    /// A directory that holds one of these is incomplete.
    pub markers: Names,
    /// A checkpoint is incomplete while its name, with this in place of its extension, exists.
    pub marker_suffix: Option<String>,
    /// A directory gets its name only once it is complete.
    pub renamed: bool,
    /// Which of two checkpoints is the later.
    pub order: Order,
    /// The name of the file that names the latest checkpoint.
    pub pointer: Option<String>,
    /// How the pointer names it.
    pub pointer_holds: Spelling,
    /// Whether writing the pointer is what ends a save.
    pub pointer_commits: Commit,
}

/// What orders the checkpoints of a convention.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// The number in their names.
    #[default]
    Step,
    /// When they were written.
    Time,
}

/// How a pointer names a checkpoint.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Spelling {
    /// By its path from the pointer's directory.
    #[default]
    Name,
    /// By its absolute path.
    Path,
    /// By its number.
    Step,
}

/// Whether a directory counts as saved only once the pointer has reached it.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Commit {
    /// No.
    #[default]
    Never,
    /// Yes, if there is a pointer. The trainer can be told not to write one.
    IfPresent,
    /// Yes, so the first save does not count before there is a pointer.
    Always,
}

//! What a walk over a project found.

use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Nanoseconds in a second.
pub const NANOSECONDS: u64 = 1_000_000_000;

const READ_AND_EXECUTE: u32 = 0o555;
const OWNER_MAY_READ: u32 = 0o400;

/// What a snapshot of a project would hold, and what it would leave out.
pub struct Listing {
    /// What is in. A directory comes first, then its files by name, then its subdirectories.
    /// A snapshot's id depends on this order.
    pub entries: Vec<Entry>,
    /// What is out, ordered by path.
    pub left_out: Vec<LeftOut>,
    /// How many regular files are in.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// Something that is in a snapshot.
pub struct Entry {
    /// Relative to the project.
    pub path: PathBuf,
    /// What it is.
    pub kind: Kind,
}

/// What an [`Entry`] is.
pub enum Kind {
    /// A directory.
    Dir,
    /// A symbolic link, with the target that its copy gets.
    Link(PathBuf),
    /// A regular file.
    File(Stat),
}

/// Enough of a file's metadata to see any edit, since nothing can set its change time back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Stat {
    /// In bytes.
    pub size: u64,
    /// Its mtime, in nanoseconds since the epoch.
    pub modified: u64,
    /// Its ctime, in nanoseconds since the epoch.
    pub changed: u64,
    /// Its inode number.
    pub inode: u64,
    /// The permissions that its copy gets: its own, without the right to write.
    pub mode: u32,
}

impl From<&Metadata> for Stat {
    fn from(file: &Metadata) -> Self {
        Self {
            size: file.len(),
            modified: nanoseconds(file.mtime(), file.mtime_nsec()),
            changed: nanoseconds(file.ctime(), file.ctime_nsec()),
            inode: file.ino(),
            mode: (file.mode() & READ_AND_EXECUTE) | OWNER_MAY_READ,
        }
    }
}

/// An absurd time wraps around, which still tells it from other times.
fn nanoseconds(seconds: i64, rest: i64) -> u64 {
    (seconds as u64)
        .wrapping_mul(NANOSECONDS)
        .wrapping_add(rest as u64)
}

/// Something that is not in a snapshot.
pub struct LeftOut {
    /// Relative to the project.
    pub path: PathBuf,
    /// Why it is not.
    pub exclusion: Exclusion,
}

/// Why something is left out, and what the job sees in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exclusion {
    /// The rule that leaves it out.
    pub reason: Reason,
    /// The job reaches it through a link to the original. Otherwise the job does not see it.
    pub linked: bool,
}

impl Exclusion {
    /// The job does not see it.
    pub(super) fn hidden(reason: Reason) -> Self {
        let linked = false;
        Self { reason, linked }
    }

    /// The job reaches it through a link.
    pub(super) fn linked(reason: Reason) -> Self {
        let linked = true;
        Self { reason, linked }
    }
}

/// A rule that leaves something out of a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is `.git`.
    GitDir,
    /// It is where snapshots are kept.
    Store,
    /// `--exclude` or `--link` names it.
    ExcludeFlag,
    /// A `.slurmlineignore` names it.
    Slurmlineignore,
    /// Git ignores it.
    Gitignore,
    /// It has the name of a directory of data or weights.
    Input,
    /// It has the name of a directory that trainers write to.
    Output,
    /// It is a Python or Conda environment.
    Environment,
    /// It is a build directory or a cache.
    BuildOutput,
    /// It is the directory of a run.
    RunDir,
    /// It is a core dump.
    CoreDump,
    /// It has the extension of weights or pictures.
    Bulky,
    /// It is a socket, a named pipe or a device.
    SpecialFile,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GitDir => "git's own",
            Self::Store => "the store",
            Self::ExcludeFlag => "--exclude",
            Self::Slurmlineignore => ".slurmlineignore",
            Self::Gitignore => ".gitignore",
            Self::Input => "an input",
            Self::Output => "an output",
            Self::Environment => "a virtual environment",
            Self::BuildOutput => "a build directory or cache",
            Self::RunDir => "a run directory",
            Self::CoreDump => "a core dump",
            Self::Bulky => "bulky, and not tracked by git",
            Self::SpecialFile => "not a regular file",
        })
    }
}

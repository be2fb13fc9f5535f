//! What the user can ask of a resume.

use std::path::PathBuf;

use slurmline_core::options::flags::Flags;

/// How jobs are resumed. The same options apply to every job of a call.
#[derive(Default)]
pub struct ResumeOptions {
    /// Another command to continue with. If it is empty, each job keeps its own.
    pub command: Vec<String>,
    /// New values for options of the command, each as `NAME=VALUE`.
    pub replace: Vec<String>,
    /// Options that replace the old job's.
    pub flags: Flags,
    /// Resume a job even if it finished, has been resumed, or had another Python environment.
    pub force: bool,
    /// Start from zero if there is no checkpoint.
    pub fresh: bool,
    /// Continue in the old run directory.
    pub in_place: bool,
    /// Also bring back the jobs that never started because these did not finish.
    pub with_dependents: bool,
    /// Globs for other files of the old run directory that are copied too.
    pub carry: Vec<String>,
    /// Where the checkpoints are, in place of the old run directory. An absolute path.
    pub from: Option<PathBuf>,
    /// Only the new name is wanted, so the job needs no checkpoint and no known command.
    pub name_only: bool,
}

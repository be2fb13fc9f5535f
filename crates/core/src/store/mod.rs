//! The names of all the files that slurmline keeps.
//!
//! | Place | Type | Holds |
//! |---|---|---|
//! | A run directory | [`RunDir`] | One run's record, history and logs, beside the trainer's files |
//! | `ROOT/.slurmline/` | [`RunRoot`] | What the runs under one run root share |
//! | `ROOT/.slurmline/<uuid>/` | [`SubmissionDir`] | What one call of sbatch queued |
//! | `ROOT/.slurmline/snapshots/` | [`SnapshotStore`] | Copies of the code |
//! | `~/.local/state/slurmline/` | [`IndexDir`] | Links from job ids to submissions |
//! | A node's own disk | [`StageRoot`], [`StageDir`] | Staged data and stop files |
//!
//! The types only compute paths: they touch no file. Every name here is a stored format. Jobs that
//! an older release queued go on using the same files, so a name must never change.

mod index;
mod kept;
mod node;
mod run_dir;
mod run_root;
mod submission;
mod temporary;
mod writer_mark;

pub use index::{IndexDir, new_gpu_claim};
pub use kept::{CopyDir, put_back_order};
pub use node::{StageDir, StageRoot, owner_of_stage_entry, removing_path, unfinished_copy_path};
pub use run_dir::{CODE_DIR, INCOMPLETE_DIR, META_DIR, RunDir, incomplete_checkpoint_dir};
pub use run_root::{
    DEFAULT_RUN_ROOT, GITIGNORE, RunRoot, STORE_DIR, SnapshotStore, dir_of_user,
    new_rehearsal_root, new_rendezvous_file, program_copy,
};
pub use submission::SubmissionDir;
pub use temporary::{is_temporary_name, temporary_sibling};
pub use writer_mark::WriterMark;

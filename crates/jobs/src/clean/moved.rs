//! Run directories that the user has renamed or copied inside their run root.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use slurmline_core::run::Run;
use slurmline_core::store::{RunDir, STORE_DIR};
use walkdir::WalkDir;

/// A run root may be a whole project, with its data.
const MAX_DEPTH: usize = 3;

/// The runs whose directories are in `root`, whatever those are called. `None` if one cannot be read.
pub fn runs_in(root: &Path) -> Option<Vec<Run>> {
    let mut runs = Vec::new();
    let walk = WalkDir::new(root)
        .min_depth(1)
        .max_depth(MAX_DEPTH)
        .into_iter();
    let mut dirs = walk.filter_entry(|it| !it.file_type().is_file() && it.file_name() != STORE_DIR);
    while let Some(entry) = dirs.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) if error.path().is_some_and(is_own) => return None,
            Err(_gone_or_someone_elses) => continue,
        };
        if RunDir::new(entry.path()).record().exists() {
            runs.extend(Run::open(entry.path()).ok()?);
            if entry.file_type().is_dir() {
                dirs.skip_current_dir();
            }
        }
    }
    Some(runs)
}

fn is_own(dir: &Path) -> bool {
    dir.metadata()
        .is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw())
}

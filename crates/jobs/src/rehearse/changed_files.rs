//! Finding where a trainer wrote, when it left no checkpoint where we look for one.

use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use slurmline_core::store::{META_DIR, RunDir};

/// An argument may name a data set of millions of files, so each place gets only this many looks.
const MAX_ENTRIES_PER_PLACE: usize = 5000;
const MAX_SEARCH_TIME: Duration = Duration::from_secs(10);

/// A file that was written lately.
#[derive(Debug)]
pub struct ChangedFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
}

/// The files in and below `places` that were written after `since`, in seconds since the epoch.
/// The largest come first, as the likeliest checkpoints.
///
/// The search is bounded, and passes over what it cannot read, so it may miss some.
pub fn find(places: &[PathBuf], since: f64) -> Vec<ChangedFile> {
    let deadline = Instant::now() + MAX_SEARCH_TIME;
    let mut seen = HashSet::new();
    let mut changed = Vec::new();
    for place in places {
        // Breadth first, so that a deep data set does not use up the looks before `out/` is reached.
        let mut queue = VecDeque::from([place.clone()]);
        let mut entries_left = MAX_ENTRIES_PER_PLACE;
        while let Some(path) = queue.pop_front()
            && Instant::now() < deadline
        {
            let Ok(metadata) = path.metadata() else {
                continue;
            };
            if !seen.insert((metadata.dev(), metadata.ino())) {
                continue;
            }
            if metadata.is_dir() && (path == *place || !is_run_dir(&path)) {
                let entries = entries_of(&path, entries_left);
                entries_left -= entries.len();
                queue.extend(entries);
            } else if metadata.is_file() && modified(&metadata) >= since {
                let bytes = metadata.len();
                changed.push(ChangedFile { path, bytes });
            }
        }
    }
    changed.sort_by_key(|file| Reverse(file.bytes));
    changed
}

/// What is written in another job's run directory is that job's.
fn is_run_dir(dir: &Path) -> bool {
    RunDir::new(dir).record().exists()
}

fn entries_of(dir: &Path, limit: usize) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(dir) else {
        return Vec::new();
    };
    let mut paths = Vec::new();
    for entry in entries.flatten().take(limit) {
        let name = entry.file_name();
        let is_hidden = name.as_encoded_bytes().starts_with(b".");
        if !is_hidden && name != META_DIR && name != "__pycache__" {
            paths.push(entry.path());
        }
    }
    paths
}

fn modified(metadata: &Metadata) -> f64 {
    metadata.mtime() as f64 + metadata.mtime_nsec() as f64 / 1e9
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_new_files_outside_other_runs_are_found_once_each_with_the_largest_first() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let files = [
            ("log", "1"),
            ("out/deep/weights", "123"),
            ("old", "12"),
            (".git/index", "12"),
            ("runs/7/slurmline/record.json", "12"),
            ("runs/7/weights", "12"),
        ];
        for (path, contents) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), contents).unwrap();
        }
        let old = fs::File::open(root.join("old")).unwrap();
        old.set_modified(std::time::UNIX_EPOCH).unwrap();
        std::os::unix::fs::symlink(root, root.join("out/loop")).unwrap();

        let found = find(&[root.to_owned(), root.join("out")], 1.0);
        let paths: Vec<_> = found.into_iter().map(|file| file.path).collect();
        assert_eq!(paths, [root.join("out/deep/weights"), root.join("log")]);
    }
}

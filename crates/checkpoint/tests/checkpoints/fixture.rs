//! Directories of stand-in checkpoints.

use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use slurmline_checkpoint::{Pattern, Search};
use slurmline_core::options::Options;
use tempfile::TempDir;

/// A zip archive with its end record.
pub const COMPLETE: &str = "PK\x03\x04 weights PK\x05\x06\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
/// The start of the same archive.
pub const CUT: &str = "PK\x03\x04 weig";

/// A directory with these names and contents, written one second apart.
pub fn tree(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (second, (name, contents)) in (1000..).zip(files) {
        write(&dir.path().join(name), contents, second);
    }
    dir
}

/// The directory of a run that has not saved yet.
pub fn new_run() -> TempDir {
    tree(&[("slurmline/record.json", "")])
}

/// Writes a file, dated `second` seconds after the epoch.
pub fn write(path: &Path, contents: &str, second: u64) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
    let time = UNIX_EPOCH + Duration::from_secs(second);
    fs::File::open(path).unwrap().set_modified(time).unwrap();
}

/// The search of a job with no options.
pub fn search(dir: &TempDir) -> Search {
    Search::new(dir.path(), &Options::default()).unwrap()
}

/// The search of a job with `--finished GLOB`.
pub fn search_until(dir: &TempDir, glob: &str) -> Search {
    Search {
        finished: Some(Pattern::new(glob).unwrap()),
        ..search(dir)
    }
}

/// The checkpoint to resume from, relative to `dir`. Empty if there is none.
pub fn chosen(dir: &TempDir) -> String {
    let inventory = search(dir).inventory().unwrap();
    let Some(chosen) = inventory.chosen() else {
        return String::new();
    };
    let relative = chosen.path.strip_prefix(dir.path()).unwrap();
    relative.display().to_string()
}

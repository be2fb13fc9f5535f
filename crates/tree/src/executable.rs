//! Copies of programs, which a rebuild or an upgrade cannot change under a queued job.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::audience::Audience;
use slurmline_core::sharing;
use slurmline_core::store::{self, RunRoot};
use slurmline_core::{files, fresh};

use crate::key;

const BUILD_KEY_DIGITS: usize = 16;
const READ_AND_EXECUTE: u32 = 0o555;

/// Where the copy of this build of `program` belongs in the run root `root`.
///
/// Builds are told apart by the file's size, time and inode, so the program is not read.
pub fn place(program: &Path, root: RunRoot) -> Result<PathBuf> {
    let file = fs::metadata(program)?;
    let build = format!(
        "{} {} {} {} {}",
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ino(),
        env!("CARGO_PKG_VERSION")
    );
    let build_key = key::of_bytes(build.as_bytes(), BUILD_KEY_DIGITS);
    let programs = sharing::own_dir(root.programs());
    let name = program.file_name().unwrap_or_default();
    Ok(store::program_copy(&programs, &build_key, name))
}

/// Copies `program` to its [`place`], unless it is there.
///
/// Two submits may do this at once, and the slower one must not replace a program that the other's
/// job already runs. So the copy appears with its directory, which a rename never replaces.
pub fn ensure_copy(program: &Path, place: &Path) -> Result<()> {
    let build_dir = place.parent().unwrap_or(place);
    files::mark_used(build_dir);
    if fresh::exists(place) {
        return Ok(());
    }
    fs::create_dir_all(build_dir.parent().unwrap_or(build_dir))?;
    let audience = Audience::for_copy(program, build_dir)?;
    let copy = |path: &Path| {
        audience.restrict(path.parent().unwrap_or(path))?;
        reflink_copy::reflink_or_copy(program, path)?;
        Ok(fs::set_permissions(
            path,
            Permissions::from_mode(READ_AND_EXECUTE),
        )?)
    };
    if fresh::exists(build_dir) && !fresh::exists(place) {
        // A submit of the first release made the directory, and was killed before it had copied.
        return files::replace_with(place, copy);
    }
    let placed = files::replace_with(build_dir, |temporary| {
        fs::create_dir(temporary)?;
        copy(&temporary.join(place.file_name().unwrap_or_default()))
    });
    if fresh::exists(place) { Ok(()) } else { placed }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_program_that_is_in_place_is_never_replaced_by_a_slower_copy() {
        let dir = tempfile::tempdir().unwrap();
        let program = dir.path().join("program");
        fs::write(&program, vec![0; 4 << 20]).unwrap();
        let place = place(&program, RunRoot::new(dir.path())).unwrap();
        let start = Barrier::new(8);
        let inodes: BTreeSet<u64> = std::thread::scope(|scope| {
            let copy_and_look = || {
                start.wait();
                ensure_copy(&program, &place).unwrap();
                place.metadata().unwrap().ino()
            };
            let threads: Vec<_> = (0..8).map(|_| scope.spawn(copy_and_look)).collect();
            threads.into_iter().map(|it| it.join().unwrap()).collect()
        });
        assert_eq!(inodes.len(), 1);
    }
}

//! Questions about paths that keep "it is not there" apart from "it cannot be read".
//!
//! `Path::exists`, `Path::is_dir` and the like answer `false` on any error. A network file system
//! gives errors for a few seconds now and then, and a job must not take that for a lost checkpoint.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use fs_err as fs;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use rustix::io::Errno;
use slurmline_core::fresh;

/// Nanoseconds in a second.
pub const NANOSECONDS: i64 = 1_000_000_000;

/// `None` if the error proves that there is nothing at the path. Any other error stays one.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if proves_absence(error.kind()) => Ok(None),
        Err(error) => Err(error),
    }
}

fn proves_absence(kind: ErrorKind) -> bool {
    // A damaged pointer may hold a name that no file can have, and links may lead in a circle.
    // The kind of the latter error has no stable name.
    kind == ErrorKind::NotFound
        || kind == ErrorKind::NotADirectory
        || kind == ErrorKind::InvalidFilename
        || kind == Errno::LOOP.kind()
}

/// The metadata of what `path` leads to, if there is anything.
pub fn metadata(path: &Path) -> io::Result<Option<Metadata>> {
    if_present(fresh::metadata(path))
}

/// Whether `path` leads to anything.
pub fn exists(path: &Path) -> io::Result<bool> {
    Ok(metadata(path)?.is_some())
}

/// Whether `path` leads to a directory.
pub fn is_dir(path: &Path) -> io::Result<bool> {
    Ok(metadata(path)?.is_some_and(|metadata| metadata.is_dir()))
}

/// Whether `path` leads to a regular file.
pub fn is_file(path: &Path) -> io::Result<bool> {
    Ok(metadata(path)?.is_some_and(|metadata| metadata.is_file()))
}

/// `path` with its links resolved, if it leads to anything.
pub fn real_path(path: &Path) -> io::Result<Option<PathBuf>> {
    if_present(fresh::unless_missing(path, || fs::canonicalize(path)))
}

/// When a file was last written, in nanoseconds since the epoch.
pub fn modified(metadata: &Metadata) -> i64 {
    metadata
        .mtime()
        .saturating_mul(NANOSECONDS)
        .saturating_add(metadata.mtime_nsec())
}

/// When a file was created, in nanoseconds since the epoch. Not every file system knows.
pub fn created(metadata: &Metadata) -> Option<i64> {
    let since_epoch = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?;
    since_epoch.as_nanos().try_into().ok()
}

/// Dates the file or link at `path`, in nanoseconds since the epoch.
pub fn set_modified(path: &Path, modified: i64) -> io::Result<()> {
    let time = Timespec {
        tv_sec: modified.div_euclid(NANOSECONDS),
        tv_nsec: modified.rem_euclid(NANOSECONDS),
    };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    Ok(rustix::fs::utimensat(
        CWD,
        path,
        &times,
        AtFlags::SYMLINK_NOFOLLOW,
    )?)
}

/// The last part of `path`, as text.
pub fn name_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// The directory that holds `path`.
pub fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The part of `path` below `root`, or all of it if it is elsewhere.
pub fn relative_to<'a>(path: &'a Path, root: &Path) -> &'a Path {
    path.strip_prefix(root).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_that_proves_absence_means_absent() {
        for errno in [Errno::NOENT, Errno::NOTDIR, Errno::NAMETOOLONG, Errno::LOOP] {
            assert_eq!(if_present::<()>(Err(errno.into())).unwrap(), None);
        }
        for errno in [
            Errno::STALE,
            Errno::IO,
            Errno::DQUOT,
            Errno::NOSPC,
            Errno::ACCESS,
        ] {
            let error = if_present::<()>(Err(errno.into())).unwrap_err();
            assert_eq!(error.kind(), errno.kind());
        }
    }
}

//! Reading and writing files, on the assumption of NFS and of a kill at any line.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;
use serde::de::DeserializeOwned;

use crate::fresh;
use crate::store::{self, GITIGNORE};

const IGNORE_EVERYTHING: &str = "*\n";
const ONLY_OWNER: u32 = 0o600;

/// Replaces the file `path` in one step. A reader sees the old contents or the new, never a part.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace_with(path, |temporary| Ok(fs::write(temporary, contents)?))
}

/// Like [`replace`], with a file that only its owner can read.
pub fn replace_private(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace_with(path, |temporary| Ok(write_private(temporary, contents)?))
}

/// Writes a new file that nobody but its owner can open, at any moment.
pub fn write_private(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    create_private(path)?.write_all(contents.as_ref())
}

/// Creates an empty file that only its owner can open. It fails if there is one.
pub fn create_private(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::OpenOptions::new();
    options.write(true).create_new(true);
    options.mode(ONLY_OWNER).open(path)
}

/// Replaces `path` in one step with what `fill` makes at the temporary path that it is given.
pub fn replace_with(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let temporary = store::temporary_sibling(path);
    let result = fill(&temporary).and_then(|()| Ok(fs::rename(&temporary, path)?));
    if result.is_err() {
        // The first error is the one to report.
        let _ = remove(&temporary);
    }
    result
}

/// Creates `path` with `contents` unless it exists, and returns what it holds either way. That is
/// empty if it exists and cannot be read.
///
/// The claim is a symbolic link, which appears with its contents in one step, also on NFS.
pub fn claim(path: &Path, contents: &str) -> Result<String> {
    match fs::os::unix::fs::symlink(contents, path) {
        Ok(()) => Ok(contents.to_owned()),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Ok(claimed(path).unwrap_or_default())
        }
        Err(error) => Err(error.into()),
    }
}

/// What a [`claim`] holds. `None` if there is none, or it cannot be read.
pub fn claimed(path: &Path) -> Option<String> {
    let contents = fresh::read_link(path).ok()?;
    contents.into_os_string().into_string().ok()
}

/// Opens `path` for appending, and creates it if it does not exist.
pub fn appender(path: &Path) -> io::Result<fs::File> {
    fresh::unless_missing(path, || {
        fs::OpenOptions::new().append(true).create(true).open(path)
    })
}

/// Adds `text` to the end of `path`, and creates it if it does not exist.
pub fn append(path: &Path, text: &str) -> io::Result<()> {
    appender(path)?.write_all(text.as_bytes())
}

/// Turns the error for a path that is not there into `None`. Any other error stays one.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
            _ => Err(error),
        },
    }
}

/// The value in the JSON file `path`. `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(json) = optional(fresh::read(path))? else {
        return Ok(None);
    };
    let value =
        serde_json::from_slice(&json).with_context(|| format!("{} is damaged", path.display()))?;
    Ok(Some(value))
}

/// The entries of a directory that may not exist.
pub fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let Some(entries) = optional(fresh::read_dir(dir))? else {
        return Ok(Vec::new());
    };
    let mut paths = Vec::new();
    for entry in entries {
        paths.push(entry?.path());
    }
    paths.sort_unstable_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    Ok(paths)
}

/// Removes a file, link or tree that we made, if it is there.
pub fn remove(path: &Path) -> io::Result<()> {
    let Some(metadata) = optional(fresh::symlink_metadata(path))? else {
        return Ok(());
    };
    // Another process may be removing it too.
    if metadata.is_dir() {
        optional(fs::remove_dir_all(path))?;
    } else {
        optional(fs::remove_file(path))?;
    }
    Ok(())
}

/// Marks our directory `dir` as used now, which keeps `slurm-clean` from removing it.
pub fn mark_used(dir: &Path) {
    // It may be gone or a teammate's. Whoever uses it next finds that out.
    let _ = std::fs::File::open(dir).and_then(|it| it.set_modified(SystemTime::now()));
}

/// Creates `dir` and tells git to ignore it, unless it exists.
pub fn create_ignored(dir: &Path) -> Result<()> {
    if !fresh::is_dir(dir) {
        fs::create_dir_all(dir)?;
        fs::write(dir.join(GITIGNORE), IGNORE_EVERYTHING)?;
    }
    Ok(())
}

/// Tells git to ignore all of `dir`, which exists.
pub fn hide_from_git(dir: &Path) -> Result<()> {
    replace(&dir.join(GITIGNORE), IGNORE_EVERYTHING)
}

/// Whether the last line of `path` has no newline, as after a kill or a progress bar.
pub fn ends_mid_line(path: &Path) -> bool {
    last_byte(path).is_some_and(|byte| byte != b'\n')
}

/// `None` if the file is empty or cannot be read.
fn last_byte(path: &Path) -> Option<u8> {
    let file = fresh::open(path).ok()?.into_file();
    let offset = file.metadata().ok()?.len().checked_sub(1)?;
    let mut byte = [0];
    file.read_exact_at(&mut byte, offset).ok()?;
    Some(byte[0])
}

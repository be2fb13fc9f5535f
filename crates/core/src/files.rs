//! Writing files on the assumption of NFS and a kill at any line.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use fs_err as fs;
use serde::de::DeserializeOwned;

use crate::store::GITIGNORE;
pub use crate::store::{is_temporary_name as is_sibling, temporary_sibling as sibling};

/// Replaces `path` whole or not at all.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace_with(path, |temporary| Ok(fs::write(temporary, contents)?))
}

/// Replaces `path` with the file or directory that `fill` makes at the path it is given.
pub fn replace_with(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let temporary = sibling(path);
    let result = fill(&temporary).and_then(|()| Ok(fs::rename(&temporary, path)?));
    if result.is_err() {
        let _ = remove(&temporary);
    }
    result
}

/// Creates `path` with `contents` unless it exists, and returns what it holds either way.
///
/// The claim is a symbolic link, which appears with its contents in one step, also on NFS.
pub fn claim(path: &Path, contents: &str) -> Result<String> {
    match fs::os::unix::fs::symlink(contents, path) {
        Ok(()) => Ok(contents.to_owned()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Ok(claimed(path).unwrap_or_default())
        }
        Err(error) => Err(error.into()),
    }
}

/// What a [`claim`] holds.
pub fn claimed(path: &Path) -> Option<String> {
    std::fs::read_link(path)
        .ok()?
        .into_os_string()
        .into_string()
        .ok()
}

/// Opens `path` for appending, creating it if need be.
pub fn appender(path: &Path) -> io::Result<fs::File> {
    fs::OpenOptions::new().append(true).create(true).open(path)
}

pub fn append(path: &Path, text: &str) -> io::Result<()> {
    appender(path)?.write_all(text.as_bytes())
}

/// `None` for a path that is not there; any other error stays one.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse = |bytes: Vec<u8>| {
        serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", path.display()))
    };
    optional(fs::read(path))?.map(parse).transpose()
}

/// Removes a file, link or tree of our own making, if it is there.
pub fn remove(path: &Path) -> io::Result<()> {
    match optional(fs::symlink_metadata(path))? {
        Some(metadata) if metadata.is_dir() => optional(fs::remove_dir_all(path)).map(drop),
        Some(_) => optional(fs::remove_file(path)).map(drop),
        None => Ok(()),
    }
}

/// Creates `dir`, which git is told to ignore if it is new.
pub fn create_ignored(dir: &Path) -> Result<()> {
    if !dir.is_dir() {
        fs::create_dir_all(dir)?;
        fs::write(dir.join(GITIGNORE), "*\n")?;
    }
    Ok(())
}

/// Whether `path` has a last line with no newline, as a kill or a progress bar leaves it.
pub fn ends_mid_line(path: &Path) -> bool {
    use std::os::unix::fs::FileExt;
    let last_byte = || {
        let (file, mut byte) = (std::fs::File::open(path).ok()?, [0]);
        file.read_exact_at(&mut byte, file.metadata().ok()?.len().checked_sub(1)?)
            .ok()?;
        Some(byte[0])
    };
    last_byte().is_some_and(|byte| byte != b'\n')
}

//! Files and links that name the latest checkpoint.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::input::Input;
use slurmline_core::{files, paths};

use crate::disk::{self, name_of, parent_of};
use crate::names::{self, DEEPSPEED_POINTER, MEGATRON_POINTER};

/// A file larger than this names nothing.
const MAX_SIZE: u64 = 1 << 16;

/// A link to a checkpoint, or a file whose first line names one.
#[derive(Clone, Debug)]
pub struct Pointer {
    /// Where the pointer itself is.
    pub path: PathBuf,
    /// What it names, which may not exist. `None` if it is empty or is not text.
    pub target: Option<PathBuf>,
    /// When it was last written, in nanoseconds since the epoch.
    pub modified: i64,
    /// It is a symbolic link, not a text file.
    pub is_link: bool,
}

impl Pointer {
    /// Reads the pointer at `path`.
    pub fn read(path: &Path) -> io::Result<Self> {
        let metadata = fs::symlink_metadata(path)?;
        let text = if metadata.is_symlink() {
            Some(paths::text(&fs::read_link(path)?))
        } else {
            first_line(path)?
        };
        let target = match text {
            Some(text) => Some(locate_target(path, &text)?),
            None => None,
        };
        Ok(Self {
            path: path.to_owned(),
            target,
            modified: disk::modified(&metadata),
            is_link: metadata.is_symlink(),
        })
    }

    /// Reads `path` if it is a pointer: by its name, or because it is a small file that names
    /// something, and so cannot be weights itself.
    pub fn recognize(path: &Path) -> io::Result<Option<Self>> {
        if !disk::is_file(path)? {
            return Ok(None);
        }
        let name = name_of(path);
        if names::is_pointer(&name) {
            return Self::read(path).map(Some);
        }
        if names::extension(&name).is_some() {
            return Ok(None);
        }
        let pointer = Self::read(path)?;
        if pointer.is_link || pointer.existing_target()?.is_none() {
            return Ok(None);
        }
        Ok(Some(pointer))
    }

    /// What it names, if that exists.
    pub fn existing_target(&self) -> io::Result<Option<&Path>> {
        match &self.target {
            Some(target) if disk::exists(target)? => Ok(Some(target)),
            _ => Ok(None),
        }
    }

    /// Writes a pointer of the same kind at `path`, which names `checkpoint`.
    pub fn write_like(&self, path: &Path, checkpoint: &Path) -> Result<()> {
        let target = disk::relative_to(checkpoint, parent_of(path));
        if self.is_link {
            return files::replace_with(path, |temporary| {
                Ok(fs::os::unix::fs::symlink(target, temporary)?)
            });
        }
        let mut text = paths::text(target);
        if path.ends_with(MEGATRON_POINTER)
            && let Some(iteration) = names::number(&text)
        {
            text = iteration.to_string();
        }
        files::replace(path, text)
    }

    /// Whether updating this pointer is what ends a save. Nothing else shows that a directory of
    /// DeepSpeed or Megatron is complete.
    pub fn commits(&self) -> bool {
        !self.is_link
            && (self.path.ends_with(DEEPSPEED_POINTER) || self.path.ends_with(MEGATRON_POINTER))
    }
}

/// The path that `text`, as found in the pointer at `pointer`, stands for.
fn locate_target(pointer: &Path, text: &str) -> io::Result<PathBuf> {
    let dir = parent_of(pointer);
    if pointer.ends_with(MEGATRON_POINTER)
        && let Ok(iteration) = text.parse::<u64>()
    {
        return Ok(dir.join(format!("iter_{iteration:07}")));
    }
    let named = paths::absolute(text, dir);
    if named.starts_with(dir) && disk::exists(&named)? {
        return Ok(named);
    }
    // The pointer of a run that was copied or moved still names the old place.
    let beside = dir.join(named.file_name().unwrap_or_default());
    if beside != pointer && disk::exists(&beside)? {
        return Ok(beside);
    }
    Ok(named)
}

/// `None` if the file is empty, too large or not text.
fn first_line(path: &Path) -> io::Result<Option<String>> {
    let input = match Input::file(path, MAX_SIZE) {
        Ok(input) => input,
        Err(error) => {
            return match error.downcast::<io::Error>() {
                Ok(read_error) => Err(read_error),
                Err(_not_text) => Ok(None),
            };
        }
    };
    match input.lines().next() {
        // No path has a zero byte in it, and asking about one is an error.
        Some((_, line)) if !line.contains('\0') => Ok(Some(line.to_owned())),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn a_pointer_that_cannot_be_read_does_not_count_as_naming_nothing() {
        // Reading this file from its start always gives EIO.
        let error = Pointer::read(Path::new("/proc/self/mem")).unwrap_err();
        assert_eq!(error.kind(), Errno::IO.kind());
    }
}

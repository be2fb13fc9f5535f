//! Files and links that name a checkpoint.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::convention::{Commit, Spelling};
use slurmline_core::input::Input;
use slurmline_core::{files, fresh, paths, store};

use crate::checkpoint::Checkpoint;
use crate::disk::{self, name_of, parent_of};
use crate::names::{Conventions, Extension, Name};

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
    /// How it names its target. `None` if it names none.
    pub spelling: Option<Spelling>,
    ends_with_newline: bool,
}

impl Pointer {
    /// Reads the pointer at `path`.
    pub fn read(path: &Path, conventions: &Conventions) -> io::Result<Self> {
        let metadata = fresh::symlink_metadata(path)?;
        let mut pointer = Self::blank(path);
        pointer.modified = disk::modified(&metadata);
        pointer.is_link = metadata.is_symlink();
        let text = if pointer.is_link {
            paths::text(&fs::read_link(path)?)
        } else if let Some((line, ends_with_newline)) = first_line(path)? {
            pointer.ends_with_newline = ends_with_newline;
            line
        } else {
            return Ok(pointer);
        };

        let name = name_of(path);
        let mut entries = conventions.of_pointer(&name);
        if entries.any(|entry| entry.pointer_holds == Spelling::Step)
            && let Ok(step) = text.parse()
        {
            pointer.spelling = Some(Spelling::Step);
            pointer.target = locate_step(path, step, conventions)?;
        } else {
            let is_absolute = Path::new(&text).is_absolute();
            pointer.spelling = Some(if is_absolute {
                Spelling::Path
            } else {
                Spelling::Name
            });
            pointer.target = Some(locate_target(path, &text)?);
        }
        Ok(pointer)
    }

    /// A text file at `path` that names nothing yet.
    pub fn blank(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            target: None,
            modified: 0,
            is_link: false,
            spelling: None,
            ends_with_newline: false,
        }
    }

    /// Reads `path` if it is a pointer: by its name, or because it is a small file that names
    /// something, and so cannot be weights itself.
    pub fn recognize(path: &Path, conventions: &Conventions) -> io::Result<Option<Self>> {
        if !disk::is_file(path)? {
            return Ok(None);
        }
        let name = name_of(path);
        if conventions.is_pointer(&name) {
            return Self::read(path, conventions).map(Some);
        }
        if conventions.extension(&name) == Extension::Weights {
            return Ok(None);
        }
        let pointer = Self::read(path, conventions)?;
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

    /// Writes a pointer at `path` that names `target`, spelled as this one is. Whatever was at
    /// `path` is kept aside.
    pub fn write_like(&self, path: &Path, target: &Path, conventions: &Conventions) -> Result<()> {
        let by_convention = || conventions.spelling(&name_of(path), &name_of(target));
        let step = Name::parse(&name_of(target), conventions).number();
        let mut text = match (self.spelling.unwrap_or_else(by_convention), step) {
            (Spelling::Path, _) => paths::text(target),
            (Spelling::Step, Some(step)) => step.to_string(),
            _ => paths::text(disk::relative_to(target, parent_of(path))),
        };
        if self.ends_with_newline {
            text.push('\n');
        }
        keep_original(path, &text)?;
        if self.is_link {
            return files::replace_with(path, |temporary| {
                Ok(fs::os::unix::fs::symlink(&text, temporary)?)
            });
        }
        files::replace(path, text)
    }

    /// Whether updating this pointer is what ends a save. Nothing else shows that a directory of
    /// DeepSpeed or Megatron is complete.
    pub fn commits(&self, conventions: &Conventions) -> bool {
        let name = name_of(&self.path);
        let mut entries = conventions.of_pointer(&name);
        !self.is_link && entries.any(|entry| entry.pointer_commits != Commit::Never)
    }

    /// Whether it names the best checkpoint, and not the latest.
    pub fn is_to_best(&self, conventions: &Conventions) -> bool {
        Name::parse(&name_of(&self.path), conventions).has(&conventions.words().extra)
    }

    /// Whether other programs use its name too, so that it is a pointer only if it names a
    /// checkpoint.
    pub fn has_plain_name(&self, conventions: &Conventions) -> bool {
        let plain = &conventions.special().plain_pointers;
        plain.matches(&name_of(&self.path))
    }

    /// Whether it can name `checkpoint`.
    pub fn can_name(&self, checkpoint: &Checkpoint, conventions: &Conventions) -> bool {
        let by_convention = || conventions.spelling(&name_of(&self.path), &checkpoint.name());
        let dir = parent_of(&self.path);
        if self.spelling.unwrap_or_else(by_convention) == Spelling::Step {
            return checkpoint.number.is_some() && parent_of(&checkpoint.path) == dir;
        }
        checkpoint.path.starts_with(dir) && checkpoint.path != self.path
    }
}

/// Copies the file or link at `path`, unless it says `text` already, to where incomplete
/// checkpoints go.
fn keep_original(path: &Path, text: &str) -> io::Result<()> {
    let Some(metadata) = disk::if_present(fresh::symlink_metadata(path))? else {
        return Ok(());
    };
    let aside = store::incomplete_checkpoint_dir(path);
    let copy = aside.join(name_of(path));
    if metadata.is_symlink() {
        let target = fs::read_link(path)?;
        if target != Path::new(text) {
            fs::create_dir_all(&aside)?;
            fs::os::unix::fs::symlink(target, copy)?;
        }
    } else if metadata.is_file() && fs::read(path)? != text.as_bytes() {
        fs::create_dir_all(&aside)?;
        fs::copy(path, copy)?;
    }
    Ok(())
}

/// What beside `pointer` has the number `step`, and a name of the pointer's convention.
fn locate_step(
    pointer: &Path,
    step: u64,
    conventions: &Conventions,
) -> io::Result<Option<PathBuf>> {
    let pointer_name = name_of(pointer);
    for entry in fs::read_dir(parent_of(pointer))? {
        let path = entry?.path();
        let name = name_of(&path);
        for convention in conventions.of_pointer(&pointer_name) {
            let steps = convention.directories.steps(&name);
            let steps = steps.or_else(|| convention.files.steps(&name));
            if steps.is_some_and(|steps| steps.last() == Some(&step)) {
                return Ok(Some(path));
            }
        }
    }
    Ok(None)
}

/// The path that `text`, as found in the pointer at `pointer`, stands for.
fn locate_target(pointer: &Path, text: &str) -> io::Result<PathBuf> {
    let dir = parent_of(pointer);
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

/// The first line, and whether a newline ends the file. `None` if the file is empty, too large or
/// not text.
fn first_line(path: &Path) -> io::Result<Option<(String, bool)>> {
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
        Some((_, line)) if !line.contains('\0') => {
            Ok(Some((line.to_owned(), input.text.ends_with('\n'))))
        }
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
        let error = Pointer::read(Path::new("/proc/self/mem"), &Conventions::default());
        assert_eq!(error.unwrap_err().kind(), Errno::IO.kind());
    }
}

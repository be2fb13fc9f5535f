//! Files and links that name the latest checkpoint.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;

use super::integrity::modified;
use super::names::{self, MEGATRON_TRACKER};
use slurmline_core::input::Input;
use slurmline_core::{files, paths};

const LIMIT: u64 = 1 << 16;

#[derive(Clone, Debug)]
pub struct Pointer {
    pub path: PathBuf,
    /// What it names, which may not exist.
    pub target: Option<PathBuf>,
    pub modified: i64,
    is_link: bool,
}

impl Pointer {
    pub fn read(path: &Path) -> std::io::Result<Self> {
        let metadata = fs::symlink_metadata(path)?;
        let dir = path.parent().unwrap_or(path);
        let named = if metadata.is_symlink() {
            Some(paths::text(&fs::read_link(path)?))
        } else {
            first_line(path)
        };
        let target = named.map(|name| match name.parse::<u64>() {
            Ok(iteration) if path.ends_with(MEGATRON_TRACKER) => {
                dir.join(format!("iter_{iteration:07}"))
            }
            _ => {
                // A run that was copied or moved still names its old place.
                let target = paths::absolute(&name, dir);
                let beside = dir.join(target.file_name().unwrap_or_default());
                if target.starts_with(dir) && target.exists() || !beside.exists() || beside == path
                {
                    target
                } else {
                    beside
                }
            }
        });
        Ok(Self {
            path: path.to_owned(),
            target,
            modified: modified(&metadata),
            is_link: metadata.is_symlink(),
        })
    }

    /// Whether `path` is small and names something, so that it cannot be weights itself.
    pub fn looks_like_one(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let names_something = || {
            Self::read(path)
                .is_ok_and(|pointer| pointer.target.is_some_and(|target| target.exists()))
        };
        path.is_file()
            && (names::is_pointer(&name)
                || !path.is_symlink() && names::extension(&name).is_none() && names_something())
    }

    /// Writes a pointer of this kind at `path` that names `checkpoint`.
    pub fn write_like(&self, path: &Path, checkpoint: &Path) -> Result<()> {
        let name = checkpoint
            .strip_prefix(path.parent().unwrap_or(path))
            .unwrap_or(checkpoint);
        if self.is_link {
            return files::replace_with(path, |temporary| {
                Ok(fs::os::unix::fs::symlink(name, temporary)?)
            });
        }
        let name = paths::text(name);
        let iteration = names::number(&name).filter(|_| path.ends_with(MEGATRON_TRACKER));
        files::replace(
            path,
            iteration.map_or(name, |iteration| iteration.to_string()),
        )
    }

    /// DeepSpeed and Megatron commit a directory by pointing at it, and nothing else shows it whole.
    pub fn commits(&self) -> bool {
        !self.is_link && (self.path.ends_with("latest") || self.path.ends_with(MEGATRON_TRACKER))
    }
}

fn first_line(path: &Path) -> Option<String> {
    Input::file(path, LIMIT)
        .ok()?
        .lines()
        .next()
        .map(|(_, line)| line.to_owned())
}

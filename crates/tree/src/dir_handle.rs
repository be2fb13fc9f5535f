//! Working on files relative to an open directory.
//!
//! That saves the system from looking up the directory's own path again for each file, which on a
//! network file system can be a round trip for each part of the path.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};

/// An open directory. The paths that its methods take are relative to it.
pub struct DirHandle(File);

impl DirHandle {
    /// Opens the directory `path`.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs_err::File::open(path)?.into()))
    }

    /// Opens a file for reading.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.0, path, flags, Mode::empty())?.into())
    }

    /// Creates a file that does not exist yet. It can be written even if `mode` is read-only.
    pub fn create_file(&self, path: &Path, mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.0, path, flags, Mode::from(mode))?.into())
    }

    /// Creates a directory, with the permissions that the umask allows.
    pub fn create_dir(&self, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::mkdirat(&self.0, path, Mode::from(0o777))?)
    }

    /// Creates a symbolic link at `path` that holds `target`.
    pub fn create_symlink(&self, path: &Path, target: &Path) -> io::Result<()> {
        Ok(rustix::fs::symlinkat(target, &self.0, path)?)
    }

    /// Makes `path` a hard link to the file `original` of the directory `other`.
    pub fn create_hard_link(&self, path: &Path, other: &Self, original: &Path) -> io::Result<()> {
        let flags = AtFlags::empty();
        Ok(rustix::fs::linkat(
            &other.0, original, &self.0, path, flags,
        )?)
    }
}

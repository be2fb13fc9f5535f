//! Reading what a job or a program on another host may just have written, past this host's caches.
//!
//! A client of a network file system remembers sizes, names and missing names for up to a minute.
//! Each function here acts like the one of its name in `std::fs`, but answers as the server would
//! now. None of them waits or changes a file. Only those that read a file open it, since an opened
//! checkpoint counts as loaded.
//!
//! What they fetch replaces the kernel's cache, so other processes on this host see it too.

use std::fs::Metadata;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use fs_err as fs;
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags};
use rustix::io::Errno;

/// How many symbolic links are followed on the way to one file. They may lead in a circle.
const MAX_LINKS: u32 = 8;
/// With room for this many bytes, most of our files take one call to read.
const USUAL_FILE_SIZE: usize = 8192;

/// The metadata of what `path` leads to.
pub fn metadata(path: &Path) -> io::Result<Metadata> {
    refresh(path);
    fs::metadata(path)
}

/// The metadata of `path` itself, also if it is a link.
pub fn symlink_metadata(path: &Path) -> io::Result<Metadata> {
    refresh(path);
    fs::symlink_metadata(path)
}

/// Whether `path` leads to anything. False also if that cannot be found out.
pub fn exists(path: &Path) -> bool {
    metadata(path).is_ok()
}

/// Whether `path` leads to a directory. False also if that cannot be found out.
pub fn is_dir(path: &Path) -> bool {
    metadata(path).is_ok_and(|metadata| metadata.is_dir())
}

/// Opens a file for reading.
pub fn open(path: &Path) -> io::Result<fs::File> {
    refresh(path);
    fs::File::open(path)
}

/// Opens a file that never changes once its name is known. Only its absence can be stale.
pub fn open_unchanging(path: &Path) -> io::Result<fs::File> {
    unless_missing(path, || fs::File::open(path))
}

/// All of a file.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(USUAL_FILE_SIZE);
    open(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What the link at `path` holds. A link is replaced and never changed.
pub fn read_link(path: &Path) -> io::Result<PathBuf> {
    unless_missing(path, || fs::read_link(path))
}

/// Lists a directory. Opening one makes a client ask the server, so only its name can be stale.
pub fn read_dir(path: &Path) -> io::Result<fs::ReadDir> {
    unless_missing(path, || fs::read_dir(path))
}

/// Calls `act`, and once more if that finds no `path` although the server may have it.
pub fn unless_missing<T>(path: &Path, act: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match act() {
        Err(error) if error.kind() == ErrorKind::NotFound && fetch(path, MAX_LINKS) => act(),
        result => result,
    }
}

/// Brings this host's view of `path` up to date. An error is left to whoever uses the path next.
pub fn refresh(path: &Path) {
    fetch(path, MAX_LINKS);
}

/// Asks the server about `path`, following up to `links` links. False if it is certainly not there.
fn fetch(path: &Path, links: u32) -> bool {
    let mut kind = fetch_attributes(path);
    if kind == Err(Errno::NOENT) {
        // NFS forgets the names in a directory when it finds that the directory has changed.
        if directory_of(path).is_some_and(|dir| !fetch(dir, links)) {
            return false;
        }
        look_up_again(path);
        kind = fetch_attributes(path);
    }
    if kind == Ok(FileType::Symlink)
        && links > 0
        && let Ok(target) = fs::read_link(path)
    {
        // A claim is a link that leads nowhere, and is there all the same.
        fetch(&path.with_file_name(target), links - 1);
    }
    kind != Err(Errno::NOENT)
}

fn fetch_attributes(path: &Path) -> rustix::io::Result<FileType> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_FORCE_SYNC;
    let found = rustix::fs::statx(CWD, path, flags, StatxFlags::BASIC_STATS)?;
    Ok(FileType::from_raw_mode(found.stx_mode.into()))
}

/// FUSE remembers a missing name for a fixed time, whatever happens to its directory, except when
/// the name is about to be created. So this starts to create it, in a way that cannot succeed: no
/// hard link can be made to a directory.
fn look_up_again(path: &Path) {
    let _ = rustix::fs::link("/", path);
}

fn directory_of(path: &Path) -> Option<&Path> {
    match path.parent()? {
        dir if !dir.as_os_str().is_empty() => Some(dir),
        _ if path.file_name().is_some() => Some(Path::new(".")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn looking_for_what_is_missing_creates_nothing_and_ends_in_any_tangle_of_links() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| dir.path().join(name);
        symlink("circle", at("circle")).unwrap();
        symlink("inside/itself", at("inside")).unwrap();
        symlink("missing/../above/it", at("above")).unwrap();
        for name in ["missing", "missing/too", "circle", "inside", "above/x"] {
            refresh(&at(name));
            assert!(!exists(&at(name)), "{name}");
        }
        for relative in ["", ".", "..", "no/such/name"] {
            refresh(Path::new(relative));
        }
        assert_eq!(read_dir(dir.path()).unwrap().count(), 3);
    }
}

//! The files of one checkpoint as they were at one moment, and copying them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use fs_err as fs;
use walkdir::WalkDir;

use crate::disk;
use crate::integrity::Stat;

/// A copy can be stopped after each piece of this size.
const PIECE_BYTES: u64 = 16 << 20;

const OWNER_READS_AND_WRITES: u32 = 0o600;
const OWNER_HAS_ALL: u32 = 0o700;

/// The size and time of each file of a checkpoint, by its relative path.
pub type Stats = BTreeMap<PathBuf, Stat>;

/// Files below a base directory.
pub struct FileSet {
    base: PathBuf,
    /// The files and directories that were asked for, relative to `base`.
    members: Vec<PathBuf>,
    /// Each directory comes before those in it.
    dirs: BTreeMap<PathBuf, Metadata>,
    files: BTreeMap<PathBuf, Metadata>,
    /// Empty, or one for each of `files`.
    held: BTreeMap<PathBuf, File>,
}

impl FileSet {
    /// The regular files that `members`, which are relative to `base`, are or hold. Links are
    /// followed, and what is missing is left out. No file is opened.
    pub fn list(base: &Path, members: &[PathBuf]) -> Result<Self> {
        let mut set = Self {
            base: base.to_owned(),
            members: members.to_owned(),
            dirs: BTreeMap::new(),
            files: BTreeMap::new(),
            held: BTreeMap::new(),
        };
        let parents = members.iter().flat_map(|member| member.ancestors().skip(1));
        for parent in BTreeSet::from_iter(parents) {
            if parent != Path::new("") {
                set.add(parent)?;
            }
        }
        for member in members {
            for entry in WalkDir::new(base.join(member)).follow_links(true) {
                if let Some(entry) = disk::if_present(entry.map_err(io::Error::from))? {
                    set.add(entry.path().strip_prefix(base)?)?;
                }
            }
        }
        Ok(set)
    }

    pub fn members(&self) -> &[PathBuf] {
        &self.members
    }

    pub fn stats(&self) -> Stats {
        let files = self.files.iter();
        files
            .map(|(path, metadata)| (path.clone(), Stat::from(metadata)))
            .collect()
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// The bytes of all its files.
    pub fn size(&self) -> u64 {
        self.files.values().map(Metadata::len).sum()
    }

    /// Opens all its files, so that no path is opened later and a deleted file can still be read.
    pub fn hold(&mut self) -> Result<()> {
        let mut held = BTreeMap::new();
        for path in self.files.keys() {
            held.insert(path.clone(), self.open(path)?);
        }
        self.held = held;
        Ok(())
    }

    pub fn is_held(&self) -> bool {
        !self.held.is_empty()
    }

    /// Whether the files that would be copied are still as they were listed.
    pub fn is_unchanged(&self) -> Result<bool> {
        if !self.is_held() && Self::list(&self.base, &self.members)?.stats() != self.stats() {
            return Ok(false);
        }
        for (path, listed) in &self.files {
            // NFS may answer a stat from its cache, but asks the server when a file is opened.
            if Stat::from(&self.open(path)?.metadata()?) != Stat::from(listed) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Copies the files to the same relative paths below `to`, with their modes and times.
    ///
    /// It fails if any has been written since it was listed, or once `should_stop` is true.
    pub fn copy_to(&self, to: &Path, should_stop: &dyn Fn() -> bool) -> Result<()> {
        self.fill(to, &|path, metadata| {
            if should_stop() {
                bail!("the attempt has ended");
            }
            let target = to.join(path);
            copy_file(self.open(path)?, metadata, &target, should_stop)
                .with_context(|| format!("cannot copy to {}", target.display()))
        })?;
        if !self.is_unchanged()? {
            bail!("it changed while it was being copied");
        }
        Ok(())
    }

    /// Like [`copy_to`](Self::copy_to), for files that no one will write again. It takes no room
    /// where the file system has hard links.
    pub fn link_to(&self, to: &Path) -> Result<()> {
        self.fill(to, &|path, metadata| {
            let target = to.join(path);
            if fs::hard_link(self.base.join(path), &target).is_err() {
                copy_file(self.open(path)?, metadata, &target, &|| false)?;
            }
            Ok(())
        })
    }

    fn fill(&self, to: &Path, place: &dyn Fn(&Path, &Metadata) -> Result<()>) -> Result<()> {
        for path in self.dirs.keys() {
            fs::create_dir_all(to.join(path))?;
        }
        for (path, metadata) in &self.files {
            place(path, metadata)?;
        }
        for (path, metadata) in &self.dirs {
            let dir = fs::File::open(to.join(path))?;
            copy_attributes(metadata, dir.file(), OWNER_HAS_ALL)?;
        }
        Ok(())
    }

    fn add(&mut self, path: &Path) -> io::Result<()> {
        match disk::metadata(&self.base.join(path))? {
            Some(metadata) if metadata.is_dir() => self.dirs.insert(path.to_owned(), metadata),
            Some(metadata) if metadata.is_file() => self.files.insert(path.to_owned(), metadata),
            // Opening a named pipe would wait for ever.
            _ => None,
        };
        Ok(())
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        match self.held.get(path) {
            Some(file) => file.try_clone(),
            None => Ok(fs::File::open(self.base.join(path))?.into()),
        }
    }
}

/// Makes a directory that only its owner can enter. The original's protection may come from any
/// directory above it, from its group or from an ACL, and a copy has none of those.
pub fn create_private_dir(dir: &Path) -> Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    let result = builder.mode(OWNER_HAS_ALL).create(dir);
    result.with_context(|| format!("cannot create {}", dir.display()))
}

fn copy_file(
    mut from: File,
    listed: &Metadata,
    to: &Path,
    should_stop: &dyn Fn() -> bool,
) -> Result<()> {
    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    let mut copy = options.mode(OWNER_READS_AND_WRITES).open(to)?;
    if rustix::fs::ioctl_ficlone(&copy, &from).is_err() {
        from.rewind()?;
        while io::copy(&mut (&from).take(PIECE_BYTES), &mut copy)? > 0 {
            if should_stop() {
                bail!("the attempt has ended");
            }
            // The rest would only compete with the trainer's save for the disk.
            if Stat::from(&from.metadata()?) != Stat::from(listed) {
                bail!("it changed while it was being copied");
            }
        }
    }
    // NFS reports a full disk only now, and would set the time again at a later flush.
    copy.sync_all()?;
    Ok(copy_attributes(listed, &copy, OWNER_READS_AND_WRITES)?)
}

fn copy_attributes(original: &Metadata, copy: &File, added_mode: u32) -> io::Result<()> {
    let mode = original.permissions().mode() | added_mode;
    copy.set_permissions(Permissions::from_mode(mode))?;
    copy.set_modified(original.modified()?)
}

//! Copying a file or a tree, with many threads.
//!
//! The walk is written by hand because a data set may have millions of files on a network file
//! system. It lists directories and asks for sizes in parallel, and relative to an open directory.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result};
use fs_err as fs;
use rayon::prelude::*;
use slurmline_core::fail;
use slurmline_core::report::Reporter;

use super::space;
use crate::dir_handle::DirHandle;
use crate::link;
use crate::progress::Progress;

const MIN_THREADS: usize = 4;
const MAX_THREADS: usize = 32;
/// The fewest files whose sizes are worth asking for in a thread of their own.
const MIN_BATCH: usize = 256;
/// A file takes up a whole number of blocks of this size.
const BLOCK_SIZE: u64 = 4096;
/// A smaller file is copied with one read and one write.
const BUFFER_SIZE: usize = 1 << 14;
/// How much the kernel copies between two updates of the progress.
const CHUNK_SIZE: u64 = 32 << 20;
const PERMISSION_BITS: u32 = 0o777;

/// Copies the file or tree `source` to the new path `target`.
pub fn copy(source: &Path, target: &Path, reporter: &dyn Reporter) -> Result<()> {
    let source = fs::canonicalize(source)?;
    if fs::canonicalize(target.parent().unwrap_or(target))?.starts_with(&source) {
        fail!(
            "the copy would be inside it",
            hint = "choose another --stage-dir"
        );
    }
    let metadata = fs::metadata(&source)?;
    if metadata.is_file() {
        return copy_single_file(&source, &metadata, target, reporter);
    }
    // The threads mostly wait for a network file system, so there are more of them than cores.
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads((cores * 2).clamp(MIN_THREADS, MAX_THREADS))
        .build()?;
    pool.install(|| copy_tree(&source, target, reporter))
}

fn copy_single_file(
    source: &Path,
    metadata: &Metadata,
    target: &Path,
    reporter: &dyn Reporter,
) -> Result<()> {
    let size = metadata.len();
    space::require(target, size.next_multiple_of(BLOCK_SIZE))?;
    let progress = Progress::start(&format!("staging {}", source.display()), size, reporter);
    let reader = File::open(source)?;
    let writer = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(metadata.mode() & PERMISSION_BITS)
        .open(target)?;
    Ok(copy_contents(reader, writer, size, &progress)?)
}

fn copy_tree(source: &Path, target: &Path, reporter: &dyn Reporter) -> Result<()> {
    let dirs = list(source, PathBuf::new())?;
    let mut bytes = 0;
    let mut bytes_on_disk = 0;
    for file in dirs.iter().flat_map(|dir| &dir.files) {
        bytes += file.size;
        bytes_on_disk += file.size.next_multiple_of(BLOCK_SIZE);
    }
    space::require(target, bytes_on_disk)?;

    let progress = Progress::start(&format!("staging {}", source.display()), bytes, reporter);
    for dir in &dirs {
        fs::create_dir(target.join(&dir.path))?;
    }
    dirs.par_iter()
        .try_for_each(|dir| fill_dir(source, target, dir, &progress))
}

/// One directory of the source, without its subdirectories.
struct ListedDir {
    /// Relative to the source.
    path: PathBuf,
    files: Vec<ListedFile>,
    /// The names of its symbolic links.
    links: Vec<PathBuf>,
}

struct ListedFile {
    name: PathBuf,
    size: u64,
    mode: u32,
}

impl ListedFile {
    fn read(entry: fs::DirEntry) -> io::Result<Self> {
        let metadata = entry.metadata()?;
        Ok(Self {
            name: entry.file_name().into(),
            size: metadata.len(),
            mode: metadata.mode() & PERMISSION_BITS,
        })
    }
}

/// Lists `root/path` and every directory under it, each before those inside it. Sockets, pipes and
/// devices are skipped.
fn list(root: &Path, path: PathBuf) -> io::Result<Vec<ListedDir>> {
    let mut subdirs = Vec::new();
    let mut files = Vec::new();
    let mut links = Vec::new();
    for entry in fs::read_dir(root.join(&path))? {
        let entry = entry?;
        let file_type = entry.file_type()?;
        if file_type.is_dir() {
            subdirs.push(path.join(entry.file_name()));
        } else if file_type.is_symlink() {
            links.push(entry.file_name().into());
        } else if file_type.is_file() {
            files.push(entry);
        }
    }
    let files = files
        .into_par_iter()
        .with_min_len(MIN_BATCH)
        .map(ListedFile::read)
        .collect::<io::Result<_>>()?;
    let below: Vec<Vec<ListedDir>> = subdirs
        .into_par_iter()
        .map(|subdir| list(root, subdir))
        .collect::<io::Result<_>>()?;

    let mut dirs = vec![ListedDir { path, files, links }];
    dirs.extend(below.into_iter().flatten());
    Ok(dirs)
}

/// Copies the files and links of one directory.
fn fill_dir(source: &Path, target: &Path, dir: &ListedDir, progress: &Progress) -> Result<()> {
    let from = DirHandle::open(&source.join(&dir.path))?;
    let to = DirHandle::open(&target.join(&dir.path))?;
    for name in &dir.links {
        to.create_symlink(name, &link::portable_target(source, &dir.path.join(name))?)?;
    }
    dir.files.par_iter().try_for_each(|file| {
        copy_listed_file(&from, &to, file, progress)
            .with_context(|| format!("cannot copy {}", dir.path.join(&file.name).display()))
    })
}

fn copy_listed_file(
    from: &DirHandle,
    to: &DirHandle,
    file: &ListedFile,
    progress: &Progress,
) -> io::Result<()> {
    let reader = from.open_file(&file.name)?;
    let writer = to.create_file(&file.name, file.mode)?;
    copy_contents(reader, writer, file.size, progress)
}

/// Copies all of `reader`, which had `size` bytes when it was listed.
fn copy_contents(
    mut reader: File,
    mut writer: File,
    size: u64,
    progress: &Progress,
) -> io::Result<()> {
    // One read and one write are the fewest system calls for a small file.
    let mut buffer = [0; BUFFER_SIZE];
    let length = reader.read(&mut buffer)?;
    writer.write_all(&buffer[..length])?;
    progress.add(length as u64);
    if length as u64 == size && length < BUFFER_SIZE {
        return Ok(());
    }
    // Between two files, `io::copy` leaves the work to the kernel.
    loop {
        let copied = io::copy(&mut (&reader).take(CHUNK_SIZE), &mut writer)?;
        progress.add(copied);
        if copied < CHUNK_SIZE {
            return Ok(());
        }
    }
}

//! Copying a file or tree with parallel workers.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use rayon::prelude::*;
use rustix::fs::{Mode, OFlags};
use slurmline_core::fail;

use crate::progress::Progress;

const CHUNK: u64 = 32 << 20;
const BLOCK: u64 = 4096;

#[derive(Default)]
struct Directory {
    path: PathBuf,
    /// Name, size and mode.
    files: Vec<(OsString, u64, u32)>,
    links: Vec<OsString>,
}

pub fn copy(source: &Path, target: &Path) -> Result<()> {
    let source = &fs::canonicalize(source)?;
    if fs::canonicalize(target.parent().unwrap_or(target))?.starts_with(source) {
        fail!("the copy would be inside it"; "choose another --stage-dir");
    }
    // Workers mostly wait for a network file system, so there are more of them than cores.
    let workers =
        std::thread::available_parallelism().map_or(4, |cores| (cores.get() * 2).clamp(4, 32));
    rayon::ThreadPoolBuilder::new()
        .num_threads(workers)
        .build()?
        .install(|| {
            let whole = fs::metadata(source)?;
            let tree = if whole.is_dir() {
                list(source, PathBuf::new())?
            } else {
                Vec::new()
            };
            let sizes = || {
                tree.iter()
                    .flat_map(|dir| &dir.files)
                    .map(|(_, size, _)| *size)
                    .chain(whole.is_file().then_some(whole.len()))
            };
            super::check_space(
                target,
                sizes().map(|size| size.next_multiple_of(BLOCK)).sum(),
            )?;
            let progress = Progress::new(format!("staging {}", source.display()), sizes().sum());
            if whole.is_file() {
                return Ok(copy_file(
                    rustix::fs::CWD,
                    source,
                    rustix::fs::CWD,
                    target,
                    (whole.len(), whole.mode()),
                    &progress,
                )?);
            }
            tree.iter()
                .try_for_each(|dir| fs::create_dir(target.join(&dir.path)))?;
            tree.par_iter()
                .try_for_each(|dir| copy_directory(source, target, dir, &progress))
        })
}

/// `path` and every directory under it, each before its children.
fn list(root: &Path, path: PathBuf) -> Result<Vec<Directory>> {
    let (mut below, mut files, mut links) = (Vec::new(), Vec::new(), Vec::new());
    for entry in fs::read_dir(root.join(&path))? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => below.push(path.join(entry.file_name())),
            kind if kind.is_symlink() => links.push(entry.file_name()),
            kind if kind.is_file() => files.push(entry),
            _ => {}
        }
    }
    let describe = |entry: fs::DirEntry| {
        entry
            .metadata()
            .map(|file| (entry.file_name(), file.len(), file.mode()))
    };
    let files = files
        .into_par_iter()
        .with_min_len(256)
        .map(describe)
        .collect::<io::Result<_>>()?;
    let below = below
        .into_par_iter()
        .map(|path| list(root, path))
        .collect::<Result<Vec<_>>>()?;
    Ok([Directory { path, files, links }]
        .into_iter()
        .chain(below.into_iter().flatten())
        .collect())
}

fn copy_directory(
    source: &Path,
    target: &Path,
    dir: &Directory,
    progress: &Progress,
) -> Result<()> {
    let (from, to) = (
        File::open(source.join(&dir.path))?,
        File::open(target.join(&dir.path))?,
    );
    for name in &dir.links {
        rustix::fs::symlinkat(
            crate::portable_target(source, &dir.path.join(name))?,
            &to,
            name,
        )?;
    }
    dir.files.par_iter().try_for_each(|(name, size, mode)| {
        copy_file(
            &from,
            name.as_ref(),
            &to,
            name.as_ref(),
            (*size, *mode),
            progress,
        )
        .with_context(|| format!("cannot copy {}", dir.path.join(name).display()))
    })
}

fn copy_file(
    from: impl std::os::fd::AsFd,
    name: &Path,
    to: impl std::os::fd::AsFd,
    new_name: &Path,
    (size, mode): (u64, u32),
    progress: &Progress,
) -> io::Result<()> {
    let mut reader = File::from(rustix::fs::openat(
        from,
        name,
        OFlags::RDONLY | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut writer = File::from(rustix::fs::openat(
        to,
        new_name,
        flags,
        Mode::from(mode & 0o777),
    )?);
    // One read and one write are the fewest calls for a small file; the kernel copies the rest of a large one.
    let mut buffer = [0; 1 << 14];
    let first = reader.read(&mut buffer)?;
    io::Write::write_all(&mut writer, &buffer[..first])?;
    progress.add(first as u64);
    let mut more = first as u64 != size || first == buffer.len();
    while more {
        let copied = io::copy(&mut (&reader).take(CHUNK), &mut writer)?;
        progress.add(copied);
        more = copied == CHUNK;
    }
    Ok(())
}

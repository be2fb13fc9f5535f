//! Unpacking tar and tar.gz archives, never outside their directory.

use std::fs::Permissions;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use anyhow::{Context, Result};
use flate2::bufread::MultiGzDecoder;
use fs_err as fs;
use slurmline_core::fail;
use slurmline_core::report::Reporter;

use super::space;
use crate::progress::Progress;

const GZIP_START: &[u8] = &[0x1f, 0x8b];
const BUFFER_SIZE: usize = 1 << 20;
const WRITABLE_DIR: u32 = 0o755;

/// Fails unless `archive` starts as a tar or a tar.gz does.
pub fn check(archive: &Path) -> Result<()> {
    if !archive.is_file() || !matches!(has_first_member(archive), Ok(true)) {
        fail!(
            "{} is not a tar or tar.gz archive with files in it",
            archive.display(),
            hint = "stage it without unpacking, or repack it with tar"
        );
    }
    Ok(())
}

/// Unpacks `archive` into the new directory `target`.
pub fn unpack(archive: &Path, target: &Path, reporter: &dyn Reporter) -> Result<()> {
    // A compressed archive does not say how large its contents are, so this is only the least that
    // they need.
    let size = fs::metadata(archive)?.len();
    space::require(target, size)?;
    fs::create_dir(target)?;

    let progress = Progress::start(&format!("unpacking {}", archive.display()), size, reporter);
    let file = CountingReader {
        inner: fs::File::open(archive)?,
        progress: &progress,
    };
    let mut tar = tar::Archive::new(EndNoticingReader {
        inner: decompressed(file)?,
        reached_end: false,
    });
    for member in tar.entries()? {
        unpack_member(member?, target)?;
    }

    // A complete archive ends with a marker, at which the reading stops. The tar crate also accepts
    // an archive that just stops between two members.
    let mut rest = tar.into_inner();
    if rest.reached_end {
        fail!("the archive is cut short", hint = "copy or create it again");
    }
    // The checksum of gzip is at the very end.
    io::copy(&mut rest, &mut io::sink())?;
    Ok(())
}

fn has_first_member(archive: &Path) -> io::Result<bool> {
    let mut tar = tar::Archive::new(decompressed(fs::File::open(archive)?)?);
    let first = tar.entries()?.next().transpose()?;
    Ok(first.is_some())
}

fn unpack_member(mut member: tar::Entry<impl Read>, target: &Path) -> Result<()> {
    let path = member.path()?.into_owned();
    let is_inside = member
        .unpack_in(target)
        .with_context(|| format!("cannot unpack {}", path.display()))?;
    if !is_inside {
        fail!(
            "its member {} would land outside the directory",
            path.display(),
            hint = "repack it with relative paths"
        );
    }
    if member.header().entry_type().is_dir() {
        // This is where the tar crate put it: a leading slash is dropped.
        let mut dir = target.to_owned();
        for component in path.components() {
            if let Component::Normal(name) = component {
                dir.push(name);
            }
        }
        // A read-only directory could be neither filled nor removed.
        if !dir.is_symlink() {
            fs::set_permissions(dir, Permissions::from_mode(WRITABLE_DIR))?;
        }
    }
    Ok(())
}

/// The tar stream in `file`, which may be compressed with gzip.
fn decompressed<'a>(file: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut file = BufReader::with_capacity(BUFFER_SIZE, file);
    if file.fill_buf()?.starts_with(GZIP_START) {
        Ok(Box::new(MultiGzDecoder::new(file)))
    } else {
        Ok(Box::new(file))
    }
}

/// Adds all that is read to a [`Progress`].
struct CountingReader<'a, R> {
    inner: R,
    progress: &'a Progress<'a>,
}

impl<R: Read> Read for CountingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.progress.add(length as u64);
        Ok(length)
    }
}

/// Remembers whether the last read found the stream at its end.
struct EndNoticingReader<R> {
    inner: R,
    reached_end: bool,
}

impl<R: Read> Read for EndNoticingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        if !buffer.is_empty() {
            self.reached_end = length == 0;
        }
        Ok(length)
    }
}

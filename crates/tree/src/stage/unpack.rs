//! Unpacking tar and tar.gz archives, never outside their directory.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use anyhow::{Context, Result};
use flate2::bufread::MultiGzDecoder;
use fs_err as fs;
use slurmline_core::fail;

use crate::progress::Progress;

/// Calls `seen` with the length of every read.
struct Watched<R, F>(R, F);

impl<R: Read, F: FnMut(usize)> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| {
            if !buffer.is_empty() {
                self.1(*length)
            }
        })
    }
}

/// Fails unless `archive` starts as a tar or a tar.gz does.
pub fn check(archive: &Path) -> Result<()> {
    let starts_well = || {
        Some(
            tar::Archive::new(open(archive, |_| {}).ok()?)
                .entries()
                .ok()?
                .next()?
                .is_ok(),
        )
    };
    if !archive.is_file() || starts_well() != Some(true) {
        fail!("{} is not a tar or tar.gz archive with files in it", archive.display();
            "stage it without unpacking, or repack it with tar");
    }
    Ok(())
}

pub fn unpack(archive: &Path, target: &Path) -> Result<()> {
    // A compressed archive does not say how large it is inside, so its own size is the least needed.
    let size = fs::metadata(archive)?.len();
    super::check_space(target, size)?;
    fs::create_dir(target)?;
    let progress = Progress::new(format!("unpacking {}", archive.display()), size);
    let ran_out = std::cell::Cell::new(false);
    let stream = open(archive, |length| progress.add(length as u64))?;
    let mut tar = tar::Archive::new(Watched(stream, |length| ran_out.set(length == 0)));
    for entry in tar.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if !entry
            .unpack_in(target)
            .with_context(|| format!("cannot unpack {}", path.display()))?
        {
            fail!("its member {} would land outside the directory", path.display();
                "repack it with relative paths");
        }
        if entry.header().entry_type().is_dir() {
            // A read-only directory could be neither filled nor removed.
            let inner: std::path::PathBuf = path
                .components()
                .filter(|part| matches!(part, Component::Normal(_)))
                .collect();
            if !target.join(&inner).is_symlink() {
                fs::set_permissions(target.join(inner), PermissionsExt::from_mode(0o755))?;
            }
        }
    }
    if ran_out.get() {
        fail!("the archive is cut short"; "copy or create it again");
    }
    // gzip's checksum is at the very end.
    io::copy(&mut tar.into_inner(), &mut io::sink())?;
    Ok(())
}

fn open<'a>(archive: &Path, seen: impl FnMut(usize) + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut file = BufReader::with_capacity(1 << 20, Watched(fs::File::open(archive)?, seen));
    Ok(if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    })
}

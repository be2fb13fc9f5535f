//! A file that is being checked, and what a check can find.

use std::io;
use std::path::Path;

use fs_err as fs;
use fs_err::os::unix::fs::FileExt;
use serde::{Deserialize, Serialize};
use slurmline_core::fresh;

use crate::flaw::Flaw;

/// What a check found.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    /// Its format shows that all of it is there.
    Complete,
    /// Nothing shows either.
    Unknown,
    /// There is proof that it was not written to its end.
    Incomplete(Flaw),
}

/// A file, with the size that it had when it was opened.
pub struct OpenFile {
    file: fs::File,
    pub size: u64,
}

impl OpenFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = fresh::open(path)?;
        let size = file.metadata()?.len();
        Ok(Self { file, size })
    }

    /// `length` bytes from `offset` on, or fewer if the file ends before that.
    pub fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length.min(self.size.saturating_sub(offset)) as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}

/// The little-endian number of `width` bytes, at most 8, at `offset`. `None` beyond the end.
pub fn number_at(bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
    let mut number = [0; 8];
    number[..width].copy_from_slice(bytes.get(offset..offset + width)?);
    Some(u64::from_le_bytes(number))
}

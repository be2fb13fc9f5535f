//! How large an input may be. Within these limits no program needs 2 GB: see docs/limits.md.

use anyhow::Result;

use crate::fail;

const MEBIBYTE: u64 = 1 << 20;

/// The most bytes that a config file may hold.
pub const CONFIG_LIMIT: u64 = MEBIBYTE;
/// The most bytes that a sweep's list or table may hold.
pub const TABLE_LIMIT: u64 = 64 * MEBIBYTE;
/// The most bytes that a stream of records or job ids may hold.
pub const STREAM_LIMIT: u64 = 128 * MEBIBYTE;
/// The most bytes that one record, one JSON row or one line of ids may hold.
pub const ENTRY_LIMIT: u64 = 4 * MEBIBYTE;
/// The most jobs in one call.
pub const MAX_JOBS: usize = 100_000;
/// The largest [size](super::size) of the jobs of one call. A program has up to three copies.
const JOBS_SIZE_LIMIT: u64 = 448 * MEBIBYTE;

/// Adds up the jobs of one call while they are read or made, and stops that at the limits.
///
/// Limits on files are not enough, since a sweep, a flag, a config file and the id of an array all
/// multiply a small input.
#[derive(Default)]
pub struct Budget {
    jobs: usize,
    size: u64,
}

impl Budget {
    /// Counts one job of this [size](super::size).
    pub fn add_job(&mut self, size: usize) -> Result<()> {
        self.jobs += 1;
        if self.jobs > MAX_JOBS {
            fail!(
                "there are more than {MAX_JOBS} jobs, which is the limit for one call",
                hint = "split them among several calls"
            );
        }
        self.add(size)
    }

    /// Counts something that is kept for the jobs.
    pub fn add(&mut self, size: usize) -> Result<()> {
        self.size += size as u64;
        if self.size > JOBS_SIZE_LIMIT {
            fail!(
                "the jobs take more than {} MiB of memory, which is the limit for one call",
                JOBS_SIZE_LIMIT / MEBIBYTE,
                hint = "split them among several calls, or put long values in a file"
            );
        }
        Ok(())
    }
}

/// Fails if the input `name`, which has `size` bytes, is over `limit`.
pub fn check_size(name: &str, size: u64, limit: u64) -> Result<()> {
    if size > limit {
        fail!(
            "{name} is larger than {} MiB",
            limit / MEBIBYTE,
            hint = "check that it is the file you meant, or split it"
        );
    }
    Ok(())
}

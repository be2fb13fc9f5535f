//! How large an input may be.

use anyhow::Result;

use crate::fail;

const MEBIBYTE: u64 = 1 << 20;

/// The most bytes that a config file may hold.
pub const CONFIG_LIMIT: u64 = MEBIBYTE;
/// The most bytes that a sweep's list or table may hold.
pub const TABLE_LIMIT: u64 = 64 * MEBIBYTE;
/// The most bytes that a stream of records or job ids may hold.
pub const STREAM_LIMIT: u64 = 512 * MEBIBYTE;
/// The most jobs in one call.
pub const MAX_JOBS: usize = 100_000;

/// Fails if the input `name`, which has `size` bytes, is over `limit`.
pub(super) fn check_size(name: &str, size: u64, limit: u64) -> Result<()> {
    if size > limit {
        fail!(
            "{name} is larger than {} MiB",
            limit / MEBIBYTE,
            hint = "check that it is the file you meant, or split it"
        );
    }
    Ok(())
}

//! Checking an HDF5 file by its superblock, which says where the file ends.

use super::open_file::{Finding, number_at};
use crate::flaw::Flaw;

pub const START: &[u8] = b"\x89HDF\r\n\x1a\n";

/// Set in a superblock of version 3 from opening the file for writing until closing it.
const OPEN_FOR_WRITING: u8 = 1;
/// The library writes this superblock's end when it creates a file, and corrects it on closing.
const ENDS_OF_NEW_FILE: [u64; 2] = [96, 2048];

/// Checks a file of `size` bytes that starts with `head`.
pub fn check(size: u64, head: &[u8]) -> Finding {
    let cut = Finding::Incomplete(Flaw::CutHdf5);
    let Some(fields) = head.first_chunk::<16>() else {
        return cut;
    };
    let (width, addresses) = match fields[8] {
        0 => (fields[13], 24),
        1 => (fields[13], 28),
        3 if fields[11] & OPEN_FOR_WRITING != 0 => return cut,
        2 | 3 => (fields[9], 12),
        _ => return Finding::Unknown,
    };
    if ![2, 4, 8].contains(&width) {
        return Finding::Unknown;
    }
    // The end of the file is the third address.
    let width = usize::from(width);
    match number_at(head, addresses + 2 * width, width) {
        Some(end) if end == size && end > ENDS_OF_NEW_FILE[0] => Finding::Complete,
        Some(end) if end < size && !ENDS_OF_NEW_FILE.contains(&end) => Finding::Unknown,
        _ => cut,
    }
}

//! Checking one file, by reading only its start and its end.

use std::io;
use std::path::Path;

use fs_err as fs;
use fs_err::os::unix::fs::FileExt;
use serde_json::{Map, Value};

use crate::flaw::Flaw;

/// How much of a file's start is read to tell its format.
const HEAD_LENGTH: u64 = 4096;

/// A safetensors file starts with the length of its JSON header, in this many bytes.
const TENSORS_PREFIX_LENGTH: u64 = 8;
/// No real safetensors header is longer than this.
const MAX_TENSORS_HEADER_LENGTH: u64 = 100 << 20;

const ZIP_START: &[u8] = b"PK\x03\x04";
/// Starts the record that ends a zip archive. Its last two bytes are the length of a comment,
/// which follows it.
const ZIP_END: &[u8] = b"PK\x05\x06";
const ZIP_END_LENGTH: usize = 22;
/// How far from the end to look for that record. Torch writes no comment, so the first, small
/// read nearly always settles it. The second has room for the longest comment.
const ZIP_TAIL_LENGTHS: [u64; 2] = [64, 66_000];

/// The flaw of the file at `path`. One in a format that is not known has none, unless it is empty.
pub fn check_file(path: &Path) -> io::Result<Option<Flaw>> {
    let file = OpenFile::open(path)?;
    if file.size == 0 {
        return Ok(Some(Flaw::Empty));
    }
    let head = file.read(0, HEAD_LENGTH)?;
    let extension = path.extension().unwrap_or_default();

    if extension == "safetensors" {
        if !has_all_tensors(&file, &head)? {
            return Ok(Some(Flaw::CutTensors));
        }
    } else if head.starts_with(ZIP_START) || ZIP_START.starts_with(&head) {
        if !has_zip_end(&file)? {
            return Ok(Some(Flaw::CutZip));
        }
    } else if extension == "pth" || extension == "pt" {
        // A node that dies can leave a file's size on disk without its data.
        if head.iter().all(|byte| *byte == 0) {
            return Ok(Some(Flaw::Zeros));
        }
    }
    Ok(None)
}

struct OpenFile {
    file: fs::File,
    size: u64,
}

impl OpenFile {
    fn open(path: &Path) -> io::Result<Self> {
        let file = fs::File::open(path)?;
        let size = file.metadata()?.len();
        Ok(Self { file, size })
    }

    /// `length` bytes from `offset` on, or fewer if the file ends before that.
    fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length.min(self.size - offset) as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}

/// Whether a safetensors file holds all the data that its header lists.
fn has_all_tensors(file: &OpenFile, head: &[u8]) -> io::Result<bool> {
    let Some(prefix) = head.first_chunk() else {
        return Ok(false);
    };
    let header_length = u64::from_le_bytes(*prefix);
    let after_prefix = file.size - TENSORS_PREFIX_LENGTH;
    if header_length > after_prefix || header_length > MAX_TENSORS_HEADER_LENGTH {
        return Ok(false);
    }
    let header = file.read(TENSORS_PREFIX_LENGTH, header_length)?;
    let Ok(tensors) = serde_json::from_slice::<Map<String, Value>>(&header) else {
        return Ok(false);
    };
    let data_length = after_prefix - header_length;
    let mut ends = tensors
        .values()
        .filter_map(|tensor| tensor["data_offsets"][1].as_u64());
    Ok(ends.all(|end| end <= data_length))
}

fn has_zip_end(file: &OpenFile) -> io::Result<bool> {
    for length in ZIP_TAIL_LENGTHS {
        let tail = file.read(file.size.saturating_sub(length), length)?;
        if ends_with_zip_end(&tail) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether `tail` ends with a zip archive's end record and exactly the comment that it announces.
fn ends_with_zip_end(tail: &[u8]) -> bool {
    for (offset, record) in tail.windows(ZIP_END_LENGTH).enumerate() {
        let announced = u16::from_le_bytes([record[20], record[21]]);
        let following = tail.len() - offset - ZIP_END_LENGTH;
        if record.starts_with(ZIP_END) && usize::from(announced) == following {
            return true;
        }
    }
    false
}

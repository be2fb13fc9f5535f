//! Checking one file, by the format that its start or its extension shows.

use std::io::{self, Read};
use std::path::Path;

use serde_json::{Map, Value};
use slurmline_core::fresh;

use super::open_file::{Finding, OpenFile, number_at};
use super::{hdf5, pickle, zip};
use crate::flaw::Flaw;

/// How much of a file's start is read to tell its format.
const HEAD_LENGTH: u64 = 4096;

/// A safetensors file starts with the length of its JSON header, in this many bytes.
const TENSORS_PREFIX_LENGTH: u64 = 8;
/// No real safetensors header, and no JSON file of a checkpoint, is longer than this.
const MAX_JSON_LENGTH: u64 = 100 << 20;

/// Checks the regular file at `path`. One in a format that is not known is unknown, unless it is
/// empty.
pub fn check_file(path: &Path) -> io::Result<Finding> {
    let extension = path.extension().unwrap_or_default();
    if extension == "json" {
        return check_json(path);
    }
    let file = OpenFile::open(path)?;
    if file.size == 0 {
        return Ok(Finding::Incomplete(Flaw::Empty));
    }
    let head = file.read(0, HEAD_LENGTH)?;
    let starts_as = |magic: &[u8]| head.starts_with(magic) || magic.starts_with(&head);

    if extension == "safetensors" {
        check_tensors(&file, &head)
    } else if starts_as(zip::START) {
        zip::check(&file, &head)
    } else if starts_as(hdf5::START) {
        Ok(hdf5::check(file.size, &head))
    } else if pickle::is_start(&head) {
        pickle::check(&file, &head)
    } else if (extension == "pth" || extension == "pt") && head.iter().all(|byte| *byte == 0) {
        // A node that dies can leave a file's size on disk without its data.
        Ok(Finding::Incomplete(Flaw::Zeros))
    } else {
        Ok(Finding::Unknown)
    }
}

/// Whether a safetensors file holds all the data that its header lists.
fn check_tensors(file: &OpenFile, head: &[u8]) -> io::Result<Finding> {
    let cut = Finding::Incomplete(Flaw::CutTensors);
    let Some(header_length) = number_at(head, 0, 8) else {
        return Ok(cut);
    };
    let after_prefix = file.size - TENSORS_PREFIX_LENGTH;
    if header_length > after_prefix || header_length > MAX_JSON_LENGTH {
        return Ok(cut);
    }
    let header = file.read(TENSORS_PREFIX_LENGTH, header_length)?;
    let Ok(tensors) = serde_json::from_slice::<Map<String, Value>>(&header) else {
        return Ok(cut);
    };
    let data_length = after_prefix - header_length;
    let mut ends = tensors
        .values()
        .filter_map(|tensor| tensor["data_offsets"][1].as_u64());
    if ends.all(|end| end <= data_length) {
        Ok(Finding::Complete)
    } else {
        Ok(cut)
    }
}

/// Whether all the brackets of a JSON file are closed. A parser would refuse the `NaN` and
/// `Infinity` that Python writes.
fn check_json(path: &Path) -> io::Result<Finding> {
    let mut bytes = Vec::new();
    let mut reader = fresh::open(path)?.take(MAX_JSON_LENGTH);
    reader.read_to_end(&mut bytes)?;
    match bytes.trim_ascii().first() {
        None => return Ok(Finding::Incomplete(Flaw::Empty)),
        Some(0) => return Ok(Finding::Incomplete(Flaw::Zeros)),
        Some(b'{' | b'[') if reader.limit() > 0 => {}
        Some(_) => return Ok(Finding::Unknown),
    }
    let mut depth = 0;
    let mut in_string = false;
    let mut bytes = bytes.into_iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => {
                bytes.next();
            }
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
    }
    if depth > 0 {
        Ok(Finding::Incomplete(Flaw::CutJson))
    } else {
        Ok(Finding::Complete)
    }
}

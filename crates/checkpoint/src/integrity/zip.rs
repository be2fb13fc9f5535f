//! Checking a zip archive, which is what torch, Keras, NumPy and Stable Baselines write.

use std::collections::HashSet;
use std::io;

use super::open_file::{Finding, OpenFile, number_at};
use super::pickle::{Ending, Reader};
use crate::flaw::Flaw;

pub const START: &[u8] = b"PK\x03\x04";
const START_LENGTH: usize = 30;
/// Starts the record that ends an archive. Its last two bytes are the length of a comment, which
/// follows it.
const END: &[u8] = b"PK\x05\x06";
const END_LENGTH: usize = 22;
/// How far from the end to look for that record. Torch writes no comment, so the first, small
/// read nearly always settles it. The second has room for the longest comment.
const TAIL_LENGTHS: [u64; 2] = [128, 66_000];
/// An archive that may be larger than 4 GB has this record and a locator before its end record.
const END_64: &[u8] = b"PK\x06\x06";
const END_64_LENGTH: u64 = 56;
const LOCATOR_LENGTH: u64 = 20;
const ENTRY: &[u8] = b"PK\x01\x02";
const ENTRY_LENGTH: usize = 46;
/// A longer list of entries is not read.
const MAX_LIST_LENGTH: u64 = 64 << 20;

/// The first record of `torch.save`. It names each storage, which is then a record `data/KEY`.
const TORCH_PICKLE: &[u8] = b"data.pkl";
/// What torch adds when it closes an archive, even after an exception.
const TORCH_CLOSING_RECORDS: [&[u8]; 3] = [b"version", b"byteorder", b".data/serialization_id"];

/// Where an archive's list of entries is.
struct List {
    offset: u64,
    length: u64,
    /// Where the records that follow the list start.
    end: u64,
}

/// Checks an archive that starts with `head`.
pub fn check(file: &OpenFile, head: &[u8]) -> io::Result<Finding> {
    let Some(list) = find_list(file)? else {
        return Ok(Finding::Incomplete(Flaw::CutZip));
    };
    if list.length == 0 || list.length > MAX_LIST_LENGTH {
        return Ok(Finding::Unknown);
    }
    let pickle_start = start_of_torch_pickle(head);
    if list.offset.checked_add(list.length) != Some(list.end) {
        // The end is that of another archive: one inside this one, which was cut just after it,
        // or that of a second `torch.save` to the same file.
        return Ok(match pickle_start {
            Some(_) => Finding::Unknown,
            None => Finding::Incomplete(Flaw::CutZip),
        });
    }
    let entries = file.read(list.offset, list.length)?;
    let Some(records) = torch_records(&entries) else {
        return Ok(Finding::Complete);
    };
    if records.iter().all(|it| TORCH_CLOSING_RECORDS.contains(it)) {
        return Ok(Finding::Incomplete(Flaw::MissingTensors));
    }
    let Some(start) = pickle_start else {
        return Ok(Finding::Complete);
    };
    let mut reader = Reader::new(file, start);
    if reader.walk()? != Ending::Stop {
        return Ok(Finding::Unknown);
    }
    for key in reader.storages.keys() {
        if !records.contains(format!("data/{key}").as_bytes()) {
            return Ok(Finding::Incomplete(Flaw::MissingTensors));
        }
    }
    Ok(Finding::Complete)
}

/// `None` if the file does not end as an archive does.
fn find_list(file: &OpenFile) -> io::Result<Option<List>> {
    for length in TAIL_LENGTHS {
        let start = file.size.saturating_sub(length);
        let tail = file.read(start, length)?;
        let Some(position) = position_of_end(&tail) else {
            continue;
        };
        let end = start + position as u64;
        if let Some(end) = end.checked_sub(END_64_LENGTH + LOCATOR_LENGTH) {
            let record = file.read(end, END_64_LENGTH)?;
            if record.starts_with(END_64) {
                return Ok(list_in(&record[40..], 8, end));
            }
        }
        return Ok(list_in(&tail[position + 12..], 4, end));
    }
    Ok(None)
}

/// `fields` starts with the list's length and its offset, of `width` bytes each.
fn list_in(fields: &[u8], width: usize, end: u64) -> Option<List> {
    Some(List {
        length: number_at(fields, 0, width)?,
        offset: number_at(fields, width, width)?,
        end,
    })
}

/// Where `tail` has an end record that is followed by exactly the comment that it announces.
fn position_of_end(tail: &[u8]) -> Option<usize> {
    for (offset, record) in tail.windows(END_LENGTH).enumerate() {
        let announced = u16::from_le_bytes([record[20], record[21]]);
        let following = tail.len() - offset - END_LENGTH;
        if record.starts_with(END) && usize::from(announced) == following {
            return Some(offset);
        }
    }
    None
}

/// The names in a list of entries, without the one directory that torch puts them all in. `None`
/// if the archive is not like that.
fn torch_records(mut entries: &[u8]) -> Option<HashSet<&[u8]>> {
    let mut records = HashSet::new();
    while !entries.is_empty() {
        if !entries.starts_with(ENTRY) {
            return None;
        }
        let length_at = |offset| number_at(entries, offset, 2).map(|length| length as usize);
        let name_end = ENTRY_LENGTH + length_at(28)?;
        let next = name_end + length_at(30)? + length_at(32)?;
        records.insert(without_directory(entries.get(ENTRY_LENGTH..name_end)?)?);
        entries = entries.get(next..)?;
    }
    Some(records)
}

fn without_directory(name: &[u8]) -> Option<&[u8]> {
    let slash = name.iter().position(|byte| *byte == b'/')?;
    Some(&name[slash + 1..])
}

/// Where the contents of the first record start, if that is torch's pickle and not compressed.
fn start_of_torch_pickle(head: &[u8]) -> Option<u64> {
    let is_compressed = number_at(head, 8, 2)? != 0;
    let name_end = START_LENGTH + number_at(head, 26, 2)? as usize;
    let name = without_directory(head.get(START_LENGTH..name_end)?)?;
    if is_compressed || name != TORCH_PICKLE {
        return None;
    }
    Some(name_end as u64 + number_at(head, 28, 2)?)
}

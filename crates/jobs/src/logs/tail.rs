//! The last lines of a log, found without reading the rest.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use slurmline_core::history::State;
use slurmline_core::run::Run;
use slurmline_core::{fresh, text};

use super::section::{self, ENTIRE_LOG};
use crate::status::Status;

const BLOCK_BYTES: usize = 1 << 16;
const MAX_TAIL_LINES: usize = 15;
const MAX_TAIL_BYTES: u64 = 8192;

/// The end of a log.
#[derive(Clone, Debug)]
pub struct LogTail {
    /// Where the log is.
    pub path: PathBuf,
    /// Its last lines, safe to show on a terminal. There is at least one.
    pub lines: Vec<String>,
}

/// The ends of the logs that may say why a run did not finish: that of the rank that failed, or if
/// no rank did, those of rank 0 and of the batch script.
pub fn failure_tails(run: &Run, status: &Status) -> Vec<LogTail> {
    let ending = status.attempts.last().and_then(|attempt| attempt.ending());
    let failure = ending.and_then(|ending| ending.failure.as_ref());
    let rank = failure.map_or(0, |failure| failure.rank);
    let part = section::of(run, rank, None).unwrap_or(ENTIRE_LOG);

    let mut tails = Vec::new();
    tails.extend(read_tail(run.files().rank_log(rank), part));
    if failure.is_none() && matches!(status.state, State::Failed | State::Lost) {
        tails.extend(read_tail(run.batch_log(), ENTIRE_LOG));
    }
    tails
}

/// The end of a part of a log. `None` if that part is empty or cannot be read.
fn read_tail(path: PathBuf, part: Range<u64>) -> Option<LogTail> {
    let log = fresh::open(&path).ok()?.into_file();
    let end = log.metadata().ok()?.len().min(part.end);
    let earliest = end.saturating_sub(MAX_TAIL_BYTES).max(part.start);
    if earliest >= end {
        return None;
    }
    let start = search_backwards(&log, earliest..end, MAX_TAIL_LINES);
    let mut bytes = vec![0; (end - start) as usize];
    log.read_exact_at(&mut bytes, start).ok()?;

    let mut lines = Vec::new();
    for line in String::from_utf8_lossy(&bytes).lines() {
        // A progress bar redraws its line after a carriage return.
        let last_drawn = line.rsplit('\r').next().unwrap_or(line);
        lines.push(text::printable(last_drawn));
    }
    Some(LogTail { path, lines })
}

/// Where the last `lines` lines of a part of a log start.
pub(super) fn start_of_last_lines(path: &Path, part: &Range<u64>, lines: usize) -> u64 {
    let Ok(log) = fresh::open(path).map(File::from) else {
        return part.start;
    };
    let size = log.metadata().map_or(0, |metadata| metadata.len());
    search_backwards(&log, part.start..size.min(part.end), lines)
}

/// Like [`start_of_last_lines`], for a part that ends within the file.
fn search_backwards(log: &File, part: Range<u64>, lines: usize) -> u64 {
    if lines == 0 {
        return part.end;
    }
    let mut block = vec![0; BLOCK_BYTES];
    let mut lines_found = 0;
    // The newline that ends the last line starts no line, so the last byte is left out.
    let mut position = part.end.saturating_sub(1);
    while position > part.start {
        let length = (position - part.start).min(BLOCK_BYTES as u64) as usize;
        position -= length as u64;
        if log.read_exact_at(&mut block[..length], position).is_err() {
            break;
        }
        for (offset, byte) in block[..length].iter().enumerate().rev() {
            if *byte == b'\n' {
                lines_found += 1;
                if lines_found == lines {
                    return position + offset as u64 + 1;
                }
            }
        }
    }
    part.start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_lines_are_found_whatever_their_length() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let mut log = String::new();
            for _ in 0..random.usize(0..6) {
                log += &"x".repeat(random.choice([0, 1, 80, BLOCK_BYTES - 1]).unwrap());
                log.push('\n');
            }
            if random.bool() {
                log += "no newline";
            }
            std::fs::write(file.path(), &log).unwrap();

            let wanted = random.usize(0..8);
            let last_lines = log.split_inclusive('\n').rev().take(wanted);
            let expected = log.len() - last_lines.map(str::len).sum::<usize>();
            let start = start_of_last_lines(file.path(), &ENTIRE_LOG, wanted);
            assert_eq!(start, expected as u64);
        }
    }
}

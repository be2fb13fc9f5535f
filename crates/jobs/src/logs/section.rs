//! Which part of a log belongs to a job, or to one of its attempts.
//!
//! A fixed run directory's logs hold the output of all the jobs that have used it. Each attempt
//! starts with a header line, but for the first attempt of the first job.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use anyhow::Result;
use slurmline_core::id::JobId;
use slurmline_core::run::{ATTEMPT_HEADER, Run};
use slurmline_core::{files, fresh};

/// All of a log, however long it grows.
pub(super) const ENTIRE_LOG: Range<u64> = 0..u64::MAX;

/// A longer line is read in pieces.
const MAX_LINE_BYTES: u64 = 1 << 16;

/// Where the output of `run` is in a rank's log, or that of one attempt. The range has no end if
/// nothing else follows it.
pub(super) fn of(run: &Run, rank: u32, attempt: Option<u32>) -> Result<Range<u64>> {
    if attempt.is_none() && !run.job.has_fixed_dir() && run.owns_dir() {
        return Ok(ENTIRE_LOG);
    }
    let Some(log) = files::optional(fresh::open(&run.files().rank_log(rank)))? else {
        return Ok(ENTIRE_LOG);
    };
    let size = log.metadata()?.len();
    let has_started = !run.history()?.attempts.is_empty();
    let start_without_header = if has_started && attempt.unwrap_or(0) == 0 {
        0
    } else {
        size
    };
    let log = BufReader::new(log);
    Ok(between_headers(log, run.id, attempt, start_without_header)?)
}

/// From the header of the job's attempt (or of its first) to the next header that is not wanted.
fn between_headers(
    mut log: impl BufRead,
    job: JobId,
    attempt: Option<u32>,
    start_without_header: u64,
) -> io::Result<Range<u64>> {
    let job_mark = format!(": job {job} ");
    let first_header = format!("{ATTEMPT_HEADER}{} ", attempt.unwrap_or(0));
    let mut section = start_without_header..u64::MAX;
    let mut line = Vec::new();
    let mut offset = 0;
    while log
        .by_ref()
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)?
        > 0
    {
        if line.starts_with(ATTEMPT_HEADER.as_bytes()) {
            let is_of_job = String::from_utf8_lossy(&line).contains(&job_mark);
            let ends_section = !is_of_job || attempt.is_some();
            if is_of_job && line.starts_with(first_header.as_bytes()) {
                section = offset..u64::MAX;
            } else if ends_section && offset >= section.start {
                section.end = section.end.min(offset);
            }
        }
        offset += line.len() as u64;
        line.clear();
    }
    Ok(section)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text of the section, in a log of a job that has started.
    fn text_of(log: &str, job: JobId, attempt: Option<u32>) -> &str {
        let start = if attempt.unwrap_or(0) == 0 {
            0
        } else {
            log.len() as u64
        };
        let section = between_headers(log.as_bytes(), job, attempt, start).unwrap();
        &log[section.start as usize..section.end.min(log.len() as u64) as usize]
    }

    #[test]
    fn each_job_and_each_attempt_gets_exactly_what_it_wrote() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut log = String::new();
            let mut written = Vec::new();
            // Each id starts with the one before it.
            for id in ["1", "11", "111"] {
                let job = JobId::parse(id).unwrap();
                let mut attempts = Vec::new();
                for attempt in 0..random.u32(1..13) {
                    let mut text = String::new();
                    if !log.is_empty() {
                        text += &format!("{ATTEMPT_HEADER}{attempt} at noon: job {job} starts\n");
                    }
                    text += &"loss 0.3\n".repeat(random.usize(1..4));
                    log += &text;
                    attempts.push(text);
                }
                written.push((job, attempts));
            }
            for (job, attempts) in written {
                assert_eq!(text_of(&log, job, None), attempts.concat());
                for (attempt, text) in (0..).zip(&attempts) {
                    assert_eq!(text_of(&log, job, Some(attempt)), text);
                }
            }
        }
    }
}

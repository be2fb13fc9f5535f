//! Looking for the true cause of what seems to be a crash.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result};
use fs_err as fs;
use slurmline_core::run::ATTEMPT_HEADER;
use slurmline_core::store::{self, RunDir};
use slurmline_core::{error, files};

use super::mpi_abort;
use crate::machine::{Findings, InspectRequest, MpiAbort, StorageError};
use crate::storage;

/// How much of a log's end is read. A launcher may print a long summary after the trainer's error.
const TAIL_BYTES: u64 = 16 * 1024;

/// More than fits into what is left of a block, or into an inode.
const PROBE_BYTES: usize = 64 * 1024;

/// How the C library words EDQUOT, ENOSPC and ESTALE. Nearly every language passes that on.
const STORAGE_ERRORS: &[&str] = &[
    "Disk quota exceeded",
    "No space left on device",
    "Stale file handle",
];

/// Reads the logs of a job with `ranks` ranks, and tries its run directory.
pub fn inspect(run_dir: RunDir<'_>, ranks: u32, request: InspectRequest) -> Findings {
    let output_of = |rank| latest_output(&run_dir.rank_log(rank)).unwrap_or_default();
    let mut findings = Findings::default();
    if request.has_lost_wrapper {
        findings.mpi_abort = (0..ranks).find_map(|rank| {
            let code = mpi_abort::code_in(&output_of(rank))?;
            Some(MpiAbort { rank, code })
        });
    }
    // A full disk keeps the trainer's complaint out of its log. A stale handle shows nowhere else.
    if let Err(failure) = probe(run_dir)
        && storage::may_pass(&failure)
    {
        findings.storage_error = Some(StorageError::OfRunDir(error::one_line(&failure)));
    } else if let Some(rank) = request.failed_rank {
        // Rank 0 is usually the one that saves, and its peers may be heard first.
        findings.storage_error = [rank, 0].into_iter().find_map(|rank| {
            let output = output_of(rank);
            let error = STORAGE_ERRORS.iter().find(|it| output.contains(**it))?;
            Some(StorageError::InLog(format!(
                "the log of rank {rank} says \"{error}\""
            )))
        });
    }
    findings
}

/// Writes a small file to the run directory, and removes it.
pub fn probe(run_dir: RunDir<'_>) -> Result<()> {
    let path = store::temporary_sibling(&run_dir.history());
    let written = std::fs::File::create(&path).and_then(|mut file| {
        file.write_all(&[1; PROBE_BYTES])?;
        // A network file system reports a full quota only when the data is sent.
        file.sync_data()
    });
    let removed = files::remove(&path);
    written
        .and(removed)
        .context("cannot write to the run directory")
}

/// The end of what the latest attempt has written to `log`.
fn latest_output(log: &Path) -> io::Result<String> {
    let mut file = fs::File::open(log)?;
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let tail = String::from_utf8_lossy(&bytes);
    let (_, latest) = tail.rsplit_once(ATTEMPT_HEADER).unwrap_or(("", &tail));
    Ok(latest.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_earlier_attempt_has_logged_explains_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let run_dir = RunDir::new(dir.path());
        fs::create_dir_all(run_dir.logs()).unwrap();
        let request = InspectRequest {
            has_lost_wrapper: true,
            failed_rank: Some(1),
        };
        let mut log = "Stale file handle\napplication called MPI_Abort(c, 7)\n".to_owned();
        fs::write(run_dir.rank_log(0), &log).unwrap();
        let findings = inspect(run_dir, 2, request);
        assert!(findings.mpi_abort.is_some() && findings.storage_error.is_some());
        log += &format!("{ATTEMPT_HEADER}1 at noon\n");
        fs::write(run_dir.rank_log(0), &log).unwrap();
        let findings = inspect(run_dir, 2, request);
        assert!(findings.mpi_abort.is_none() && findings.storage_error.is_none());
    }
}

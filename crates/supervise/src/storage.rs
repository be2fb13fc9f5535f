//! Errors of the shared file system that are worth waiting out.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use anyhow::Result;
use slurmline_core::error;
use slurmline_core::report::Reporter;

use crate::protocol::STORAGE_RETRY_TIME;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The errors that say something about the files or the request, and so would come again.
const LASTING: &[ErrorKind] = &[
    ErrorKind::AlreadyExists,
    ErrorKind::CrossesDevices,
    ErrorKind::DirectoryNotEmpty,
    ErrorKind::FileTooLarge,
    ErrorKind::InvalidData,
    ErrorKind::InvalidFilename,
    ErrorKind::InvalidInput,
    ErrorKind::IsADirectory,
    ErrorKind::NotADirectory,
    ErrorKind::NotFound,
    ErrorKind::PermissionDenied,
    ErrorKind::TooManyLinks,
    ErrorKind::Unsupported,
];

/// Whether `error` comes from the file system and may pass, as a full quota or a stale handle does.
///
/// Network file systems have many ways to fail, so any error counts that is not known to last.
pub fn may_pass(error: &anyhow::Error) -> bool {
    let io_error = error
        .chain()
        .find_map(|cause| cause.downcast_ref::<io::Error>());
    io_error.is_some_and(|error| !LASTING.contains(&error.kind()))
}

/// Repeats `work` while it fails with an error that [may pass](may_pass).
///
/// This is for the moments before a supervisor's machine starts. A TERM is handled meanwhile:
/// see `signals.rs`.
pub fn retry<T>(reporter: &dyn Reporter, mut work: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + STORAGE_RETRY_TIME;
    let mut has_warned = false;
    loop {
        match work() {
            Err(failure) if may_pass(&failure) && Instant::now() < deadline => {
                if !has_warned {
                    has_warned = true;
                    reporter.warn(&format!("{}; trying again", error::one_line(&failure)));
                }
                std::thread::sleep(RETRY_PAUSE);
            }
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::*;

    fn passes(errno: Errno) -> bool {
        may_pass(&anyhow::Error::from(io::Error::from(errno)).context("cannot prepare"))
    }

    #[test]
    fn trouble_with_the_file_system_may_pass_and_facts_about_files_do_not() {
        for errno in [
            Errno::STALE,
            Errno::DQUOT,
            Errno::NOSPC,
            Errno::IO,
            Errno::NOTCONN,
        ] {
            assert!(passes(errno), "{errno}");
        }
        assert!(!passes(Errno::NOENT) && !passes(Errno::ACCESS));
        assert!(!may_pass(&anyhow::anyhow!("Disk quota exceeded")));
    }
}

//! Why a call of one of Slurm's programs failed.
//!
//! The programs exit 1 for nearly everything, so the kind of failure is read from their stderr.
//! The phrases are those of `src/common/slurm_errno.c` in Slurm's source.

use std::fmt;
use std::io;
use std::process::{ExitStatus, Output};

/// A failed call of one of Slurm's programs.
#[derive(Debug, thiserror::Error)]
pub enum SlurmError {
    /// No program of this name on `PATH` can be run.
    #[error("cannot run {program}: {reason}")]
    ProgramMissing {
        /// The program, such as `sacct`.
        program: &'static str,
        /// What the system said.
        reason: io::Error,
    },
    /// The program could not be started for another reason, such as a limit on processes.
    #[error("cannot run {program}: {reason}")]
    CannotStart {
        /// The program, such as `sacct`.
        program: &'static str,
        /// What the system said.
        reason: io::Error,
    },
    /// A signal ended the program. The controller may have acted on the request.
    #[error("{0}")]
    Killed(FailedCall),
    /// The request was sent and no answer came. The controller may have acted on it.
    #[error("{0}")]
    NoAnswer(FailedCall),
    /// The controller could not be reached, so it has not seen the request.
    #[error("{0}")]
    Unreachable(FailedCall),
    /// The controller has no job with this id, or has forgotten it.
    #[error("{0}")]
    UnknownJob(FailedCall),
    /// The job is waiting in the queue, so there is nothing to requeue.
    #[error("{0}")]
    AlreadyPending(FailedCall),
    /// The cluster has no accounting database.
    #[error("{0}")]
    AccountingOff(FailedCall),
    /// The site does not allow an array of this size.
    #[error("{0}")]
    InvalidArray(FailedCall),
    /// The user or the account would have more jobs in the queue than the site allows.
    #[error("{0}")]
    QueueFull(FailedCall),
    /// The operation is switched off, as requeueing is by `--no-requeue`.
    #[error("{0}")]
    Disabled(FailedCall),
    /// This user may not do that, or not to this kind of job.
    #[error("{0}")]
    Denied(FailedCall),
    /// Any other failure.
    #[error("{0}")]
    Other(FailedCall),
}

/// How a program ended, and what it said.
#[derive(Debug)]
pub struct FailedCall {
    program: &'static str,
    status: ExitStatus,
    stderr: String,
}

/// Slurm's and the system's words for a connection that broke after it was made.
const NO_ANSWER: &[&str] = &[
    "timed out",
    "send failure",
    "receive failure",
    "shutdown failure",
    "Zero Bytes",
    "Connection reset",
    "connection abort",
    "Broken pipe",
    "Transport endpoint",
    "missing socket",
    "Unexpected message",
    "Insane message length",
    "Header lengths are longer",
];
const UNREACHABLE: &[&str] = &["Unable to contact slurm controller", "in standby mode"];
const DENIED: &[&str] = &["denied", "not permitted", "Only batch jobs are accepted"];

impl SlurmError {
    /// Whether the same call may well succeed later.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::CannotStart { .. }
                | Self::Killed(_)
                | Self::NoAnswer(_)
                | Self::Unreachable(_)
                | Self::QueueFull(_)
        )
    }

    /// The error for a program that did not start.
    pub(crate) fn not_started(program: &'static str, reason: io::Error) -> Self {
        match reason.kind() {
            // A failed search reports the second if some directory on `PATH` cannot be entered.
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
                Self::ProgramMissing { program, reason }
            }
            _ => Self::CannotStart { program, reason },
        }
    }

    /// The error for a program that ran and did not do what was asked.
    pub(crate) fn classify(program: &'static str, output: &Output) -> Self {
        let call = FailedCall {
            program,
            status: output.status,
            stderr: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        };
        if call.was_killed() {
            Self::Killed(call)
        } else if call.says(&["Invalid job array specification"]) {
            Self::InvalidArray(call)
        } else if call.says(&["MaxSubmitJob", "GrpSubmitJob"]) {
            Self::QueueFull(call)
        } else if call.says(&["Invalid job id"]) {
            Self::UnknownJob(call)
        } else if call.says(&["pending execution"]) {
            Self::AlreadyPending(call)
        } else if call.says(&["accounting storage is disabled"]) {
            Self::AccountingOff(call)
        } else if call.says(NO_ANSWER) {
            // Before the next: "Unable to contact slurm controller (receive failure)" is this.
            Self::NoAnswer(call)
        } else if call.says(UNREACHABLE) {
            Self::Unreachable(call)
        } else if call.says(&["disabled"]) {
            Self::Disabled(call)
        } else if call.says(DENIED) {
            Self::Denied(call)
        } else {
            Self::Other(call)
        }
    }
}

impl FailedCall {
    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.stderr.contains(phrase))
    }

    fn was_killed(&self) -> bool {
        match self.status.code() {
            None => true,
            // A site's wrapper script exits with 128 plus the signal that killed the real program.
            // 255 is sbatch's own status for a bad option.
            Some(code) => (128..255).contains(&code),
        }
    }
}

impl fmt::Display for FailedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} failed ({}): {}",
            self.program, self.status, self.stderr
        )
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use proptest::prelude::*;

    use super::*;

    fn classify(wait_status: i32, stderr: &[u8]) -> SlurmError {
        let output = Output {
            status: ExitStatus::from_raw(wait_status),
            stdout: Vec::new(),
            stderr: stderr.to_vec(),
        };
        SlurmError::classify("scontrol", &output)
    }

    #[test]
    fn slurms_messages_get_their_kinds() {
        let cases = [
            (
                "slurm_load_jobs error: Invalid job id specified",
                "UnknownJob",
            ),
            (
                "Unable to contact slurm controller (connect failure)",
                "Unreachable",
            ),
            (
                "Unable to contact slurm controller (receive failure)",
                "NoAnswer",
            ),
            ("Socket timed out on send/recv operation", "NoAnswer"),
            ("Connection reset by peer", "NoAnswer"),
            ("Unexpected missing socket error", "NoAnswer"),
            ("Job is pending execution for job 7", "AlreadyPending"),
            ("Slurm accounting storage is disabled", "AccountingOff"),
            (
                "Requested operation is presently disabled for job 7",
                "Disabled",
            ),
            ("Access/permission denied for job 7", "Denied"),
            (
                "Only batch jobs are accepted or processed for job 7",
                "Denied",
            ),
            ("Invalid job array specification", "InvalidArray"),
            ("error: QOSMaxSubmitJobPerUserLimit", "QueueFull"),
            ("error: AssocMaxSubmitJobLimit", "QueueFull"),
            ("error: QOSGrpSubmitJobsLimit", "QueueFull"),
            ("error: QOSMaxWallDurationPerJobLimit", "Other"),
            ("invalid partition specified: x", "Other"),
        ];
        for (stderr, kind) in cases {
            let error = format!("{:?}", classify(1 << 8, stderr.as_bytes()));
            assert!(error.starts_with(kind), "{error}");
        }
    }

    #[test]
    fn a_signal_is_seen_also_through_a_wrapper_script() {
        assert!(matches!(classify(15, b""), SlurmError::Killed(_)));
        assert!(matches!(classify(143 << 8, b""), SlurmError::Killed(_)));
        assert!(matches!(classify(255 << 8, b""), SlurmError::Other(_)));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn the_message_keeps_all_that_slurm_said(stderr: Vec<u8>) {
            let message = classify(1 << 8, &stderr).to_string();
            prop_assert!(message.starts_with("scontrol failed"));
            prop_assert!(message.ends_with(String::from_utf8_lossy(&stderr).trim()));
        }
    }
}

//! Finding the code that a rank gave to `MPI_Abort`.
//!
//! MPI has Slurm kill every task, the caller too. So no process exits with that code, and srun
//! reports 137. The code is only in the message that the MPI library prints.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use slurmline_core::run::ATTEMPT_HEADER;
use slurmline_core::store::RunDir;

use crate::machine::MpiAbort;

/// How much of each log's end is read. The message is the last thing that its rank prints.
const TAIL_BYTES: u64 = 4096;

/// How an MPI library words the message: its start, and what stands just before the code.
const MESSAGES: &[(&str, &str)] = &[
    // MPICH, Intel MPI and Cray MPI
    ("application called MPI_Abort(", ", "),
    // Open MPI 4
    ("MPI_ABORT was invoked on rank ", "with errorcode "),
    // Open MPI 5
    ("MPI_ABORT was invoked on rank ", "Errorcode: "),
];

/// The first of `ranks` ranks whose log shows that it aborted the latest attempt.
pub fn find(run_dir: RunDir<'_>, ranks: u32) -> Option<MpiAbort> {
    (0..ranks).find_map(|rank| {
        let code = abort_code(&read_tail(&run_dir.rank_log(rank)).ok()?)?;
        Some(MpiAbort { rank, code })
    })
}

fn read_tail(log: &Path) -> io::Result<String> {
    let mut file = fs_err::File::open(log)?;
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn abort_code(log: &str) -> Option<i32> {
    let of_latest_attempt = log.rsplit(ATTEMPT_HEADER).next()?;
    MESSAGES.iter().find_map(|(start, before_code)| {
        let (_, message) = of_latest_attempt.rsplit_once(start)?;
        let (_, rest) = message.split_once(before_code)?;
        let mut numbers = rest.split(|c: char| !c.is_ascii_digit() && c != '-');
        numbers.next()?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn messages(code: i32) -> [String; 3] {
        let open_mpi = "MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD";
        [
            format!("application called MPI_Abort(MPI_COMM_WORLD, {code}) - process 1\n"),
            format!("{open_mpi}\nwith errorcode {code}.\n"),
            format!("{open_mpi}\n  Proc: [[5,1],1]\n  Errorcode: {code}\n"),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_code_is_found_among_any_output_of_the_same_attempt(
            code: i32,
            before in "[ -~\né]{0,60}",
            after in "[ -~\né]{0,60}",
        ) {
            prop_assert_eq!(abort_code(&before), None);
            for message in messages(code) {
                let log = format!("{before}{message}{after}");
                prop_assert_eq!(abort_code(&log), Some(code));
                prop_assert_eq!(abort_code(&format!("{log}\n{ATTEMPT_HEADER}1 at")), None);
            }
        }
    }
}

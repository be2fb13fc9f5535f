//! Finding the code that a rank gave to `MPI_Abort`.
//!
//! MPI has Slurm kill every task, the caller too. So no process exits with that code, and srun
//! reports 137. The code is only in the message that the MPI library prints.

/// How an MPI library words the message: its start, and what stands just before the code.
const MESSAGES: &[(&str, &str)] = &[
    // MPICH, Intel MPI and Cray MPI
    ("application called MPI_Abort(", ", "),
    // Open MPI 4
    ("MPI_ABORT was invoked on rank ", "with errorcode "),
    // Open MPI 5
    ("MPI_ABORT was invoked on rank ", "Errorcode: "),
];

/// The code of the call that a rank's `output` reports, if it reports one.
pub fn code_in(output: &str) -> Option<i32> {
    MESSAGES.iter().find_map(|(start, before_code)| {
        let (_, message) = output.rsplit_once(start)?;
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
        fn the_code_is_found_among_any_output(
            code: i32,
            before in "[ -~\né]{0,60}",
            after in "[ -~\né]{0,60}",
        ) {
            prop_assert_eq!(code_in(&before), None);
            for message in messages(code) {
                let log = format!("{before}{message}{after}");
                prop_assert_eq!(code_in(&log), Some(code));
            }
        }
    }
}

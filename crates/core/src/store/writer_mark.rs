//! The name of the file that says which attempt may write to a run directory.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::units::digits;

const PREFIX: &str = "writer.";
const RUNNING: &str = "running";
const ENDED: &str = "ended";

/// An empty file whose name says it all. The greatest mark in a directory is the one that counts,
/// so a slow writer of an older one cannot undo it.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriterMark {
    /// The job's submission. A later one has a greater id.
    pub submission: Uuid,
    /// How often the job had been restarted before this allocation.
    pub restart: u32,
    /// The attempt's number.
    pub attempt: u32,
    /// The attempt is over, so that no trainer may write at all.
    pub has_ended: bool,
}

impl WriterMark {
    /// The mark that a file's name stands for, if any.
    pub fn parse(name: &str) -> Option<Self> {
        let mut parts = name.strip_prefix(PREFIX)?.split('.');
        let mark = Self {
            submission: Uuid::try_parse(parts.next()?).ok()?,
            restart: digits(parts.next()?)?,
            attempt: digits(parts.next()?)?,
            has_ended: parts.next()? == ENDED,
        };
        (mark.to_string() == name).then_some(mark)
    }
}

impl fmt::Display for WriterMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.has_ended { ENDED } else { RUNNING };
        let (restart, attempt) = (self.restart, self.attempt);
        write!(f, "{PREFIX}{}.{restart}.{attempt}.{state}", self.submission)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn only_the_exact_name_is_a_mark(
            id: u128,
            restart: u32,
            attempt: u32,
            has_ended: bool,
            more in "[ -~é]{1,9}",
        ) {
            let mark = WriterMark { submission: Uuid::from_u128(id), restart, attempt, has_ended };
            prop_assert_eq!(WriterMark::parse(&mark.to_string()), Some(mark));
            prop_assert_eq!(WriterMark::parse(&format!("{mark}{more}")), None);
            prop_assert_eq!(WriterMark::parse(&format!("{PREFIX}{more}")), None);
        }
    }
}

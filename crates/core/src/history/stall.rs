//! What the ranks of a stalled attempt were doing.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One rank, just before its stalled attempt was killed.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, PartialEq)]
pub struct StalledRank {
    /// Its rank.
    pub rank: u32,
    /// The node that it ran on.
    pub host: String,
    /// When it last wrote to its log, in seconds since the epoch. Null if it never did.
    pub last_output: Option<f64>,
    /// The most telling state among its processes.
    pub state: ProcessState,
}

/// What a rank's processes are doing, from the least telling to the most.
#[derive(
    Clone, Copy, Debug, Deserialize, JsonSchema, Serialize, PartialEq, Eq, PartialOrd, Ord,
)]
#[serde(rename_all = "kebab-case")]
pub enum ProcessState {
    /// They wait, as for a peer or a lock.
    Sleeping,
    /// One uses a CPU, as a rank does that spins in a collective.
    Running,
    /// One was stopped by a signal or a debugger.
    Stopped,
    /// One is stuck in the kernel, as on a file system or a driver.
    Uninterruptible,
    /// The rank's wrapper did not answer.
    Unresponsive,
}

impl ProcessState {
    /// For the letter that `ps` shows.
    pub fn of_letter(letter: char) -> Self {
        match letter {
            'R' => Self::Running,
            'T' | 't' => Self::Stopped,
            'D' => Self::Uninterruptible,
            _ => Self::Sleeping,
        }
    }
}

impl fmt::Display for ProcessState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The rank that went quiet first, if the output singles one out. One that does not answer while
/// others do comes before all.
///
/// Many trainers print on rank 0 alone. So silence from the start counts only if it is the
/// exception, and one voice among silent ranks shows nothing.
pub fn first_quiet(ranks: &[StalledRank]) -> Option<&StalledRank> {
    let mut unresponsive = ranks
        .iter()
        .filter(|it| it.state == ProcessState::Unresponsive);
    if (1..ranks.len()).contains(&unresponsive.clone().count()) {
        return unresponsive.next();
    }
    let silent = ranks.iter().filter(|rank| rank.last_output.is_none());
    if ranks.len() > 1 && 2 * silent.count() > ranks.len() {
        return None;
    }
    let time = |rank: &StalledRank| rank.last_output.unwrap_or(f64::NEG_INFINITY);
    ranks.iter().min_by(|a, b| time(a).total_cmp(&time(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_from_the_start_counts_only_as_the_exception() {
        let cases: [(&[Option<f64>], _); 5] = [
            (&[Some(9.0), Some(7.0), Some(8.0)], Some(1)),
            (&[Some(9.0), Some(7.0), None], Some(2)),
            (&[Some(9.0), None, None], None),
            (&[None, None], None),
            (&[None], Some(0)),
        ];
        for (times, expected) in cases {
            let ranks = (0..).zip(times).map(|(rank, time)| StalledRank {
                rank,
                host: String::new(),
                last_output: *time,
                state: ProcessState::Sleeping,
            });
            let ranks: Vec<_> = ranks.collect();
            assert_eq!(first_quiet(&ranks).map(|it| it.rank), expected, "{times:?}");
        }
    }
}

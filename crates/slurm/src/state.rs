//! Slurm's job states and ids, as squeue and sacct print them.

use slurmline_core::history::{Outcome, State};
use slurmline_core::id::JobId;

/// A state by Slurm's name. New releases add states, so it stays text.
#[derive(Clone, Debug, PartialEq)]
pub struct JobState(pub String);

impl JobState {
    /// sacct adds to some states: `CANCELLED by 1000`.
    pub fn parse(text: &str) -> Self {
        Self(
            text.split_whitespace()
                .next()
                .unwrap_or_default()
                .trim_end_matches('+')
                .to_owned(),
        )
    }

    pub fn is(&self, name: &str) -> bool {
        self.0 == name
    }

    /// Ours, by Slurm's alone. A state that we don't know is taken to be live.
    pub fn meaning(&self) -> State {
        match self.0.as_str() {
            "COMPLETED" => State::Finished,
            "CANCELLED" => State::Cancelled,
            "TIMEOUT" | "DEADLINE" => State::Timeout,
            "FAILED" | "NODE_FAIL" | "PREEMPTED" | "BOOT_FAIL" | "OUT_OF_MEMORY" | "REVOKED" => {
                State::Failed
            }
            "PENDING" | "CONFIGURING" | "EXPEDITING" | "SPECIAL_EXIT" | "RESV_DEL_HOLD" => {
                State::Pending
            }
            name if name.starts_with("REQUEUE") => State::Pending,
            _ => State::Running,
        }
    }

    /// How a job in this state ended, given its script's exit status; `None` while it is live.
    pub fn outcome(&self, status: u8) -> Option<Outcome> {
        let state = Some(self.meaning()).filter(|state| !state.is_live())?;
        let reason = match self.0.as_str() {
            "COMPLETED" => None,
            "OUT_OF_MEMORY" => Some("Slurm ended it: out of memory".to_owned()),
            name => Some(format!("Slurm ended it as {name}")),
        };
        let outcome = Outcome::new(state, reason);
        Some(if state == State::Failed && status != 0 {
            Outcome {
                exit_code: status,
                ..outcome
            }
        } else {
            outcome
        })
    }
}

/// The jobs that an id stands for: `12`, `12_3`, or a range of elements such as `12_[1,5-9:2%4]`.
pub(crate) fn ids(text: &str) -> Vec<JobId> {
    let Some((array, list)) = text.split_once("_[") else {
        return JobId::parse(text).into_iter().collect();
    };
    let Some(array) = JobId::parse(array) else {
        return Vec::new();
    };
    let range = |item: &str| {
        let (bounds, stride) = item.split_once(':').unwrap_or((item, "1"));
        let (low, high) = bounds.split_once('-').unwrap_or((bounds, bounds));
        let stride = stride.parse().ok().filter(|stride| *stride > 0)?;
        Some((low.parse::<u32>().ok()?..=high.parse::<u32>().ok()?.min(4_000_000)).step_by(stride))
    };
    let items = list.split([']', '%']).next().unwrap_or_default().split(',');
    items
        .filter_map(range)
        .flatten()
        .map(|index| JobId {
            index: Some(index),
            ..array
        })
        .collect()
}

/// A script's status as a shell gives it, from `code:signal` or, in 22.05's squeue, from wait(2)'s number.
pub(crate) fn exit_status(text: &str) -> u8 {
    let number = |text: &str| text.parse::<u32>().unwrap_or(0);
    let (code, signal) = text.split_once(':').map_or(
        (number(text) >> 8, number(text) & 0x7f),
        |(code, signal)| (number(code), number(signal)),
    );
    (if signal == 0 { code } else { 128 | signal }) as u8
}

/// `--jobs=` for the arrays and jobs of `ids`, unless they are too many for one argument.
pub(crate) fn selection(ids: &[JobId]) -> String {
    let mut wanted: Vec<_> = ids
        .iter()
        .map(|id| if ids.len() == 1 { *id } else { id.whole() })
        .collect();
    wanted.sort_unstable();
    wanted.dedup();
    if wanted.is_empty() || wanted.len() > 10_000 {
        return format!("--user={}", rustix::process::getuid().as_raw());
    }
    format!(
        "--jobs={}",
        wanted
            .iter()
            .map(JobId::to_string)
            .collect::<Vec<_>>()
            .join(",")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_of_elements_expand() {
        let shown: Vec<_> = ids("12_[1,4-8:2%3]").iter().map(JobId::to_string).collect();
        assert_eq!(shown, ["12_1", "12_4", "12_6", "12_8"]);
    }

    #[test]
    fn an_exit_status_reads_alike_in_every_release() {
        assert_eq!(
            ["1792", "7:0", "9", "0:9"].map(exit_status),
            [7, 7, 137, 137]
        );
    }

    #[test]
    fn an_unknown_state_is_live() {
        assert_eq!(JobState::parse("HIBERNATING").outcome(0), None);
        assert_eq!(
            JobState::parse("CANCELLED by 7").meaning(),
            State::Cancelled
        );
    }
}

//! The restart policy: from how the attempts ended to what happens next.

use std::time::Duration;

use slurmline_core::history::{AttemptEnd, EndCause, Failure, Outcome, State};
use slurmline_core::text::count;

/// How many time limits a job that makes progress is requeued after, without `--max-timeouts`.
const DEFAULT_MAX_TIMEOUTS: u32 = 30;

/// After this many node failures and requeues by others, with no progress, the job stops.
const MAX_RESTARTS_WITHOUT_PROGRESS: usize = 10;

/// The same where it is unknown whether they made progress. Doubt must not end a job soon.
const MAX_RESTARTS_WITH_UNKNOWN_PROGRESS: usize = 100;

/// After this many failures of the infrastructure with no progress, the job stops.
const MAX_INFRASTRUCTURE_FAILURES_IN_A_ROW: usize = 5;

/// The same in all, for a trainer that saves and then kills its own wrapper every time.
const MAX_INFRASTRUCTURE_FAILURES: usize = 100;

/// Each such failure in a row, after the first, delays the next attempt by this much more.
const INFRASTRUCTURE_PAUSE: Duration = Duration::from_secs(5);

/// After this many attempts in which `--node-check` failed on some node, the job stops.
const MAX_FAILED_CHECKS_IN_A_ROW: usize = 20;

/// What is said of an attempt that has started over.
pub const NOT_LOADED: &str = "it saved without having loaded the checkpoint that it was offered";

/// How often a job may restart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    /// The value of `--max-timeouts`.
    pub max_timeouts: Option<u32>,
    /// The value of `--retries`.
    pub retries: u32,
    /// The value of `--require-resume`.
    pub requires_resume: bool,
    /// The job is a rehearsal: it has a few attempts in one allocation, and is never requeued.
    pub is_rehearsal: bool,
    /// A failure of the infrastructure leads to another attempt. It does not in the debug back end.
    pub survives_infrastructure: bool,
}

/// What follows an attempt.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Another attempt in this allocation.
    Retry,
    /// Another attempt with a new time limit.
    Restart,
    /// The job ends.
    Stop(Outcome),
}

/// Decides what follows. `ends` are those of all the job's attempts, the latest last.
pub fn next_step(ends: &[AttemptEnd], budget: Budget) -> Next {
    let Some(last) = ends.last() else {
        return Next::Retry;
    };
    match last.end {
        cause
            if budget.is_rehearsal
                && !matches!(cause, EndCause::Cancelled | EndCause::BadNode)
                && !is_crash(cause) =>
        {
            in_rehearsal(last, &ends[..ends.len() - 1])
        }
        EndCause::Finished => Next::Stop(Outcome::new(State::Finished, None)),
        EndCause::Cancelled => Next::Stop(Outcome::new(State::Cancelled, None)),
        _ if budget.requires_resume && last.observed.loaded == Some(false) => {
            let reason = format!("{NOT_LOADED}, and --require-resume is set");
            Next::Stop(Outcome::new(State::Failed, reason))
        }
        EndCause::Preempted => Next::Restart,
        EndCause::Crashed | EndCause::Stalled => after_crash(ends, last, budget),
        EndCause::Infrastructure => after_infrastructure_failure(ends, last, budget),
        EndCause::BadNode => after_failed_check(ends, last),
        EndCause::Timeout => after_timeout(ends, budget),
        EndCause::NodeFailure | EndCause::Requeued => after_outside_restart(ends),
    }
}

/// Whether `cause` is a fault of the job's own, which spends one of its `--retries`.
pub fn is_crash(cause: EndCause) -> bool {
    matches!(cause, EndCause::Crashed | EndCause::Stalled)
}

/// How long to wait before the next attempt, so that a short outage does not spend the budget.
pub fn pause_before_retry(ends: &[AttemptEnd]) -> Duration {
    let failures = infrastructure_failures_in_a_row(ends) as u32;
    INFRASTRUCTURE_PAUSE * failures.saturating_sub(1)
}

fn infrastructure_failures_in_a_row(ends: &[AttemptEnd]) -> usize {
    let is_in_vain =
        |end: &&AttemptEnd| end.end == EndCause::Infrastructure && end.progress != Some(true);
    ends.iter().rev().take_while(is_in_vain).count()
}

/// Whether the budget of time limits would let the job restart after one more.
pub fn allows_another_timeout(ends: &[AttemptEnd], budget: Budget) -> bool {
    count_timeouts(ends) < budget.max_timeouts.unwrap_or(DEFAULT_MAX_TIMEOUTS) as usize
}

fn count_timeouts(ends: &[AttemptEnd]) -> usize {
    let timeouts = ends.iter().filter(|end| end.end == EndCause::Timeout);
    timeouts.count()
}

/// A rehearsal ends with the attempt after its first save. `slurm-rehearse` judges the history.
fn in_rehearsal(last: &AttemptEnd, earlier: &[AttemptEnd]) -> Next {
    let outcome = match last.end {
        EndCause::Finished | EndCause::Requeued => {
            // A trainer that only exits when it is warned gets a chance to save by itself.
            let gets_second_chance = last.end == EndCause::Requeued && earlier.is_empty();
            let was_to_load = earlier.iter().any(AttemptEnd::has_saved);
            if !was_to_load && (last.has_saved() || gets_second_chance) {
                return Next::Retry;
            }
            Outcome::new(State::Finished, None)
        }
        EndCause::Timeout => Outcome::new(State::Timeout, None),
        cause => Outcome::new(State::Failed, format!("its attempt ended: {cause}")),
    };
    Next::Stop(outcome)
}

fn after_crash(ends: &[AttemptEnd], last: &AttemptEnd, budget: Budget) -> Next {
    let crashes = ends.iter().filter(|end| is_crash(end.end)).count();
    if crashes <= budget.retries as usize {
        return Next::Retry;
    }
    failed_with_code_of(last, last.explanation())
}

/// The next attempt is on other nodes: `moving.rs` sees to that.
fn after_failed_check(ends: &[AttemptEnd], last: &AttemptEnd) -> Next {
    let in_a_row = ends
        .iter()
        .rev()
        .take_while(|it| it.end == last.end)
        .count();
    if in_a_row < MAX_FAILED_CHECKS_IN_A_ROW {
        return Next::Retry;
    }
    let why = last.explanation().unwrap_or_default();
    let reason = format!("{in_a_row} allocations in a row had a bad node; last, {why}");
    Next::Stop(Outcome::new(State::Failed, reason))
}

fn after_infrastructure_failure(ends: &[AttemptEnd], last: &AttemptEnd, budget: Budget) -> Next {
    let in_a_row = infrastructure_failures_in_a_row(ends);
    let in_all = ends.iter().filter(|it| it.end == last.end).count();
    let why = last.explanation().unwrap_or_default();
    let reason = if !budget.survives_infrastructure {
        why
    } else if in_a_row >= MAX_INFRASTRUCTURE_FAILURES_IN_A_ROW {
        format!("{in_a_row} attempts in a row were cut short with no progress; last, {why}")
    } else if in_all >= MAX_INFRASTRUCTURE_FAILURES {
        format!("{in_all} attempts were cut short; last, {why}")
    } else {
        return Next::Retry;
    };
    failed_with_code_of(last, Some(reason))
}

pub fn failed_with_code_of(last: &AttemptEnd, reason: Option<String>) -> Next {
    Next::Stop(Outcome {
        exit_code: last.failure.as_ref().map_or(1, Failure::exit_status),
        ..Outcome::new(State::Failed, reason)
    })
}

fn after_timeout(ends: &[AttemptEnd], budget: Budget) -> Next {
    let allowed = budget.max_timeouts.unwrap_or(DEFAULT_MAX_TIMEOUTS) as usize;
    if count_timeouts(ends) > allowed {
        let mut reason = format!(
            "it has used its {} after a time limit; --max-timeouts allows more",
            count(allowed, "requeue")
        );
        if let Some(detail) = ends.last().and_then(AttemptEnd::explanation) {
            reason += &format!(" (in the last attempt, {detail})");
        }
        return Next::Stop(Outcome::new(State::Timeout, reason));
    }
    if budget.max_timeouts.is_none() && allocation_made_no_progress(ends) {
        let reason = match ends.last() {
            Some(last) if last.observed.loaded == Some(false) => {
                format!("no progress: {NOT_LOADED}, and would again")
            }
            _ => "no progress: the attempt ended with no newer checkpoint, and would again; \
                  save more often, allow a slow save more time with --warn, \
                  name checkpoints with --checkpoint-dir or --checkpoint, or set --max-timeouts"
                .to_owned(),
        };
        return Next::Stop(Outcome::new(State::Timeout, reason));
    }
    Next::Restart
}

/// Whether the last attempt, and the retried ones just before it, are known to have saved nothing.
///
/// A retry just before the time limit cannot get far, so the whole allocation is judged.
fn allocation_made_no_progress(ends: &[AttemptEnd]) -> bool {
    let mut latest_first = ends.iter().rev();
    let last = latest_first.next();
    // What those saved is of no use to a trainer that does not load it.
    let has_started_over = last.is_some_and(|end| end.observed.loaded == Some(false));
    let was_retried = |cause| is_crash(cause) || cause == EndCause::Infrastructure;
    let retried = latest_first.take_while(|end| was_retried(end.end) && !has_started_over);
    last.into_iter()
        .chain(retried)
        .all(|end| end.progress == Some(false))
}

fn after_outside_restart(ends: &[AttemptEnd]) -> Next {
    let since_progress = ends
        .iter()
        .rev()
        .take_while(|end| end.progress != Some(true));
    let restarts: Vec<_> = since_progress
        .filter(|end| matches!(end.end, EndCause::NodeFailure | EndCause::Requeued))
        .collect();
    let without_progress = restarts.iter().filter(|end| end.progress.is_some()).count();
    let reason = if without_progress >= MAX_RESTARTS_WITHOUT_PROGRESS {
        format!("{without_progress} node failures or requeues in a row brought no progress")
    } else if restarts.len() >= MAX_RESTARTS_WITH_UNKNOWN_PROGRESS {
        format!(
            "after {} node failures or requeues in a row, no newer checkpoint could be found",
            restarts.len()
        )
    } else {
        return Next::Restart;
    };
    Next::Stop(Outcome::new(State::Failed, reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter for an attempt: a capital if it made progress, and `?` for a time limit or `_`
    /// for a requeue after which the checkpoints could not be read.
    fn attempt(letter: char) -> AttemptEnd {
        let mut end = AttemptEnd::new(match letter.to_ascii_lowercase() {
            'f' => EndCause::Finished,
            't' | '?' => EndCause::Timeout,
            'p' => EndCause::Preempted,
            'n' => EndCause::NodeFailure,
            'r' | '_' => EndCause::Requeued,
            'c' => EndCause::Crashed,
            'i' => EndCause::Infrastructure,
            's' => EndCause::Stalled,
            'b' => EndCause::BadNode,
            _ => EndCause::Cancelled,
        });
        if letter.is_alphabetic() {
            end.progress = Some(letter.is_uppercase());
        }
        if end.end == EndCause::Crashed {
            end.failure = Some(Failure {
                signal: Some(9),
                ..Failure::default()
            });
        }
        end
    }

    #[test]
    fn a_rehearsal_ends_with_the_attempt_after_its_first_save_and_is_never_requeued() {
        let budget = Budget {
            is_rehearsal: true,
            ..Budget::default()
        };
        let cases = [
            ("R F r rR", None),
            ("f rr Rf Rr FF rRf", Some(State::Finished)),
            ("T Rt", Some(State::Timeout)),
            ("P Rn Rc", Some(State::Failed)),
            ("X", Some(State::Cancelled)),
        ];
        for (histories, expected) in cases {
            for history in histories.split(' ') {
                let ends: Vec<_> = history.chars().map(attempt).collect();
                let state = match next_step(&ends, budget) {
                    Next::Retry => None,
                    Next::Stop(outcome) => Some(outcome.state),
                    Next::Restart => panic!("{history} is requeued"),
                };
                assert_eq!(state, expected, "{history}");
            }
        }
    }

    #[test]
    fn the_policy_as_a_table() {
        let cases = [
            ("Tf", None, 0, "finished 0"),
            ("X", Some(9), 9, "cancelled 1"),
            ("T", None, 0, "Restart"),
            ("Tt", None, 0, "timeout 124"),
            ("T?", None, 0, "Restart"),
            (&"?".repeat(31), None, 0, "timeout 124"),
            ("Ct", None, 1, "Restart"),
            (&"T".repeat(30), None, 0, "Restart"),
            (&"T".repeat(31), None, 0, "timeout 124"),
            ("tt", Some(2), 0, "Restart"),
            ("TTT", Some(2), 0, "timeout 124"),
            ("T", Some(0), 0, "timeout 124"),
            ("pcnt", Some(1), 1, "Restart"),
            (&"p".repeat(99), Some(0), 0, "Restart"),
            ("c", None, 0, "failed 137"),
            ("cTs", None, 2, "Retry"),
            ("iiiiIiiii", None, 0, "Retry"),
            ("iiiii", None, 9, "failed 1"),
            (&"I".repeat(99), None, 0, "Retry"),
            (&"I".repeat(100), None, 0, "failed 1"),
            (&"b".repeat(19), None, 0, "Retry"),
            (&"b".repeat(20), None, 9, "failed 1"),
            ("bbc", None, 1, "Retry"),
            ("iic", None, 1, "Retry"),
            ("It", None, 0, "Restart"),
            ("cs", None, 1, "failed 1"),
            (&"_".repeat(99), None, 0, "Restart"),
            (&"_".repeat(100), None, 0, "failed 1"),
            ("nnnnnrrrr", None, 0, "Restart"),
            ("nnnnnprrrrr", None, 0, "failed 1"),
            ("nnnnnNrrrrr", None, 0, "Restart"),
        ];
        for (history, max_timeouts, retries, expected) in cases {
            let ends: Vec<_> = history.chars().map(attempt).collect();
            let budget = Budget {
                max_timeouts,
                retries,
                survives_infrastructure: true,
                ..Budget::default()
            };
            let next = match next_step(&ends, budget) {
                Next::Stop(outcome) => format!("{} {}", outcome.state, outcome.exit_code),
                other => format!("{other:?}"),
            };
            assert_eq!(next, expected, "{history}");
        }
    }
}

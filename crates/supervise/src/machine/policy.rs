//! The restart policy: from how the attempts ended to what happens next.

use slurmline_core::history::{AttemptEnd, EndCause, Failure, Outcome, State};
use slurmline_core::text::count;

/// How many time limits a job that makes progress is requeued after, without `--max-timeouts`.
const DEFAULT_MAX_TIMEOUTS: u32 = 30;

/// After this many node failures and requeues by others, with no progress, the job stops.
const MAX_RESTARTS_WITHOUT_PROGRESS: usize = 10;

/// The same where it is unknown whether they made progress. Doubt must not end a job soon.
const MAX_RESTARTS_WITH_UNKNOWN_PROGRESS: usize = 100;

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
        cause if budget.is_rehearsal && cause != EndCause::Cancelled && !is_crash(cause) => {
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
        EndCause::Timeout => after_timeout(ends, budget),
        EndCause::NodeFailure | EndCause::Requeued => after_outside_restart(ends),
    }
}

/// Whether `cause` is a fault of the job's own, which spends one of its `--retries`.
pub fn is_crash(cause: EndCause) -> bool {
    matches!(cause, EndCause::Crashed | EndCause::Stalled)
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
    Next::Stop(Outcome {
        exit_code: last.failure.as_ref().map_or(1, Failure::exit_status),
        ..Outcome::new(State::Failed, last.explanation())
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

/// Whether the last attempt, and the crashed ones just before it, are known to have saved nothing.
///
/// A retry just before the time limit cannot get far, so the whole allocation is judged.
fn allocation_made_no_progress(ends: &[AttemptEnd]) -> bool {
    let mut latest_first = ends.iter().rev();
    let last = latest_first.next();
    // What those saved is of no use to a trainer that does not load it.
    let has_started_over = last.is_some_and(|end| end.observed.loaded == Some(false));
    let crashes = latest_first.take_while(|end| is_crash(end.end) && !has_started_over);
    last.into_iter()
        .chain(crashes)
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
            's' => EndCause::Stalled,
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

//! The restart policy: a pure function from how the attempts ended to what happens next.

use slurmline_core::history::{AttemptEnd, EndCause, Failure, Outcome, State};
use slurmline_core::output::count;

/// The most time limits that a job which makes progress is requeued after, unless it says otherwise.
const MOST_TIMEOUTS: usize = 30;
/// The most node failures and outside requeues in a row without progress.
const MOST_FRUITLESS: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub max_timeouts: Option<u32>,
    pub retries: u32,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    /// Start again in this allocation.
    Retry,
    Requeue,
    Stop(Outcome),
}

/// `endings` are all of the job's, the latest last.
pub fn after(endings: &[&AttemptEnd], budget: Budget) -> Next {
    let Some((last, earlier)) = endings.split_last() else {
        return Next::Retry;
    };
    let is_crash =
        |ending: &&&AttemptEnd| matches!(ending.end, EndCause::Crashed | EndCause::Stalled);
    let stop = |state, reason: String| Next::Stop(Outcome::new(state, reason));
    match last.end {
        EndCause::Finished => Next::Stop(Outcome::new(State::Finished, None)),
        EndCause::Cancelled => Next::Stop(Outcome::new(State::Cancelled, None)),
        EndCause::Preempted => Next::Requeue,
        EndCause::Crashed | EndCause::Stalled
            if endings.iter().filter(is_crash).count() <= budget.retries as usize =>
        {
            Next::Retry
        }
        EndCause::Crashed | EndCause::Stalled => Next::Stop(Outcome {
            exit_code: last.failure.as_ref().map_or(1, Failure::exit_status),
            ..Outcome::new(State::Failed, last.explanation())
        }),
        EndCause::Timeout => {
            let timeouts = endings
                .iter()
                .filter(|ending| ending.end == EndCause::Timeout)
                .count();
            // A retry just before the limit cannot get far, so the whole allocation is judged.
            let progress = last.progress
                || earlier
                    .iter()
                    .rev()
                    .take_while(is_crash)
                    .any(|ending| ending.progress);
            let most = budget
                .max_timeouts
                .map_or(MOST_TIMEOUTS, |most| most as usize);
            if timeouts > most {
                stop(
                    State::Timeout,
                    format!(
                        "it has used its {} after a time limit; --max-timeouts allows more",
                        count(most, "requeue")
                    ),
                )
            } else if budget.max_timeouts.is_none() && !progress {
                let mend = "save more often, name checkpoints with --checkpoint-dir or --checkpoint, or set --max-timeouts";
                stop(
                    State::Timeout,
                    format!(
                        "no progress: the time limit came with no newer checkpoint, and would again; {mend}"
                    ),
                )
            } else {
                Next::Requeue
            }
        }
        EndCause::NodeFailure | EndCause::Requeued => {
            let fruitless = endings.iter().rev().take_while(|ending| !ending.progress);
            match fruitless
                .filter(|ending| matches!(ending.end, EndCause::NodeFailure | EndCause::Requeued))
                .count()
            {
                MOST_FRUITLESS.. => stop(
                    State::Failed,
                    format!(
                        "{MOST_FRUITLESS} node failures or requeues in a row brought no progress"
                    ),
                ),
                _ => Next::Requeue,
            }
        }
    }
}

/// Adds to the history. A full disk must not stop a supervisor from stopping or requeueing its job.
pub fn record(
    history: &mut slurmline_core::history::History,
    event: slurmline_core::history::Event,
) {
    if let Err(failure) = history.append(event) {
        slurmline_core::output::warn(format!("{failure:#}"));
    }
}

pub fn close(
    run: &slurmline_core::run::Run,
    history: &mut slurmline_core::history::History,
    outcome: Outcome,
) -> u8 {
    let reason = outcome
        .reason
        .as_ref()
        .map_or(String::new(), |reason| format!(": {reason}"));
    slurmline_core::output::note(format!(
        "slurmline: job {} {}{reason}",
        run.id, outcome.state
    ));
    if matches!(outcome.state, State::Failed | State::Timeout) {
        slurmline_core::output::note(format!(
            "slurmline: to continue it: slurm-resume {} | slurm-submit",
            run.id
        ));
    }
    let exit_code = outcome.exit_code;
    record(history, slurmline_core::history::Event::Final(outcome));
    exit_code
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter per attempt, a capital if it made progress.
    fn next(history: &str, max_timeouts: Option<u32>, retries: u32) -> String {
        let ending = |letter: char| {
            let end = match letter.to_ascii_lowercase() {
                'f' => EndCause::Finished,
                't' => EndCause::Timeout,
                'p' => EndCause::Preempted,
                'n' => EndCause::NodeFailure,
                'r' => EndCause::Requeued,
                'c' => EndCause::Crashed,
                's' => EndCause::Stalled,
                _ => EndCause::Cancelled,
            };
            let failure = (end == EndCause::Crashed).then(|| Failure {
                signal: Some(9),
                ..Failure::default()
            });
            AttemptEnd {
                progress: letter.is_uppercase(),
                failure,
                ..AttemptEnd::new(end)
            }
        };
        let endings: Vec<_> = history.chars().map(ending).collect();
        match after(
            &endings.iter().collect::<Vec<_>>(),
            Budget {
                max_timeouts,
                retries,
            },
        ) {
            Next::Stop(outcome) => format!("{} {}", outcome.state, outcome.exit_code),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn the_policy_as_a_table() {
        let cases = [
            ("Tf", None, 0, "finished 0"),
            ("X", Some(9), 9, "cancelled 1"),
            ("T", None, 0, "Requeue"),
            ("Tt", None, 0, "timeout 124"),
            ("Ct", None, 1, "Requeue"),
            (&"T".repeat(30), None, 0, "Requeue"),
            (&"T".repeat(31), None, 0, "timeout 124"),
            ("tt", Some(2), 0, "Requeue"),
            ("TTT", Some(2), 0, "timeout 124"),
            ("T", Some(0), 0, "timeout 124"),
            ("pcnt", Some(1), 1, "Requeue"),
            (&"p".repeat(99), Some(0), 0, "Requeue"),
            ("c", None, 0, "failed 137"),
            ("cTs", None, 2, "Retry"),
            ("cs", None, 1, "failed 1"),
            ("nnnnnrrrr", None, 0, "Requeue"),
            ("nnnnnprrrrr", None, 0, "failed 1"),
            ("nnnnnNrrrrr", None, 0, "Requeue"),
        ];
        for (history, max_timeouts, retries, expected) in cases {
            assert_eq!(next(history, max_timeouts, retries), expected, "{history}");
        }
    }
}

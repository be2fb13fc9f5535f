//! Behaviour that depends on timing. Each scenario runs with many different delays.

mod bad_nodes;
mod infrastructure;
mod interruptions;
mod resubmitting;
mod saves;

use slurmline_sim::{Run, Scenario, run_with_trace};

const FINISHES_AFTER_ONE_LIMIT: &str = "timeout finished: finished 0";

/// Runs `scenario` with 50 seeds, and checks how its attempts and the job end.
#[track_caller]
fn ends(scenario: &Scenario, expected: &str) -> Vec<Run> {
    let mut runs = Vec::new();
    for seed in 0..50 {
        let run = run_with_trace(Scenario {
            seed,
            ..scenario.clone()
        });
        let trace = run.trace.join("\n");
        assert_eq!(run.violation, None, "{trace}");
        assert_eq!(run.story(), expected, "{trace}");
        runs.push(run);
    }
    runs
}

/// As [`ends`], on Slurm and on the local back end.
#[track_caller]
fn ends_on_both(scenario: &Scenario, expected: &str) -> Vec<Run> {
    let mut local = scenario.clone();
    local.site.is_local = true;
    let mut runs = ends(scenario, expected);
    runs.extend(ends(&local, expected));
    runs
}

/// 150 s of training under a limit of 120 s. The warning comes at 90 s, and the deadline at 105 s.
fn two_attempts() -> Scenario {
    Scenario::default()
}

/// 60 s of training under the same limit.
fn one_attempt() -> Scenario {
    let mut scenario = Scenario::default();
    scenario.trainer.work = 60;
    scenario
}

/// How many seconds of training the second attempt starts with.
fn resumed_from(run: &Run) -> u64 {
    let mark = run.attempts[1].start.mark.as_ref();
    mark.and_then(|mark| mark.number).unwrap_or(0)
}

/// How many seconds the first attempt lasted.
fn first_duration(run: &Run) -> f64 {
    let attempt = &run.attempts[0];
    let (ended, _) = attempt.ended.as_ref().expect("it has ended");
    ended - attempt.started
}

fn reason(run: &Run) -> &str {
    let outcome = run.outcome.as_ref().expect("the job has ended");
    outcome.reason.as_deref().expect("it has a reason")
}

//! The share of its GPU time that a long run on many nodes keeps, in the simulation.

use anyhow::{Result, ensure};
use fastrand::Rng;
use slurmline_core::history::State;
use slurmline_sim::{Fault, JobOptions, Listening, Scenario, Trainer};

use super::table::Row;

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;

const WORK: f64 = 30.0 * DAY;
const SAVE_TIME: f64 = 30.0;
const NODES: f64 = 1024.0;
const FAILURES_PER_NODE_DAY: f64 = 6.5 / 1000.0;
const RUNS: u64 = 10;

/// Prints the rows for a trainer that cannot be warned, and for one that can.
pub fn measure() -> Result<()> {
    Row {
        work: "Simulated: GPU time kept, no handler",
        baseline: &format!(
            "`--stop-after-save never`, {}",
            describe(Listening::Never, false)?
        ),
        slurmline: &describe(Listening::Never, true)?,
        ..Row::default()
    }
    .print()?;
    Row {
        work: "Simulated: GPU time kept, a handler",
        slurmline: &describe(Listening::SavesAndExits(0), true)?,
        ..Row::default()
    }
    .print()
}

/// The mean and the range of the share that was kept, and the mean number of attempts.
fn describe(listening: Listening, stops_after_save: bool) -> Result<String> {
    let mut percents = Vec::new();
    let mut attempts = 0;
    for seed in 0..RUNS {
        // With exactly an hour, every limit would come just before a save, which is the worst case.
        let save_interval = HOUR * (0.85 + 0.3 * (seed as f64 + 0.5) / RUNS as f64);
        let run = slurmline_sim::run(scenario(seed, save_interval, listening, stops_after_save));
        let state = run.outcome.as_ref().map(|outcome| outcome.state);
        ensure!(
            run.violation.is_none() && state == Some(State::Finished),
            "run {seed} ended as {:?}, with the violation {:?}",
            run.outcome,
            run.violation
        );
        // The simulated trainer goes on during a save, and a real one does not.
        let saves_after_warnings = match listening {
            Listening::Never => 0,
            _ => run.attempts.len(),
        };
        let saving = SAVE_TIME * (WORK / save_interval + saves_after_warnings as f64);
        percents.push(100.0 * WORK / (run.seconds_with_nodes + saving));
        attempts += run.attempts.len() as u64;
    }
    percents.sort_by(f64::total_cmp);
    Ok(format!(
        "**{:.1}%** ({:.1}-{:.1}), in {} attempts",
        percents.iter().sum::<f64>() / RUNS as f64,
        percents[0],
        percents[percents.len() - 1],
        attempts / RUNS
    ))
}

/// Two nodes are modelled, and the second fails as often as all of them together would.
fn scenario(
    seed: u64,
    save_interval: f64,
    listening: Listening,
    stops_after_save: bool,
) -> Scenario {
    let mut random = Rng::with_seed(seed);
    let mean_gap = DAY / (NODES * FAILURES_PER_NODE_DAY);
    let mut faults = Vec::new();
    let mut time = 0.0;
    while time < 2.0 * WORK {
        time -= mean_gap * (1.0 - random.f64()).ln();
        faults.push((time, Fault::NodeDies(1)));
    }
    Scenario {
        seed,
        job: JobOptions {
            time_limit: 4 * HOUR as u64,
            warn: Some(120),
            max_timeouts: Some(1000),
            stops_after_save,
            ..JobOptions::default()
        },
        trainer: Trainer {
            work: WORK as u64,
            save_interval: Some(save_interval),
            save_time: SAVE_TIME,
            import_time: 120.0,
            listening,
            ..Trainer::default()
        },
        faults,
        ..Scenario::default()
    }
}

//! How long it takes to list and to rank many ended runs.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use slurmline_core::history::{AttemptEnd, AttemptStart, EndCause, Event, Outcome, State};
use slurmline_core::id::JobId;
use slurmline_core::index::Index;
use slurmline_core::job::{Job, JobSpec, Settings};
use slurmline_core::manifest;
use slurmline_core::options::{Backend, Layer, RunDirPattern};
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;

use super::shell::shell;
use super::table::Row;
use super::timing::{Contender, Samples, peak_megabytes, time_in_turns};
use crate::cluster;

const LIST_ALL: &str = "slurm-status --all";
const RANK_ALL: &str = "slurm-status --all --min metrics.csv:val_loss";
/// The rows of each run's metrics.
const EPOCHS: u64 = 100;
/// The ids of the generated runs start here, above any that the test cluster gives out.
const FIRST_ID: u64 = 1_000_000;

/// Prints the row for `slurm-status`.
pub fn measure() -> Result<()> {
    // The jobs of the earlier parts must not be listed.
    shell("rm -rf ~/.local/state/slurmline")?;
    let small = add_runs_and_list(0..1000)?;
    let small_megabytes = peak_megabytes(LIST_ALL)?;
    let large = add_runs_and_list(1000..10_000)?;
    let large_megabytes = peak_megabytes(LIST_ALL)?;
    Row {
        work: "`slurm-status --all`, 10,000 ended runs",
        baseline: &format!(
            "our own 1,000, {}, {small_megabytes:.0} MB",
            small.describe()
        ),
        slurmline: &format!("{}, {large_megabytes:.0} MB", large.against(&small)),
        target: "1 s; 10x",
        ..Row::default()
    }
    .print()?;

    let best = shell(&format!("{RANK_ALL} --top 1 --get name"))?;
    ensure!(best == "run-0", "the best run is {best}");
    let [ranked] = time_in_turns(7, [Contender::new(RANK_ALL)])?;
    Row {
        work: "Rank those by a CSV file of 100 rows",
        slurmline: &format!(
            "**{}**, {:.0} MB",
            ranked.describe(),
            peak_megabytes(RANK_ALL)?
        ),
        target: "3 s",
        ..Row::default()
    }
    .print()
}

/// Adds the runs with these numbers to those before them, and times the listing of all.
fn add_runs_and_list(numbers: Range<u64>) -> Result<Samples> {
    let root = cluster::home().join("past");
    let total = numbers.end;
    for number in numbers {
        write_finished_run(&root, number)?;
    }
    let listed: u64 = shell(&format!("{LIST_ALL} | grep -c finished"))?.parse()?;
    ensure!(listed == total, "the table has {listed} of {total} runs");
    let [samples] = time_in_turns(7, [Contender::new(LIST_ALL)])?;
    Ok(samples)
}

/// Writes the files of a job that was submitted alone and finished.
fn write_finished_run(root: &Path, number: u64) -> Result<()> {
    let mut submission = Submission::new(
        Backend::Slurm,
        "test".into(),
        root.to_owned(),
        root.to_owned(),
    );
    let mut spec = JobSpec::new(vec!["true".into()], root.to_owned());
    spec.name = Some(format!("run-{number}"));
    let mut options = Layer::default();
    options.set_run_dir(RunDirPattern::under_root(root));
    let job = Job::new(spec, Settings::new(options)?.into(), format!("r{number}"))?;
    let id = JobId {
        local: false,
        number: FIRST_ID + number,
        index: None,
    };
    manifest::write(&mut submission, &[&job], "")?;
    Index::open()?.add(&submission, id)?;

    let mut run = Run::expected(submission, id, job.into());
    run.create()?;
    fs_err::write(run.dir.join("checkpoint.pth"), "weights")?;
    let mut metrics = "epoch,lr,train_loss,val_loss,accuracy\n".to_owned();
    for epoch in 1..=EPOCHS {
        let loss = (1 + number) as f64 / (3 * epoch) as f64;
        metrics += &format!("{epoch},0.001,{loss},{loss},0.5\n");
    }
    fs_err::write(run.dir.join("metrics.csv"), metrics)?;
    let mut history = run.history()?;
    history.append(Event::Start(AttemptStart::default()))?;
    history.append(Event::End(AttemptEnd::new(EndCause::Finished)))?;
    history.append(Event::Final(Outcome::new(State::Finished, None)))
}

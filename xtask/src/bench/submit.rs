//! How long it takes to submit. The jobs are held, so that none starts meanwhile.

use anyhow::Result;

use super::shell::{CANCEL_ALL, shell, write_script};
use super::submitit;
use super::table::Row;
use super::timing::{Contender, peak_megabytes, time_in_turns};

/// Prints the rows for one job and for sweeps.
pub fn measure() -> Result<()> {
    write_script("baseline.sh", "/bin/sh", "true")?;
    one_job()?;
    sweeps()?;
    shell(CANCEL_ALL)?;
    Ok(())
}

fn one_job() -> Result<()> {
    let [sbatch, ours, theirs] = time_in_turns(
        61,
        [
            Contender::new("sbatch --hold baseline.sh"),
            Contender::new("slurm-submit --hold -- true"),
            Contender::new(&submitit::command("submit 1")),
        ],
    )?;
    Row {
        work: "Submit one job",
        baseline: &format!("`sbatch`, {}", sbatch.describe()),
        slurmline: &ours.against(&sbatch),
        target: "1.4x",
        submitit: &theirs.against(&sbatch),
    }
    .print()
}

fn sweeps() -> Result<()> {
    let small_sweep = sweep_pipeline(1000);
    let [sbatch, small, theirs] = time_in_turns(
        11,
        [
            Contender::new("sbatch --hold --array=0-999 baseline.sh").after(CANCEL_ALL),
            Contender::new(&small_sweep).after(CANCEL_ALL),
            Contender::new(&submitit::command("submit 1000")).after(CANCEL_ALL),
        ],
    )?;
    let megabytes = peak_megabytes(&small_sweep)?;
    Row {
        work: "Submit 1,000",
        baseline: &format!("`sbatch --array`, {}", sbatch.describe()),
        slurmline: &format!("{}, {megabytes:.0} MB", small.against(&sbatch)),
        target: "3x",
        submitit: &theirs.against(&sbatch),
    }
    .print()?;

    let large_sweep = sweep_pipeline(10_000);
    let [large] = time_in_turns(5, [Contender::new(&large_sweep).after(CANCEL_ALL)])?;
    let megabytes = peak_megabytes(&large_sweep)?;
    Row {
        work: "Submit 10,000",
        baseline: "our own 1,000",
        slurmline: &format!("{}, {megabytes:.0} MB", large.against(&small)),
        target: "10x",
        ..Row::default()
    }
    .print()
}

fn sweep_pipeline(jobs: u32) -> String {
    format!("slurm-sweep n=1..{jobs} -- true {{n}} | slurm-submit --hold")
}

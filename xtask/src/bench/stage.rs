//! How long it takes to stage a data set.

use std::path::Path;

use anyhow::Result;

use super::generate::Tree;
use super::shell::shell;
use super::table::Row;
use super::timing::{Contender, time_in_turns};

/// The login host's /scratch stands for a node's own disk.
const EMPTY_THE_DISK: &str = "rm -rf /scratch/bench; mkdir /scratch/bench";

/// Prints the row for `slurm-stage`.
pub fn measure() -> Result<()> {
    Tree::data_set(100_000).write(Path::new("set"))?;
    let [cp, ours] = time_in_turns(
        5,
        [
            Contender::new("cp -r set /scratch/bench").after(EMPTY_THE_DISK),
            Contender::new("slurm-stage set --stage-dir /scratch/bench").after(EMPTY_THE_DISK),
        ],
    )?;
    Row {
        work: "Stage 100,000 files",
        baseline: &format!("`cp -r`, {}", cp.describe()),
        slurmline: &ours.against(&cp),
        target: "1x",
        submitit: "has none",
    }
    .print()?;
    shell("rm -rf set /scratch/bench")?;
    Ok(())
}

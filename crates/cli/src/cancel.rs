//! `slurm-cancel`: stop jobs for good.

use std::process::ExitCode;

use anyhow::Result;
use slurmline_core::run::Cancel;
use slurmline_jobs::cancel;

use crate::output;
use crate::selection::Selection;

/// Cancel jobs, so that nothing can bring them back, and print their ids
#[derive(clap::Parser)]
#[command(
    name = "slurm-cancel",
    version,
    after_help = "\
Example:
  slurm-cancel --save 4242"
)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Warn the trainer and wait for its checkpoint first, for as long as the job's --warn
    #[arg(long)]
    save: bool,
}

/// Runs the program.
pub fn run(args: Args) -> Result<ExitCode> {
    let jobs = args.selection.jobs()?;
    let how = if args.save {
        Cancel::AfterSave
    } else {
        Cancel::Now
    };
    for job in cancel::cancel(&jobs, how, &output::Stderr)? {
        output::line(job.label())?;
    }
    Ok(ExitCode::SUCCESS)
}

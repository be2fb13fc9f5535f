//! `slurm-checkpoint`: find the checkpoint to resume from; tell whether training finished.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use slurmline_checkpoint::Checkpoint;
use slurmline_core::{clock, paths, usage_error};
use slurmline_jobs::checkpoints::{self, Wanted};

use crate::output;

/// Print the checkpoint to resume from; exit 1 if there is none
#[derive(clap::Parser)]
#[command(
    name = "slurm-checkpoint",
    version,
    after_help = "\
Example:
  checkpoint=$(slurm-checkpoint runs/4242) && python eval.py \"$checkpoint\""
)]
pub struct Args {
    /// Where to look; a job's id means its run directory
    #[arg(value_name = "DIR")]
    dir: Option<String>,
    /// Print every complete checkpoint, newest first
    #[arg(long, conflicts_with = "nth")]
    all: bool,
    /// Print the Nth newest, counting from 1
    #[arg(long, value_name = "N")]
    nth: Option<NonZeroUsize>,
    /// Print the directory that holds it, as DeepSpeed and Megatron want
    #[arg(long)]
    parent: bool,
    /// Print path, number and time as JSON
    #[arg(long)]
    json: bool,
    /// Which files or directories are checkpoints [default: the usual conventions]
    #[arg(long, value_name = "GLOB")]
    checkpoint: Option<String>,
    /// Exit 0 if a complete file matches, else 1 [default: the job's --finished or --until, or *model_final*]
    #[arg(
        long,
        value_name = "GLOB",
        num_args = 0..=1,
        default_missing_value = "",
        conflicts_with_all = ["all", "nth"]
    )]
    is_finished: Option<String>,
}

/// Runs the program.
pub fn run(mut args: Args) -> Result<ExitCode> {
    let dir = args.take_dir()?;
    let search = checkpoints::search_in(&dir, args.checkpoint.as_deref(), &output::Stderr)?;
    if let Some(glob) = args.is_finished.as_deref() {
        let glob = if glob.is_empty() { None } else { Some(glob) };
        return if checkpoints::is_finished(search, glob)? {
            Ok(ExitCode::SUCCESS)
        } else {
            Ok(ExitCode::FAILURE)
        };
    }
    let wanted = if args.all {
        Wanted::All
    } else {
        Wanted::Nth(args.nth.unwrap_or(NonZeroUsize::MIN))
    };
    for checkpoint in checkpoints::select(&search, wanted, &output::Stderr)? {
        output::line(args.render(&checkpoint))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// Takes the directory out of the arguments. In `--is-finished DIR`, it has been parsed as the
    /// flag's glob.
    fn take_dir(&mut self) -> Result<String> {
        if let Some(dir) = self.dir.take() {
            return Ok(dir);
        }
        if let Some(word) = &mut self.is_finished
            && Path::new(word).is_dir()
        {
            return Ok(std::mem::take(word));
        }
        usage_error!(
            "no directory was named",
            hint = "write `slurm-checkpoint DIR`"
        )
    }

    fn render(&self, checkpoint: &Checkpoint) -> String {
        let path = match checkpoint.path.parent() {
            Some(parent) if self.parent => paths::text(parent),
            _ => paths::text(&checkpoint.path),
        };
        if !self.json {
            return path;
        }
        let description = json!({
            "path": path,
            "number": checkpoint.number,
            "time": clock::stamp(checkpoint.time()),
            "carried": checkpoint.carried,
        });
        description.to_string()
    }
}

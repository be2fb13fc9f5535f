//! `slurm-checkpoint`: find the checkpoint to resume from; tell whether training finished.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use slurmline_checkpoint::{Pattern, Search};
use slurmline_core::id::JobId;
use slurmline_core::run::Run;
use slurmline_core::{clock, fail, output, paths};

use slurmline_jobs::lookup::Finder;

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
    /// Print every good checkpoint, newest first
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
    /// Exit 0 if a complete file matches, else 1 [default: the job's --finished, or *model_final*]
    #[arg(long, value_name = "GLOB", num_args = 0..=1, default_missing_value = "", conflicts_with_all = ["all", "nth"])]
    is_finished: Option<String>,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    // In `--is-finished DIR` the directory lands where the glob may be.
    let dir = args.dir.take().or_else(|| {
        args.is_finished
            .as_mut()
            .filter(|word| std::path::Path::new(word).is_dir())
            .map(std::mem::take)
    });
    let Some(dir) = dir else {
        slurmline_core::usage_error!("no directory was named"; "write `slurm-checkpoint DIR`")
    };
    let mut search = search(&dir)?;
    search.pattern = args
        .checkpoint
        .as_deref()
        .map(Pattern::new)
        .transpose()?
        .or(search.pattern);
    if let Some(glob) = args.is_finished.as_deref() {
        let of_job = search.finished.take().filter(|_| glob.is_empty());
        search.finished = Some(of_job.map_or_else(
            || {
                Pattern::new(if glob.is_empty() {
                    "*model_final*"
                } else {
                    glob
                })
            },
            Ok,
        )?);
        return Ok(if search.finished()?.is_some() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        });
    }
    let inventory = search.inventory()?;
    inventory
        .passed_over
        .iter()
        .for_each(|unused| output::note(format!("passed over {unused}")));
    let skipped = args.nth.map_or(0, |nth| nth.get() - 1);
    if inventory.complete.len() <= skipped {
        let has = match inventory.complete.len() {
            0 => "no checkpoint".to_owned(),
            some => format!("only {}", output::count(some, "good checkpoint")),
        };
        fail!("{} has {has}", search.dir.display(); "if they have unusual names, give --checkpoint GLOB");
    }
    for found in inventory
        .complete
        .iter()
        .skip(skipped)
        .take(if args.all { usize::MAX } else { 1 })
    {
        let path = paths::text(
            found
                .path
                .parent()
                .filter(|_| args.parent)
                .unwrap_or(&found.path),
        );
        let time = clock::stamp(found.time());
        let described = || json!({"path": path, "number": found.number, "time": time, "carried": found.carried});
        output::line(if args.json {
            described().to_string()
        } else {
            path.clone()
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A run directory is searched as its job's supervisor would.
fn search(word: &str) -> Result<Search> {
    let dir = paths::absolute(word, &paths::current_dir()?);
    let run = if !dir.exists() && (word == "last" || JobId::parse(word).is_some()) {
        Finder::new(&output::Stderr)
            .find(word)
            .ok()
            .filter(|jobs| jobs.len() == 1)
            .and_then(|jobs| jobs[0].run().cloned())
    } else {
        Run::open(&dir)?
    };
    match run {
        Some(run) => Search::new(&run.dir, run.options()?),
        None if dir.is_dir() => Ok(Search {
            dir,
            pattern: None,
            finished: None,
        }),
        None => {
            fail!("{} is not a directory", dir.display(); "name the directory that the trainer saves in")
        }
    }
}

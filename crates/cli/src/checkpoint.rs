//! `slurm-checkpoint`: find the checkpoint to resume from; tell whether training finished.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use slurmline_checkpoint::Checkpoint;
use slurmline_checkpoint::Taker;
use slurmline_core::{clock, paths, usage_error};
use slurmline_jobs::checkpoints::{self, Wanted};
use slurmline_jobs::follow;

use crate::output;
use crate::selection::Selection;

/// Print the checkpoint to resume from; exit 1 if there is none
#[derive(clap::Parser)]
#[command(
    name = "slurm-checkpoint",
    version,
    after_help = "\
Examples:
  checkpoint=$(slurm-checkpoint runs/4242) && python eval.py \"$checkpoint\"
  slurm-checkpoint --follow --copy-to kept 4242 | while read -r c; do slurm-submit -- python eval.py \"$c\"; done"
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
    /// Print each complete checkpoint of the job once, oldest first, until the job ends
    #[arg(long, short, conflicts_with_all = ["all", "nth", "is_finished"])]
    follow: bool,

    /// Copy each into a new directory below this one, and print the copy
    #[arg(long, value_name = "DIR", conflicts_with = "is_finished")]
    copy_to: Option<String>,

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
    let cwd = paths::current_dir()?;
    let copy_to = args.copy_to.as_ref().map(|dir| paths::absolute(dir, &cwd));
    if args.follow {
        return follow(&args, copy_to.as_deref());
    }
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
    for mut checkpoint in checkpoints::select(&search, wanted, &output::Stderr)? {
        if let Some(dir) = &copy_to {
            checkpoint = checkpoint.copied_to(&follow::destination(dir, &search)?)?;
        }
        output::line(args.render(&checkpoint))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints what is followed, until stdout is closed or a signal comes.
struct Printer<'a> {
    args: &'a Args,
    /// The number of that signal. It is caught so that no unfinished copy stays behind.
    signal: Arc<AtomicUsize>,
}

fn follow(args: &Args, copy_to: Option<&Path>) -> Result<ExitCode> {
    let selection = Selection {
        jobs: Vec::from_iter(args.dir.clone()),
        allow_empty: false,
    };
    let jobs = selection.jobs()?;
    let mut printer = Printer {
        args,
        signal: Arc::default(),
    };
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, printer.signal.clone(), signal as usize)?;
    }
    let search_of =
        |job: &_| checkpoints::search_of_job(job, args.checkpoint.as_deref(), &output::Stderr);
    follow::follow(jobs, &search_of, copy_to, &mut printer, &output::Stderr)?;
    Ok(match printer.signal.load(Ordering::Relaxed) {
        0 => ExitCode::SUCCESS,
        signal => ExitCode::from(128 + signal as u8),
    })
}

impl Taker for Printer<'_> {
    fn take(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        output::line(self.args.render(checkpoint))?;
        output::flush()
    }

    fn has_left(&self) -> bool {
        output::is_closed() || self.signal.load(Ordering::Relaxed) != 0
    }
}

impl follow::Reader for Printer<'_> {
    fn pause(&mut self, duration: Duration) {
        output::sleep_unless_closed(duration);
    }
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

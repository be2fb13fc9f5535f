//! `slurm-sweep`: multiply a job by a grid or a list.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use slurmline_core::options::flags::JobFlags;
use slurmline_core::paths;
use slurmline_jobs::sweep::Random;
use slurmline_jobs::sweep::{Sweep, SweepOptions};

use crate::output;
use crate::pipe::{self, Format};

/// Multiply a job by a grid, a list or a table, and print a record for each
#[derive(clap::Parser)]
#[command(
    name = "slurm-sweep",
    version,
    args_override_self = true,
    after_help = "\
A parameter fills {NAME}, and {params} gives one NAME=VALUE argument for each.
The options of slurm-submit are taken too, and go into the records.

Example:
  slurm-sweep lr=1e-3,3e-4 seed=0..4 -- python train.py --lr {lr} --seed {seed} | slurm-submit"
)]
pub struct Args {
    /// Values as a,b,c or a range 0..4 (write a comma as \,); - extends the records on stdin
    #[arg(value_name = "NAME=VALUES|-")]
    axes: Vec<String>,
    /// The training command
    #[arg(last = true)]
    command: Vec<String>,
    /// Pair the values in order, rather than combine them all
    #[arg(long, conflicts_with = "table")]
    zip: bool,
    /// Draw N different combinations; values may then also be log:LO..HI or uniform:LO..HI
    #[arg(long, value_name = "N", conflicts_with = "zip")]
    random: Option<NonZeroUsize>,

    /// The seed of --random, to repeat its draws [default: a new one, which is printed]
    #[arg(long, value_name = "S", requires = "random")]
    seed: Option<u64>,

    /// Take a parameter's values from a file: one per line, or a YAML list; repeatable
    #[arg(long, value_name = "NAME=FILE")]
    list: Vec<String>,
    /// One job for each row of a CSV or JSON Lines file; repeatable
    #[arg(long, value_name = "FILE")]
    table: Vec<PathBuf>,
    /// Do nothing if stdin is empty, rather than fail
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    flags: JobFlags<true>,
}

/// Runs `slurm-sweep`.
pub fn run(args: Args) -> Result<ExitCode> {
    let mut axes = args.axes;
    let reads_stdin = axes.iter().any(|word| word == "-");
    axes.retain(|word| word != "-");
    let sweep = Sweep::read(
        &SweepOptions {
            axes,
            lists: args.list,
            tables: args.table,
            zip: args.zip,
            random: args.random.map(|count| Random {
                count: count.get(),
                seed: args.seed,
            }),
        },
        &output::Stderr,
    )?;
    let flags = args.flags.check(&paths::current_dir()?)?;
    let records = pipe::records(reads_stdin, &args.command, args.allow_empty)?;

    let records = sweep.multiply(records, &flags, &output::Stderr)?;
    pipe::remind_of_dash(&records);
    args.format.print(&records)?;
    Ok(ExitCode::SUCCESS)
}

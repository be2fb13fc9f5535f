//! `slurm-sweep`: multiply a job by a grid or a list.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use slurmline_core::input::{Input, TABLE_LIMIT};
use slurmline_core::job::JobSpec;
use slurmline_core::options::flags::JobFlags;
use slurmline_core::record::Record;
use slurmline_core::sweep::{self, Axes};
use slurmline_core::{output, paths, usage_error};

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

pub fn run(args: Args) -> Result<ExitCode> {
    let mut axes = Axes::default();
    args.axes
        .iter()
        .filter(|word| *word != "-")
        .try_for_each(|argument| axes.add_typed(argument))?;
    for list in &args.list {
        let Some((name, file)) = list.split_once('=') else {
            usage_error!("--list `{list}` has no name"; "write --list NAME=FILE, and use {{NAME}} in the command");
        };
        axes.add(name, sweep::read_list(&read(file.as_ref())?)?)?;
    }
    let mut factors = args
        .table
        .iter()
        .map(|file| sweep::read_table(&read(file)?))
        .collect::<Result<Vec<_>>>()?;
    factors.extend(axes.factors(args.zip)?);
    if factors.is_empty() {
        usage_error!("there is nothing to sweep"; "give NAME=VALUES, --list or --table");
    }
    let flags = args.flags.check(&paths::current_dir()?)?;
    let records = pipe::records(
        args.axes.iter().any(|word| word == "-"),
        &args.command,
        args.allow_empty,
    )?;
    let mut specs: Vec<_> = records.into_iter().map(JobSpec::from).collect();
    for spec in &mut specs {
        spec.add_flags(&flags);
    }
    let jobs = sweep::multiply(specs, &factors)?;
    let jobs: Vec<_> = jobs.into_iter().map(Record::from).collect();
    warn_of_twins(&jobs);
    pipe::remind_of_dash(&jobs);
    args.format.print(&jobs).map(|()| ExitCode::SUCCESS)
}

fn read(file: &Path) -> Result<Input> {
    Input::file(
        Path::new(&paths::expand_home(&paths::text(file))),
        TABLE_LIMIT,
    )
}

fn warn_of_twins(jobs: &[Record]) {
    let mut seen = HashSet::with_capacity(jobs.len());
    let twins = jobs
        .iter()
        .filter(|job| !seen.insert((&job.params, &job.command, &job.name)))
        .count();
    if twins > 0 {
        output::warn(format!(
            "{} the same values as an earlier one",
            if twins == 1 {
                "1 job has".into()
            } else {
                format!("{twins} jobs have")
            }
        ));
    }
}

//! `slurm-snapshot`: copy the code of a project.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;
use slurmline_core::options::{Key, Layer};
use slurmline_core::{paths, text, usage_error};
use slurmline_jobs::snapshot::{self, Differences, SnapshotOptions};
use slurmline_tree::snapshot::{Kind, Listing};

use crate::output;
use crate::pipe::{self, Format};
use crate::settings::Sources;

/// Copy a project as it is now, and print records of jobs that run the copy
#[derive(clap::Parser)]
#[command(
    name = "slurm-snapshot",
    version,
    after_help = "\
Example:
  slurm-snapshot -- python train.py --out {run_dir} | slurm-submit -t 2d"
)]
pub struct Args {
    /// A directory of the project [default: this one]; - extends the records on stdin
    #[arg(value_name = "DIR|-", num_args = 0..=2)]
    inputs: Vec<String>,
    /// The training command
    #[arg(last = true)]
    command: Vec<String>,
    /// Leave out what matches, as in .gitignore; repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Copy what matches, even if a rule would leave it out; repeatable
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// A path that the job reaches through a link to the original; repeatable
    #[arg(long, value_name = "PATH")]
    link: Vec<String>,
    /// Where snapshots are kept [default: ROOT/.slurmline/snapshots]
    #[arg(long, value_name = "DIR")]
    store: Option<String>,
    /// List what is in, and what is out and why; write nothing
    #[arg(long)]
    dry_run: bool,
    /// List the files that differ between a job's code and the working tree
    #[arg(long, value_name = "JOB", conflicts_with_all = ["dry_run", "command"])]
    diff: Option<String>,
    /// Do nothing if stdin is empty, rather than fail
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    format: Format,
}

/// Runs `slurm-snapshot`.
pub fn run(args: Args) -> Result<ExitCode> {
    let cwd = paths::current_dir()?;
    let dir = named_dir(&args.inputs, &cwd)?;
    if let Some(job) = &args.diff {
        let differences = snapshot::differences(job, dir.as_deref(), &output::Stderr)?;
        print_differences(&differences)?;
        return Ok(ExitCode::SUCCESS);
    }

    let reads_stdin = args.inputs.iter().any(|word| word == "-");
    let mut records = pipe::records(reads_stdin, &args.command, args.allow_empty)?;
    let mut flags = Layer::default();
    if !args.link.is_empty() {
        flags.set_list(Key::Link, &args.link, &cwd)?;
    }
    let options = SnapshotOptions {
        dir,
        store: args.store.map(|store| paths::absolute(&store, &cwd)),
        exclude: args.exclude,
        include: args.include,
        cwd,
        overrides: args.sources.overrides(flags.into()),
    };
    if args.dry_run {
        if let Some(first) = records.into_iter().next() {
            print_listing(&snapshot::list(first, &options, &output::Stderr)?)?;
        }
        return Ok(ExitCode::SUCCESS);
    }

    snapshot::add_to_records(&mut records, &options, &crate::progress::StderrWithBar)?;
    if args.format.get.is_empty() {
        pipe::remind_of_dash(&records);
    }
    args.format.print(&records)?;
    Ok(ExitCode::SUCCESS)
}

/// The real path of the directory among `inputs`, if there is one.
fn named_dir(inputs: &[String], cwd: &Path) -> Result<Option<PathBuf>> {
    let Some(word) = inputs.iter().find(|word| *word != "-") else {
        return Ok(None);
    };
    let dir = paths::absolute(word, cwd);
    if !dir.is_dir() {
        usage_error!(
            "{} is not a directory",
            dir.display(),
            hint = "name the project's directory, and put the command after --"
        );
    }
    Ok(Some(fs_err::canonicalize(dir)?))
}

fn print_listing(listing: &Listing) -> Result<()> {
    for entry in &listing.entries {
        if !matches!(entry.kind, Kind::Dir) {
            output::line(format!("in   {}", on_one_line(&entry.path)))?;
        }
    }
    for left_out in &listing.left_out {
        let path = on_one_line(&left_out.path);
        let exclusion = left_out.exclusion;
        let linked = if exclusion.linked { "; linked" } else { "" };
        output::line(format!("out  {path} ({}{linked})", exclusion.reason))?;
    }
    let files = text::count(listing.files as usize, "file");
    output::note(format!("{files}, {}", HumanBytes(listing.bytes)));
    Ok(())
}

fn print_differences(differences: &Differences) -> Result<()> {
    for (path, change) in &differences.changes {
        output::line(format!("{change} {}", on_one_line(path)))?;
    }
    output::flush()?;
    let files = text::count(differences.changes.len(), "file");
    let snapshot = differences.snapshot.display();
    output::note(format!("{files} changed since {snapshot}"));
    Ok(())
}

fn on_one_line(path: &Path) -> String {
    text::single_line(&paths::text(path))
}

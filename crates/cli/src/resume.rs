//! `slurm-resume`: describe the job that continues an ended one.

use std::process::ExitCode;

use anyhow::Result;
use slurmline_core::options::flags::{Flags, JobFlags};
use slurmline_core::{paths, usage_error};
use slurmline_jobs::resume::{ResumeOptions, Resumer};

use crate::output;
use crate::pipe::Format;
use crate::selection::Selection;
use crate::settings::Sources;
use crate::submit::{self, SubmitArgs};

/// Print the record of the job that continues each ended one from its newest complete checkpoint
#[derive(clap::Parser)]
#[command(
    name = "slurm-resume",
    version,
    args_override_self = true,
    after_help = "\
The options of slurm-submit are taken too, and go into the records.

Example:
  slurm-resume 4242 | slurm-submit -t 3d"
)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Another command to continue with
    #[arg(last = true)]
    command: Vec<String>,
    /// Queue the jobs at once, and print their ids
    #[arg(long)]
    submit: bool,
    /// Resume a job that finished, has been resumed before, or had another Python environment
    #[arg(long)]
    force: bool,
    /// Start from zero if there is no checkpoint
    #[arg(long)]
    fresh: bool,
    /// Continue in the old run directory
    #[arg(long, conflicts_with = "carry")]
    in_place: bool,
    /// Also bring back the jobs that were cancelled because they waited for these
    #[arg(long)]
    with_dependents: bool,

    /// Also copy these files of the old run directory; repeatable
    #[arg(long, value_name = "GLOB")]
    carry: Vec<String>,
    /// Give one of the command's options a new value, as in --replace=--lr=0.1; repeatable
    #[arg(long, value_name = "OPTION=VALUE", allow_hyphen_values = true)]
    replace: Vec<String>,
    /// Take the checkpoint from this directory; needed for a job that slurmline did not start
    #[arg(long, value_name = "DIR")]
    from: Option<String>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    flags: JobFlags<true>,
}

/// Runs `slurm-resume`.
pub fn run(args: Args) -> Result<ExitCode> {
    let has_sources = args.sources.config.is_some() || !args.sources.profile.is_empty();
    if has_sources && !args.submit {
        usage_error!(
            "--profile and --config act when a job is submitted",
            hint = "add --submit, or give them to slurm-submit"
        );
    }
    let cwd = paths::current_dir()?;
    let options = ResumeOptions {
        command: args.command,
        replace: args.replace,
        flags: args.flags.check(&cwd)?,
        force: args.force,
        fresh: args.fresh,
        in_place: args.in_place,
        with_dependents: args.with_dependents,
        carry: args.carry,
        from: args.from.map(|dir| paths::absolute(&dir, &cwd)),
        name_only: !args.submit && args.format.get == ["name"],
    };
    let resumer = Resumer::new(options, &output::Stderr)?;
    let records = resumer.records(args.selection.find()?)?;

    if args.submit {
        let submit_args = SubmitArgs {
            sources: args.sources,
            format: args.format,
            ..SubmitArgs::default()
        };
        // The flags are in the records already.
        return submit::submit(records, Flags::default(), &submit_args);
    }
    args.format.print(&records)?;
    Ok(ExitCode::SUCCESS)
}

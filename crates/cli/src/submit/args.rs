//! The arguments of `slurm-submit`.

use slurmline_core::options::flags::JobFlags;

use crate::pipe::Format;
use crate::settings::{SUBMISSION_HEADING, Sources};

/// Queue jobs, on Slurm or on this machine, and print an id for each
#[derive(clap::Parser)]
#[command(
    name = "slurm-submit",
    version,
    args_override_self = true,
    after_help = "\
Every option of sbatch is taken too.

Examples:
  slurm-submit job.sbatch
  slurm-submit -J dino -N 2 --gpus-per-node 8 -t 2d python main_dino.py --output_dir {run_dir}"
)]
pub struct Args {
    /// Read records from stdin even though there is a command
    #[arg(id = "dash", value_name = "-")]
    pub(super) input: Vec<String>,
    /// The training command, or an sbatch script; takes placeholders such as {run_dir}
    #[arg(last = true)]
    pub(super) command: Vec<String>,
    #[command(flatten)]
    pub(super) submit: SubmitArgs,
    /// Run this line of sh as a batch script
    #[arg(long, value_name = "LINE", conflicts_with = "command", hide_short_help = true, help_heading = SUBMISSION_HEADING)]
    pub(super) wrap: Option<String>,
    /// Do nothing if stdin is empty, rather than fail
    #[arg(long, hide_short_help = true, help_heading = SUBMISSION_HEADING)]
    pub(super) allow_empty: bool,
    /// Accepted for those who are used to Cargo; --bin makes a release build anyway
    #[arg(long, hide = true, conflicts_with = "debug")]
    release: bool,
    /// Submit the record that `slurm-resume JOB` prints
    #[arg(long, hide = true, value_name = "JOB", conflicts_with = "dash")]
    pub(super) resume_job: Option<String>,
}

// How jobs are submitted, wherever their records come from. A doc comment here would replace the
// program's help text.
#[derive(clap::Args, Default)]
pub struct SubmitArgs {
    #[command(flatten)]
    pub flags: JobFlags,
    #[command(flatten)]
    pub sources: Sources,
    /// If the same job is live or has finished, print its id and queue nothing
    #[arg(long, help_heading = SUBMISSION_HEADING)]
    pub once: bool,

    /// Print the batch script and write nothing
    #[arg(long, help_heading = SUBMISSION_HEADING)]
    pub dry_run: bool,
    /// Ask Slurm when the job would start, and queue nothing
    #[arg(long, hide_short_help = true, help_heading = SUBMISSION_HEADING)]
    pub test_only: bool,
    /// Skip the checks of the command, its files and the run root
    #[arg(long, hide_short_help = true, help_heading = SUBMISSION_HEADING)]
    pub no_check: bool,
    /// Wait for the jobs, and exit as slurm-wait does
    #[arg(long, short = 'W', help_heading = SUBMISSION_HEADING)]
    pub wait: bool,
    /// As --wait, with rank 0's log on stderr
    #[arg(long, help_heading = SUBMISSION_HEADING)]
    pub follow: bool,
    #[command(flatten)]
    pub format: Format,
}

impl SubmitArgs {
    /// Whether the program stays until the jobs have ended.
    pub fn waits(&self) -> bool {
        self.wait || self.follow
    }
}

//! The arguments that name existing jobs.

use anyhow::Result;
use slurmline_core::usage_error;
use slurmline_jobs::job_ref::JobRef;
use slurmline_jobs::lookup::{Finder, Found};

use crate::{output, pipe};

// The jobs that a program acts on. A doc comment here would replace the program's help text.
#[derive(clap::Args)]
pub struct Selection {
    /// 4242, 4242_7, local-3, a run directory, `last`, or - for ids or records on stdin
    #[arg(value_name = "JOB")]
    pub jobs: Vec<String>,
    /// Do nothing if stdin is empty, rather than fail
    #[arg(long)]
    pub allow_empty: bool,
}

impl Selection {
    /// The jobs, each with how it was named. With no argument, stdin names them.
    pub fn find(&self) -> Result<Vec<Found>> {
        let mut finder = Finder::new(&output::Stderr);
        let read_stdin = || pipe::stdin(self.allow_empty);
        if !self.jobs.is_empty() {
            return finder.find_all(&self.jobs, &read_stdin);
        }
        if !pipe::stdin_is_piped() {
            usage_error!(
                "no job was named",
                hint = "give an id, a run directory or `last`; `slurm-status` lists jobs"
            );
        }
        finder.find_all(&["-".to_owned()], &read_stdin)
    }

    /// The jobs alone.
    pub fn jobs(&self) -> Result<Vec<JobRef>> {
        Ok(self.find()?.into_iter().map(|found| found.job).collect())
    }
}

//! Starting the wrappers as a step of a Slurm job.

use std::path::PathBuf;

use anyhow::Result;
use slurmline_core::paths;
use slurmline_core::run::Run;
use slurmline_slurm::allocation::Layout;
use slurmline_slurm::srun;

use super::interface::{Started, StartedKind};
use crate::plan::{Plan, WrapperMode};

pub struct Step {
    pub layout: Layout,
    /// The program that each task starts.
    pub wrapper: PathBuf,
}

impl Step {
    pub fn start(&self, run: &Run, plan: &Plan, fail_if_busy: bool) -> Result<Started> {
        let settings = run.settings()?;
        let typed = settings.options.srun.iter();
        let mut options: Vec<_> = typed.map(|option| plan.expand(option)).collect();
        if fail_if_busy {
            options.push(srun::FAIL_IF_BUSY.to_owned());
        }
        let mut command = srun::command(settings, &self.layout, &options)?;
        command
            .arg(&self.wrapper)
            .args(WrapperMode::Slurm.arguments());
        // srun refuses to start in a directory that was removed.
        if std::env::current_dir().is_err() {
            command.current_dir(paths::existing(&run.job.spec.cwd));
        }
        Started::with_pipes(&mut command, StartedKind::Srun)
    }
}

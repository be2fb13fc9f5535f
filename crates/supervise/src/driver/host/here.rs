//! `--here`: a step in the allocation of the caller's shell, which is never touched itself.

use std::path::Path;

use anyhow::Result;
use slurmline_core::run::Run;
use slurmline_core::{paths, process};
use slurmline_slurm::allocation::{Allocation, AllocationState, RequeueError};

use super::foreground;
use super::interface::{Host, Started};
use super::step::Step;
use crate::machine::{Config, RestartAnswer, RestartRequest};
use crate::plan::Plan;

pub struct HereHost {
    run: Run,
    step: Step,
}

impl HereHost {
    pub fn new(allocation: &Allocation, run: &Run, wrapper: &Path) -> Result<Self> {
        let step = Step {
            layout: allocation.layout(run.settings()?)?,
            wrapper: wrapper.to_owned(),
        };
        Ok(Self {
            run: run.clone(),
            step,
        })
    }
}

impl Host for HereHost {
    fn task_count(&self) -> u32 {
        self.step.layout.tasks
    }

    /// Ctrl-C cancels the run.
    fn nodes(&self) -> String {
        paths::variable("SLURM_JOB_NODELIST").unwrap_or_default()
    }

    fn relays_console(&self) -> bool {
        true
    }

    fn adjust(&self, config: &mut Config) {
        foreground::run_once(config);
    }

    fn start_wrappers(&self, plan: &Plan, _fail_if_busy: bool) -> Result<Vec<Started>> {
        Ok(vec![self.step.start(&self.run, plan, false)?])
    }

    fn state(&self) -> AllocationState {
        AllocationState::Running {
            end: None,
            limit: None,
        }
    }

    fn restart(&self, _request: &RestartRequest) -> RestartAnswer {
        let why = "--here runs a job only once";
        RestartAnswer::Error(RequeueError::Forbidden(why.to_owned()))
    }

    // Slurm ends what a step leaves.
    fn end_leftovers(&self, _attempt: u32) {}

    fn end_all_processes(&self) {
        process::kill_and_reap_descendants(&[]);
    }
}

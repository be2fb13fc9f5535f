//! The debug back end: one task on the caller's terminal, so that a debugger can be used.

use std::io::IsTerminal;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::io::FdFlags;
use rustix::process::Signal;
use slurmline_core::process;
use slurmline_core::run::Cancel;
use slurmline_slurm::allocation::{AllocationState, RequeueError};

use super::interface::{Host, Started, StartedKind};
use crate::machine::{Config, Input, RestartAnswer, RestartRequest};
use crate::plan::{Plan, WrapperMode};
use crate::protocol::JobSignal;

/// Starts one wrapper in the caller's process group, with the caller's standard streams.
pub struct ForegroundHost {
    wrapper: PathBuf,
}

impl ForegroundHost {
    pub fn new(wrapper: &Path) -> Self {
        Self {
            wrapper: wrapper.to_owned(),
        }
    }
}

impl Host for ForegroundHost {
    fn task_count(&self) -> u32 {
        1
    }

    fn meaning_of(&self, signal: Signal) -> Input {
        match JobSignal::on_terminal(signal) {
            JobSignal::Term => Input::Cancel(Cancel::Now),
            other => Input::Signal(other),
        }
    }

    fn adjust(&self, config: &mut Config) {
        run_once(config);
    }

    fn start_wrappers(&self, _plan: &Plan, _fail_if_busy: bool) -> Result<Vec<Started>> {
        let (ours, theirs) = UnixStream::pair()?;
        // The wrapper inherits its end.
        rustix::io::fcntl_setfd(&theirs, FdFlags::empty())?;
        let socket = theirs.as_raw_fd();
        let mut command = Command::new(&self.wrapper);
        command.args(WrapperMode::Foreground { socket }.arguments());
        // In a pipe, stdout is for the job's id.
        if !std::io::stdout().is_terminal() {
            command.stdout(std::io::stderr().as_fd().try_clone_to_owned()?);
        }
        let child = command.spawn();
        Ok(vec![Started {
            child: child.with_context(|| format!("cannot run {}", self.wrapper.display()))?,
            kind: StartedKind::Wrapper { rank: 0 },
            orders: Box::new(ours.try_clone()?),
            reports: Box::new(ours),
        }])
    }

    fn state(&self) -> AllocationState {
        AllocationState::Running {
            end: None,
            limit: None,
        }
    }

    fn restart(&self, _request: &RestartRequest) -> RestartAnswer {
        let why = "the debug back end runs a job only once";
        RestartAnswer::Error(RequeueError::Forbidden(why.to_owned()))
    }

    /// After a cancel, a trainer may save, or stay in the debugger, for as long as it likes.
    fn kill_wait(&self) -> Option<Duration> {
        Some(Duration::MAX)
    }

    fn end_leftovers(&self, _attempt: u32) {
        self.end_all_processes();
    }

    fn end_all_processes(&self) {
        process::kill_and_reap_descendants(&[]);
    }
}

/// Someone who sits in a debugger wants no clock and no restart.
pub fn run_once(config: &mut Config) {
    config.time_limit = None;
    config.stall_timeout = None;
    config.trainer.log_check_interval = None;
    config.budget.max_timeouts = None;
    config.budget.retries = 0;
    config.budget.survives_infrastructure = false;
}

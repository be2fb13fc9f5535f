//! A supervisor on a machine with no scheduler. A node is a group of processes here.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use slurmline_core::clock;
use slurmline_core::job::Shape;
use slurmline_core::process::{self, Process};
use slurmline_core::run::Run;
use slurmline_jobs::local::gpus;
use slurmline_slurm::allocation::AllocationState;

use super::interface::{Host, Started, StartedKind};
use crate::machine::{RestartAnswer, RestartRequest};
use crate::plan::{Plan, WrapperMode};
use crate::writer;

/// Starts the wrappers as its own children, and restarts the job by resetting its clock.
pub struct LocalHost {
    shape: Shape,
    task_count: u32,
    wrapper: PathBuf,
    /// The time limit in seconds.
    limit: Option<f64>,
    period: Mutex<Period>,
    /// The processes that outlive an attempt: what `--setup` left running, as long as the job.
    setup_processes: Vec<Process>,
    /// Locked while wrappers start and while leftovers are killed, so that neither meets the other.
    latest_attempt: Mutex<u32>,
}

/// The time from one restart to the next.
struct Period {
    /// In seconds since the epoch.
    began_at: f64,
    restart_count: u32,
}

impl LocalHost {
    pub fn new(run: &Run, wrapper: &Path) -> Result<Self> {
        let settings = run.settings()?;
        let mut setup_processes = Vec::new();
        if process::reap().has_children {
            setup_processes.extend(process::descendants().iter().map(|child| child.process));
        }
        // A supervisor that replaces a killed one goes on counting.
        let mark = writer::latest_mark(&run.dir)?;
        let own_mark = mark.filter(|mark| mark.submission == run.submission.uuid);
        Ok(Self {
            shape: settings.shape,
            task_count: settings.task_count(),
            wrapper: wrapper.to_owned(),
            limit: settings.options.time.and_then(|time| time.limit()),
            period: Mutex::new(Period {
                began_at: clock::now(),
                restart_count: own_mark.map_or(0, |mark| mark.restart + 1),
            }),
            setup_processes,
            latest_attempt: Mutex::new(0),
        })
    }

    /// `gpus` are all of the job's, if they have to be shared out among its nodes.
    fn wrapper_command(&self, rank: u32, gpus: &[String]) -> Command {
        let node = rank / self.shape.tasks_per_node;
        let mode = WrapperMode::Local {
            rank,
            local_rank: rank % self.shape.tasks_per_node,
            node: match self.shape.nodes {
                1 => "localhost".to_owned(),
                _ => format!("localhost-{node}"),
            },
        };
        let mut command = Command::new(&self.wrapper);
        command.args(mode.arguments());
        let mut shares = gpus.chunks(self.shape.gpus_per_node.max(1) as usize);
        if let Some(share) = shares.nth(node as usize) {
            command.env(gpus::VARIABLE, share.join(","));
        }
        command
    }
}

impl Host for LocalHost {
    fn task_count(&self) -> u32 {
        self.task_count
    }

    fn restart_count(&self) -> u32 {
        lock(&self.period).restart_count
    }

    fn start_wrappers(&self, plan: &Plan, _fail_if_busy: bool) -> Result<Vec<Started>> {
        let mut latest_attempt = lock(&self.latest_attempt);
        *latest_attempt = plan.attempt;
        let mut gpus = Vec::new();
        if self.task_count > 1 && self.shape.nodes > 1 && self.shape.gpus_per_node > 0 {
            gpus = gpus::visible();
        }
        let mut wrappers = Vec::new();
        for rank in 0..self.task_count {
            let mut command = self.wrapper_command(rank, &gpus);
            wrappers.push(Started::with_pipes(
                &mut command,
                StartedKind::Wrapper { rank },
            )?);
        }
        Ok(wrappers)
    }

    fn state(&self) -> AllocationState {
        let began_at = lock(&self.period).began_at;
        AllocationState::Running {
            end: self.limit.map(|limit| began_at + limit),
            limit: self.limit,
        }
    }

    fn restart(&self, _request: &RestartRequest) -> RestartAnswer {
        let mut period = lock(&self.period);
        period.began_at = clock::now();
        period.restart_count += 1;
        RestartAnswer::InPlace
    }

    fn end_leftovers(&self, attempt: u32) {
        // A wrapper that was stuck can go long after the next attempt has started.
        let latest_attempt = lock(&self.latest_attempt);
        if *latest_attempt == attempt {
            process::kill_and_reap_descendants(&self.setup_processes);
        }
    }

    fn end_all_processes(&self) {
        process::kill_and_reap_descendants(&[]);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

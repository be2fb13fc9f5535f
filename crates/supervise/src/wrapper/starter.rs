//! Making a node ready for a trainer, and starting it. Staging alone can take an hour.

use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use fs_err as fs;
use slurmline_core::history::ProcessState;
use slurmline_core::placeholder::STAGE_PREFIX;
use slurmline_core::process::ProcessTree;
use slurmline_core::report::Reporter;
use slurmline_core::world::{Task, World};
use slurmline_core::{error, fail, files, fresh, paths, process};
use slurmline_jobs::owner;
use slurmline_slurm::task::Identity;

use super::machine::StartError;
use super::rank_log::RankLog;
use super::streams::Streams;
use super::{foreground, node_check};
use crate::inbox::spawn_thread;
use crate::plan::{self, NodePaths, Plan};
use crate::protocol::{Report, Roster, fit_in_report};
use crate::storage;

/// Some clients cannot be made to forget that a name did not exist, which they do after a minute.
const MAX_VISIBILITY_WAIT: Duration = Duration::from_secs(65);

const VISIBILITY_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// What a shell exits with for a command that it cannot find, and for one that it cannot run.
const NOT_FOUND_CODE: i32 = 127;
const NOT_RUNNABLE_CODE: i32 = 126;

/// The handle on the thread that starts the trainer.
///
/// The thread stays for as long as the wrapper does, because the trainer is set to die with it.
pub struct Starter(Sender<Request>);

enum Request {
    CheckNode(Roster),
    Prepare(Roster),
    Spawn,
    Describe,
    Note(String),
}

/// The answer to a request.
pub enum StarterEvent {
    Prepared(Result<(), StartError>),
    /// With the trainer's pid.
    Spawned(Result<u32, StartError>),
    /// One that goes straight to the supervisor.
    Report(Report),
}

/// The task that is to be started.
pub struct TaskSetup {
    pub plan: Arc<Plan>,
    pub identity: Identity,
    /// The trainer gets the wrapper's standard streams, and has no log.
    pub is_foreground: bool,
    pub reporter: Arc<dyn Reporter>,
    pub streams: Arc<Streams>,
}

impl Starter {
    pub fn start(setup: TaskSetup, tell: impl Fn(StarterEvent) + Send + 'static) -> Self {
        let (sender, requests) = mpsc::channel();
        spawn_thread(move || setup.serve(requests, tell));
        Self(sender)
    }

    pub fn check_node(&self, roster: Roster) {
        let _ = self.0.send(Request::CheckNode(roster));
    }

    /// Asks what the trainer is doing.
    pub fn describe(&self) {
        let _ = self.0.send(Request::Describe);
    }

    pub fn prepare(&self, roster: Roster) {
        let _ = self.0.send(Request::Prepare(roster));
    }

    /// Starts the trainer that was prepared last.
    pub fn spawn(&self) {
        let _ = self.0.send(Request::Spawn);
    }

    /// Adds a line to the rank's log, after those that were asked for before it.
    pub fn note(&self, message: String) {
        let _ = self.0.send(Request::Note(message));
    }
}

pub fn create_stop_file(plan: &Plan) -> Result<()> {
    Ok(fs::write(stop_file(plan)?, "")?)
}

impl TaskSetup {
    fn serve(&self, requests: Receiver<Request>, tell: impl Fn(StarterEvent)) {
        let mut log = RankLog::new(&self.plan, &self.identity);
        let mut prepared = None;
        for request in requests {
            match request {
                Request::CheckNode(roster) => {
                    // The check may be in the copy of the code. If that stays out of sight, the
                    // check or the trainer's start fails and says so.
                    let _ = self.wait_until_visible();
                    tell(StarterEvent::Report(Report::Checking));
                    let result = self.check_node(&roster, &mut log);
                    let result = result.map_err(|it| fit_in_report(&error::one_line(&it)));
                    tell(StarterEvent::Report(Report::Checked(result)));
                }
                Request::Prepare(roster) => {
                    let result = self.prepare(&roster, &mut log);
                    self.log_failure(&mut log, &result);
                    let answer = result.as_ref().map(drop).map_err(StartError::clone);
                    prepared = result.ok();
                    tell(StarterEvent::Prepared(answer));
                }
                Request::Spawn => {
                    if let Some(command) = prepared.take() {
                        let result = spawn(command);
                        self.log_failure(&mut log, &result);
                        tell(StarterEvent::Spawned(result));
                    }
                }
                Request::Describe => tell(StarterEvent::Report(Report::Described {
                    last_output: log.last_output(),
                    state: most_telling_state(&process::descendants()),
                })),
                Request::Note(message) if self.is_foreground => self.reporter.warn(&message),
                // A full disk must not get in the way of the signal that this is about.
                Request::Note(message) => drop(log.note(&message)),
            }
        }
    }

    fn check_node(&self, roster: &Roster, log: &mut RankLog) -> Result<()> {
        let line = self.plan.node_check.as_deref().unwrap_or_default();
        let mut command = plan::shell_command(line, &self.plan, &self.world(roster))?;
        if self.is_foreground || self.plan.console.is_some() {
            command = foreground::adapt(command, &self.plan);
        }
        node_check::run(command, log)
    }

    fn prepare(&self, roster: &Roster, log: &mut RankLog) -> Result<Command, StartError> {
        self.wait_until_visible().map_err(lasting_error)?;
        let node_paths = self.stage().map_err(lasting_error)?;
        let command = plan::trainer_command(&self.plan, &self.world(roster), &node_paths);
        let mut command = command.map_err(lasting_error)?;
        self.check_working_dir(&command).map_err(run_dir_error)?;
        if self.is_foreground {
            return Ok(foreground::adapt(command, &self.plan));
        }
        if self.plan.console.is_some() {
            command = foreground::adapt(command, &self.plan);
        }
        let file = log.open_for_trainer().map_err(run_dir_error)?.into();
        let connected = self
            .streams
            .connect(&mut command, file, &self.plan, self.identity.rank);
        connected.map_err(run_dir_error)?;
        Ok(command)
    }

    /// Waits until this node sees what the supervisor has made on another.
    fn wait_until_visible(&self) -> Result<()> {
        let plan = &self.plan;
        let code_dir = plan
            .code_dir
            .iter()
            .filter(|dir| dir.starts_with(&plan.run_dir));
        let deadline = Instant::now() + MAX_VISIBILITY_WAIT;
        for path in [&plan.run_dir]
            .into_iter()
            .chain(code_dir)
            .chain(&plan.checkpoint)
        {
            while !fresh::exists(path) {
                if Instant::now() > deadline {
                    fail!(
                        "{} cannot see {}",
                        paths::hostname(),
                        path.display(),
                        hint = "put --run-dir on a file system that all nodes share"
                    );
                }
                std::thread::sleep(VISIBILITY_CHECK_INTERVAL);
            }
        }
        plan.watch_list.refresh_checkpoints();
        Ok(())
    }

    fn stage(&self) -> Result<NodePaths> {
        let plan = &self.plan;
        let mut node_paths = NodePaths::new();
        if !plan.uses_stop_file && plan.stages.is_empty() {
            return Ok(node_paths);
        }
        let scratch = plan.scratch();
        if self.identity.local_rank == 0
            && let Some(base) = scratch.base()
        {
            owner::remove_stale(base, &plan.owner);
        }
        if plan.uses_stop_file {
            node_paths.insert("stop_file".to_owned(), paths::text(&stop_file(plan)?));
        }
        for (name, source) in &plan.stages {
            let copy = scratch.stage(source, &*self.reporter)?;
            node_paths.insert(format!("{STAGE_PREFIX}{name}"), paths::text(&copy));
        }
        Ok(node_paths)
    }

    fn world(&self, roster: &Roster) -> World {
        let nodes = &roster.nodes;
        let node_rank = nodes
            .iter()
            .position(|node| node.name == self.identity.node);
        let node_rank = node_rank.unwrap_or(0);
        World {
            nodes: nodes.len() as u32,
            size: Some(nodes.iter().map(|node| node.tasks).sum()),
            master_addr: roster.master_addr.clone(),
            master_port: roster.master_port,
            per_node: self.plan.per_node,
            task: Some(Task {
                rank: self.identity.rank,
                local_rank: self.local_rank(),
                node_rank: node_rank as u32,
                local_size: nodes.get(node_rank).map_or(1, |node| node.tasks),
            }),
        }
    }

    /// Trainers pick their device by this, so it has to be one that they can see.
    fn local_rank(&self) -> u32 {
        if !self.plan.binds_gpus {
            return self.identity.local_rank;
        }
        let devices = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]
            .into_iter()
            .find_map(paths::variable);
        match devices {
            Some(devices) => self.identity.local_rank % devices.split(',').count() as u32,
            None => self.identity.local_rank,
        }
    }

    /// A working directory inside the run directory is created. Any other has to exist.
    fn check_working_dir(&self, command: &Command) -> Result<()> {
        let Some(dir) = command.get_current_dir() else {
            return Ok(());
        };
        if dir.starts_with(&self.plan.run_dir) {
            fs::create_dir_all(dir)?;
        } else if !files::optional(fresh::metadata(dir))?.is_some_and(|it| it.is_dir()) {
            fail!(
                "{} has no directory {}",
                paths::hostname(),
                dir.display(),
                hint = "submit from a shared file system, or add --snapshot"
            );
        }
        Ok(())
    }

    /// Adds the reason why the trainer does not start to its log, unless it is tried again.
    fn log_failure<T>(&self, log: &mut RankLog, result: &Result<T, StartError>) {
        if let Err(failure) = result
            && !failure.may_pass
            && !self.is_foreground
        {
            // The reason also goes to the supervisor, and into the history.
            let _ = log.note(&failure.message);
        }
    }
}

fn spawn(mut command: Command) -> Result<u32, StartError> {
    process::die_with_parent(&mut command);
    match command.spawn() {
        Ok(child) => Ok(child.id()),
        Err(error) => Err(StartError {
            code: match error.kind() {
                io::ErrorKind::NotFound => NOT_FOUND_CODE,
                _ => NOT_RUNNABLE_CODE,
            },
            message: format!("cannot run {}: {error}", command.get_program().display()),
            may_pass: false,
        }),
    }
}

fn most_telling_state(trees: &[ProcessTree]) -> ProcessState {
    let state =
        |it: &ProcessTree| ProcessState::of_letter(it.state).max(most_telling_state(&it.children));
    trees
        .iter()
        .map(state)
        .max()
        .unwrap_or(ProcessState::Sleeping)
}

fn stop_file(plan: &Plan) -> Result<PathBuf> {
    Ok(plan.scratch().create()?.stop_file(plan.attempt))
}

fn lasting_error(failure: anyhow::Error) -> StartError {
    StartError {
        code: 1,
        message: error::one_line(&failure),
        may_pass: false,
    }
}

fn run_dir_error(failure: anyhow::Error) -> StartError {
    StartError {
        may_pass: storage::may_pass(&failure),
        ..lasting_error(failure)
    }
}

//! The state of a simulation: what is really so, whatever the supervisor believes.
//!
//! All times are in seconds from the job's first start.

use std::fmt;

use fastrand::Rng;
use slurmline_core::history::{self, EndCause, Outcome};
use slurmline_core::run::Cancel;
use slurmline_slurm::state::{JobState, Reason};
use slurmline_supervise::machine::{self, MpiAbort, PhaseName};
use slurmline_supervise::wrapper::machine as wrapper;
use slurmline_supervise::wrapper::watch::Tracker;

use crate::agenda::Agenda;
use crate::event::{AllocationId, Event, StepId, TaskId};
use crate::scenario::Scenario;

/// The wall clock at the job's first start.
pub const EPOCH: f64 = 1_800_000_000.0;

pub struct World {
    pub scenario: Scenario,
    pub now: f64,
    pub rng: Rng,
    pub agenda: Agenda<Event>,
    pub job: SlurmJob,
    pub disk: Disk,
    pub allocations: Vec<Allocation>,
    pub steps: Vec<Step>,
    /// The first invariant that was broken.
    pub violation: Option<String>,
    pub trace: Option<Vec<String>>,
}

/// The job as the controller has it.
#[derive(Debug)]
pub struct SlurmJob {
    /// The state under COMPLETING.
    pub state: JobState,
    pub is_completing: bool,
    pub reason: Reason,
    pub was_preempted: bool,
    pub restarts: u32,
    pub limit: f64,
    pub end: f64,
    pub controller_down_until: f64,
    /// When a cancel by the user took effect.
    pub cancelled_at: Option<f64>,
    pub node_bounce: Option<NodeBounce>,
    /// It has submitted the job that continues it. That takes its place here once it has ended.
    pub has_successor: bool,
    pub excluded_nodes: Vec<String>,
    /// The jobs that wait for it will start whatever Slurm calls its end.
    pub has_released_dependents: bool,
}

/// A node that failed and came straight back, and may still harm the next step.
#[derive(Clone, Copy, Debug)]
pub struct NodeBounce {
    pub at: f64,
    /// Its slurmstepd has outlived srun, and will kill the next step whenever that starts.
    pub stepd_lingers: bool,
}

/// The run directory.
#[derive(Debug, Default)]
pub struct Disk {
    pub attempts: Vec<history::Attempt>,
    pub exclusions: Vec<history::Exclusion>,
    pub outcome: Option<Outcome>,
    pub cancel_mark: Option<Cancel>,
    pub mark: Option<Mark>,
    /// How many seconds of training the newest checkpoint holds.
    pub checkpoint: Option<u64>,
    pub last_good_copy: Option<u64>,
    pub last_write: Option<f64>,
    pub is_latest_cut: bool,
    pub is_training_finished: bool,
    pub errors_until: f64,
    pub longest_outage: u64,
}

/// A writer mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub restart: u32,
    pub attempt: u32,
    pub has_ended: bool,
}

/// One start of the batch script.
#[derive(Default)]
pub struct Allocation {
    pub restart: u32,
    /// The node of each rank.
    pub nodes: Vec<u32>,
    pub started_at: f64,
    pub supervisor: Option<Process<machine::Machine>>,
    /// The supervisor's phase, and since when it is in it.
    pub phase: Option<(PhaseName, f64)>,
    /// Its processes do nothing until this time.
    pub frozen_until: f64,
    /// Its nodes reach neither each other nor the controller until this time.
    pub cut_off_until: f64,
    /// Its supervisor was killed, and the guard is about to start another.
    pub awaits_supervisor: bool,
    /// The latest mark that its supervisor has set, and when superseded trainers are surely dead.
    pub own_mark: Option<Mark>,
    pub may_prepare_at: f64,
    /// Slurm has given its nodes up, and sends them no signals.
    pub is_abandoned: bool,
    /// Why Slurm ended it, and when.
    pub teardown: Option<(EndCause, f64)>,
    /// The earliest end that it ever had.
    pub earliest_end: f64,
    pub checkpoint_at_start: Option<u64>,
    pub facts: AllocationFacts,
}

/// What happened in an allocation that the invariants ask about.
#[derive(Debug, Default)]
pub struct AllocationFacts {
    pub was_preempted: bool,
    pub lost_a_node: bool,
    /// The controller was slow or failed at some time.
    pub missed_an_answer: bool,
    /// The controller was slow or failed after the supervisor had first asked for a restart.
    pub had_trouble_restarting: bool,
    /// The number of the latest attempt that its supervisor has begun.
    pub last_attempt: Option<u32>,
    /// The controller has told the supervisor its end time, so that is no longer a guess.
    pub has_heard_end: bool,
    /// When a grace time began that the controller has not yet told the supervisor of.
    pub unexplained_grace_since: Option<f64>,
    pub had_disk_trouble: bool,
    pub had_slow_disk: bool,
    /// The batch script is gone, and with it the supervisor.
    pub script_was_killed: bool,
    /// A supervisor, srun or a wrapper was killed, and the batch script lives on.
    pub lost_a_process: bool,
    pub asked_for_restart: bool,
    pub decided_outcome: bool,
    pub exit_code_tells_outcome: bool,
    pub knows_it_is_superseded: bool,
    /// When srun said that Slurm would start no step.
    pub nodes_busy_at: Option<f64>,
    /// That is not because the step before is still being cleared.
    pub gets_no_step: bool,
}

/// One srun, with its tasks.
pub struct Step {
    pub allocation: AllocationId,
    pub attempt: u32,
    pub mark: Mark,
    pub is_superseded: bool,
    pub is_srun_alive: bool,
    pub tasks_start_at: f64,
    pub tasks: Vec<Task>,
    /// When the ranks began to train, and from which checkpoint.
    pub training_began: Option<(f64, u64)>,
    /// When the first rank stopped training.
    pub training_ended_at: Option<f64>,
    pub periodic_save: Option<PeriodicSave>,
    /// How many of those were completed.
    pub periodic_saves: u32,
    pub is_hung: bool,
    /// A fault of the job's own has struck, so that a crash is a true cause.
    pub has_own_fault: bool,
    /// A trainer has failed because it could not write.
    pub met_disk_error: bool,
    /// What a rank's log says of `MPI_Abort`.
    pub mpi_abort: Option<MpiAbort>,
    /// When srun's latest line reaches the supervisor.
    pub last_notice_at: f64,
}

/// A save that the trainer makes unasked, while it is being written.
#[derive(Clone, Copy)]
pub struct PeriodicSave {
    /// How many seconds of training it holds.
    pub position: u64,
    pub began_at: f64,
    pub ends_at: f64,
}

#[derive(Default)]
pub struct Task {
    pub wrapper: Option<Process<wrapper::Machine>>,
    pub tracker: Option<Process<Tracker>>,
    /// The files of a save that its trainer has open.
    pub open_files: Vec<&'static str>,
    /// srun knows that it has ended.
    pub is_gone: bool,
    /// Nothing passes between it and srun.
    pub is_cut_off: bool,
    pub trainer: TrainerState,
    pub has_shell: bool,
    /// When the latest order reaches the wrapper, and when its latest report reaches the
    /// supervisor. A pipe delays, and does not reorder.
    pub last_order_at: f64,
    pub last_report_at: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TrainerState {
    #[default]
    NotStarted,
    Importing,
    Training,
    /// It was asked to save, and is done at this time.
    Saving(f64),
    Stuck,
    Exiting,
    Gone,
}

/// A running machine.
pub struct Process<M> {
    pub machine: M,
    pub started_at: f64,
    /// When the earliest tick that is on the agenda is due.
    pub tick_at: Option<f64>,
}

impl AllocationFacts {
    pub fn on_controller_trouble(&mut self) {
        self.missed_an_answer = true;
        self.had_trouble_restarting |= self.asked_for_restart;
    }
}

impl Step {
    /// From which second of the training it trained, and up to which.
    pub fn trained(&self) -> Option<(u64, f64)> {
        let (began_at, from) = self.training_began?;
        Some((from, from as f64 + self.training_ended_at? - began_at))
    }
}

impl TrainerState {
    pub fn is_alive(self) -> bool {
        !matches!(self, Self::NotStarted | Self::Gone)
    }
}

impl World {
    pub fn new(scenario: Scenario, trace: Option<Vec<String>>) -> Self {
        Self {
            now: 0.0,
            // The scenario was drawn from the same seed, and must not repeat in the delays.
            rng: Rng::with_seed(!scenario.seed),
            agenda: Agenda::default(),
            job: SlurmJob {
                state: JobState::Pending,
                is_completing: false,
                reason: Reason::None,
                was_preempted: false,
                restarts: 0,
                limit: scenario.job.time_limit as f64,
                end: 0.0,
                controller_down_until: 0.0,
                cancelled_at: None,
                node_bounce: None,
                has_successor: false,
                excluded_nodes: Vec::new(),
                has_released_dependents: false,
            },
            disk: Disk::default(),
            allocations: Vec::new(),
            steps: Vec::new(),
            violation: None,
            scenario,
            trace,
        }
    }

    pub fn after(&mut self, delay: f64, event: Event) {
        self.agenda.add(self.now + delay, event);
    }

    /// Lets `event` happen at a random time within `longest`.
    pub fn within(&mut self, longest: f64, event: Event) {
        let delay = self.between(0.0, longest);
        self.after(delay, event);
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.rng.f64()
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.f64() < probability
    }

    pub fn task(&mut self, id: TaskId) -> &mut Task {
        &mut self.steps[id.step].tasks[id.rank]
    }

    pub fn tasks_of(&self, step: StepId) -> impl Iterator<Item = TaskId> + use<> {
        (0..self.steps[step].tasks.len()).map(move |rank| TaskId { step, rank })
    }

    /// The latest step of an allocation.
    pub fn step_of(&self, allocation: AllocationId) -> Option<StepId> {
        self.steps
            .iter()
            .rposition(|step| step.allocation == allocation)
    }

    /// The allocation in which the controller has the job running.
    pub fn running_allocation(&self) -> Option<AllocationId> {
        (self.job.state == JobState::Running).then(|| self.allocations.len() - 1)
    }

    /// Whether an allocation that came after this one has taken the run directory.
    pub fn is_superseded(&self, id: AllocationId) -> bool {
        let mark = self.disk.mark;
        mark.is_some_and(|mark| mark.restart > self.allocations[id].restart)
    }

    /// Adds a line to the trace, if one is kept.
    pub fn note(&mut self, line: fmt::Arguments<'_>) {
        let Some(trace) = &mut self.trace else {
            return;
        };
        // A request that is repeated, and its answer, are shown once.
        let line = line.to_string();
        if !trace
            .iter()
            .rev()
            .take(2)
            .any(|earlier| earlier.ends_with(&line))
        {
            trace.push(format!("{:9.3}  {line}", self.now));
        }
    }

    pub fn violate(&mut self, rule: String) {
        self.note(format_args!("VIOLATION: {rule}"));
        self.violation.get_or_insert(rule);
    }
}

impl<M> Process<M> {
    pub fn new(machine: M, now: f64) -> Self {
        Self {
            machine,
            started_at: now,
            tick_at: None,
        }
    }

    /// The time to give to the machine.
    pub fn clock(&self, now: f64) -> slurmline_supervise::Now {
        slurmline_supervise::Now {
            monotonic: std::time::Duration::from_secs_f64((now - self.started_at).max(0.0)),
            wall: EPOCH + now,
        }
    }

    /// When to put a new tick on the agenda, for a machine that wants to sleep for `sleep`.
    pub fn next_tick(&mut self, now: f64, sleep: Option<std::time::Duration>) -> Option<f64> {
        self.tick_at.take_if(|at| *at <= now);
        // No real timer is exact, and one that fired a rounding error early would fire for ever.
        let wanted = now + sleep?.as_secs_f64() + 1e-4;
        if self.tick_at.is_some_and(|at| at <= wanted) {
            return None;
        }
        self.tick_at = Some(wanted - 1e-6);
        Some(wanted)
    }
}

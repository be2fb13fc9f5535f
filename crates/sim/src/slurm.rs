//! The model of Slurm's controller and of how it ends an allocation.
//!
//! It answers queries with squeue's columns, and the product's own code reads those.

use std::time::Duration;

use rustix::process::Signal;
use slurmline_core::history::EndCause;
use slurmline_slurm::allocation::{
    AllocationState, Avoidance, RequeueError, RequeueScope, StateRow,
};
use slurmline_slurm::srun::Notice;
use slurmline_slurm::state::{JobState, Reason};
use slurmline_supervise::machine::{Input, RestartAnswer};
use slurmline_supervise::protocol::JobSignal;
use slurmline_supervise::wrapper::machine::Input as WrapperInput;

use crate::event::{
    AllocationId, Event, SlurmEvent, SlurmRequest, SrunEvent, StepId, TrainerEvent,
};
use crate::world::{Allocation, EPOCH, World};
use crate::{nodes, srun, supervisor, wrapper};

/// The controller looks at time limits only this often.
const LIMIT_CHECK_PERIOD: f64 = 30.0;

/// The longest time from the controller's decision until a process has the signal.
const SIGNAL_DELAY: f64 = 0.2;

pub fn handle(world: &mut World, event: SlurmEvent) {
    let running = world.running_allocation();
    match event {
        SlurmEvent::StartJob => start_job(world),
        SlurmEvent::CheckLimit(id) if running == Some(id) => check_limit(world, id),
        SlurmEvent::EndGraceTime(id) if running == Some(id) => {
            take_nodes(world, EndCause::Preempted)
        }
        SlurmEvent::NoticeDeadNode(id) if running == Some(id) => {
            take_nodes(world, EndCause::NodeFailure);
        }
        SlurmEvent::RequeueByTrainer(id) if running == Some(id) => {
            let _ = requeue(world, RequeueScope::OnlyIfRunning);
        }
        SlurmEvent::ScriptExited(id, code) if running == Some(id) => {
            world.job.state = if code == 0 {
                JobState::Completed
            } else {
                JobState::Failed
            };
            tear_down(world, id, EndCause::Finished);
        }
        SlurmEvent::ScriptExited(id, _) | SlurmEvent::CheckCompletion(id) => complete(world, id),
        SlurmEvent::KillWaitIsOver(id) => kill_all(world, id),
        SlurmEvent::NodesReturn(id) => on_nodes_return(world, id),
        SlurmEvent::ReplaceSupervisor(id) => supervisor::replace(world, id),
        SlurmEvent::Request(id, request) => serve(world, id, request),
        _ => {}
    }
}

/// Ends the running allocation, and requeues the job if the site allows that.
pub fn take_nodes(world: &mut World, cause: EndCause) {
    let Some(id) = world.running_allocation() else {
        return;
    };
    if cause != EndCause::NodeFailure {
        // The supervisor guards only the restart that follows a node failure directly.
        world.job.node_bounce = None;
    }
    world.job.was_preempted |= cause == EndCause::Preempted;
    if world.scenario.site.allows_requeue {
        world.job.state = JobState::Pending;
        world.job.restarts += 1;
    } else if cause == EndCause::Preempted {
        world.job.state = JobState::Preempted;
    } else {
        world.job.state = JobState::NodeFail;
    }
    tear_down(world, id, cause);
}

/// `scontrol requeue`.
pub fn requeue(world: &mut World, scope: RequeueScope) -> Result<(), RequeueError> {
    if !world.scenario.site.allows_requeue || world.scenario.site.is_local {
        return Err(RequeueError::Forbidden("presently disabled".to_owned()));
    }
    if world.job.state == JobState::Running {
        take_nodes(world, EndCause::Requeued);
    } else if scope == RequeueScope::EvenIfEnded && world.job.state != JobState::Pending {
        world.job.state = JobState::Pending;
        world.job.restarts += 1;
        if !world.job.is_completing {
            schedule_start(world);
        }
    }
    Ok(())
}

/// `scancel`. False if the job had ended.
pub fn cancel(world: &mut World) -> bool {
    let running = world.running_allocation();
    if running.is_none() && world.job.state != JobState::Pending {
        return false;
    }
    world.job.state = JobState::Cancelled;
    world.job.reason = Reason::None;
    if let Some(id) = running {
        tear_down(world, id, EndCause::Cancelled);
    }
    true
}

/// Sends TERM to the tasks of a step, and to all below them where Slurm signals whole trees.
pub fn term_tasks(world: &mut World, step: StepId) {
    for id in world.tasks_of(step) {
        let delay = world.between(0.0, SIGNAL_DELAY);
        world.after(
            delay,
            Event::Wrapper(id, WrapperInput::Signal(JobSignal::Term)),
        );
        if world.scenario.site.signals_whole_tree {
            world.after(delay, Event::Trainer(id, TrainerEvent::ShellSignal));
            world.after(
                delay,
                Event::Trainer(id, TrainerEvent::Signal(Signal::TERM)),
            );
        }
    }
}

/// Schedules the early `--signal`, and the check that enforces the job's current end.
pub fn watch_limit(world: &mut World, id: AllocationId) {
    let allocation = &mut world.allocations[id];
    allocation.earliest_end = allocation.earliest_end.min(world.job.end);
    if world.scenario.site.is_local {
        return;
    }
    let warning_time = world
        .scenario
        .job
        .warn
        .map_or(world.job.limit / 4.0, |warn| warn as f64);
    let early = world.job.end - warning_time - world.between(0.0, LIMIT_CHECK_PERIOD);
    let warning = Event::Supervisor(id, Input::Signal(JobSignal::Warning));
    world.agenda.add(early.max(world.now + 0.001), warning);
    let check_at = world.job.end.max(world.now) + world.between(0.0, LIMIT_CHECK_PERIOD);
    world
        .agenda
        .add(check_at, Event::Slurm(SlurmEvent::CheckLimit(id)));
}

fn start_job(world: &mut World) {
    if world.job.state != JobState::Pending {
        return;
    }
    let id = world.allocations.len();
    world.note(format_args!("slurm: starts allocation {id}"));
    world.job.state = JobState::Running;
    world.job.reason = Reason::None;
    world.job.was_preempted = false;
    world.job.has_successor = false;
    world.job.end = world.now + world.job.limit;
    let nodes = nodes::allocate(world);
    world.allocations.push(Allocation {
        nodes,
        restart: world.job.restarts,
        started_at: world.now,
        earliest_end: world.job.end,
        checkpoint_at_start: world.disk.checkpoint,
        ..Allocation::default()
    });
    watch_limit(world, id);
    supervisor::start(world, id);
}

fn check_limit(world: &mut World, id: AllocationId) {
    if world.now >= world.job.end && !world.job.was_preempted {
        world.job.state = JobState::Timeout;
        world.job.reason = Reason::TimeLimit;
        tear_down(world, id, EndCause::Timeout);
    }
}

/// TERM to the script and to every step, and KILL after `KillWait`.
fn tear_down(world: &mut World, id: AllocationId, cause: EndCause) {
    world.note(format_args!("slurm: ends allocation {id} ({cause})"));
    world.job.is_completing = true;
    let allocation = &mut world.allocations[id];
    allocation.teardown = Some((cause, world.now));
    if allocation.is_abandoned {
        complete(world, id);
        return;
    }
    // A suspended job is continued first, and its processes go on where they were.
    let wakes_in = (allocation.frozen_until - world.now).max(0.0);
    let kill_wait = world.scenario.site.kill_wait as f64;
    world.after(
        wakes_in + kill_wait,
        Event::Slurm(SlurmEvent::KillWaitIsOver(id)),
    );
    world.within(
        SIGNAL_DELAY,
        Event::Supervisor(id, Input::Signal(JobSignal::Term)),
    );
    world.after(0.0, Event::Slurm(SlurmEvent::CheckCompletion(id)));
    let Some(step) = world.step_of(id) else {
        return;
    };
    match cause {
        EndCause::Cancelled | EndCause::Finished => srun::say(world, step, Notice::StepSignalled),
        _ => srun::say(world, step, Notice::Cause(cause)),
    }
    term_tasks(world, step);
    if world.scenario.site.signals_whole_tree {
        // srun gets the TERM too, and kills its tasks at once.
        world.within(SIGNAL_DELAY, Event::Srun(step, SrunEvent::KillTasks));
    }
}

/// An srun that finds its step gone cancels it, by a number that a later step has too. Slurm then
/// tells the nodes to kill what is left of the job.
fn on_nodes_return(world: &mut World, id: AllocationId) {
    let has_srun = world
        .step_of(id)
        .is_some_and(|step| world.steps[step].is_srun_alive);
    let latest = world.steps.len().saturating_sub(1);
    if has_srun && world.steps[latest].allocation != id {
        world.after(0.0, Event::Srun(latest, SrunEvent::StaleKill));
    }
    world.within(60.0, Event::Slurm(SlurmEvent::KillWaitIsOver(id)));
}

fn kill_all(world: &mut World, id: AllocationId) {
    supervisor::kill(world, id);
    for step in 0..world.steps.len() {
        if world.steps[step].allocation == id {
            if world.allocations[id].is_abandoned {
                srun::exit(world, step);
            }
            for task in world.tasks_of(step) {
                wrapper::kill(world, task);
            }
        }
    }
    complete(world, id);
}

/// Ends COMPLETING once nothing of the allocation is left.
fn complete(world: &mut World, id: AllocationId) {
    let allocation = &world.allocations[id];
    let steps = world.steps.iter().filter(|step| step.allocation == id);
    let mut tasks = steps.flat_map(|step| &step.tasks);
    let is_empty = allocation.supervisor.is_none()
        && !allocation.awaits_supervisor
        && tasks.all(|task| task.wrapper.is_none() || task.is_cut_off);
    let is_latest = id + 1 == world.allocations.len();
    if !world.job.is_completing || !is_latest || !(is_empty || allocation.is_abandoned) {
        return;
    }
    world.job.is_completing = false;
    // A successor ends at once if the job before it was cancelled.
    if world.job.has_successor
        && !matches!(world.job.state, JobState::Pending | JobState::Cancelled)
    {
        world.job.state = JobState::Pending;
        world.job.restarts += 1;
    }
    if world.job.state == JobState::Pending {
        schedule_start(world);
    }
}

fn schedule_start(world: &mut World) {
    let longest = if world.job.node_bounce.is_some() {
        6.0
    } else {
        130.0
    };
    let delay = world.between(3.0, longest);
    world.after(delay, Event::Slurm(SlurmEvent::StartJob));
}

fn serve(world: &mut World, id: AllocationId, request: SlurmRequest) {
    if world.allocations[id].supervisor.is_none() {
        return;
    }
    let trouble = world.scenario.site.controller_trouble;
    let unreachable_until = world
        .job
        .controller_down_until
        .max(world.allocations[id].cut_off_until);
    let fails = world.now < unreachable_until || world.chance(trouble / 4.0);
    let answer = match request {
        SlurmRequest::Query(query) if fails => Input::Scheduler(query, AllocationState::Unknown),
        SlurmRequest::Query(query) => Input::Scheduler(query, state(world, id)),
        SlurmRequest::KillWait if fails => Input::KillWait(None),
        SlurmRequest::KillWait => {
            Input::KillWait(Some(Duration::from_secs(world.scenario.site.kill_wait)))
        }
        SlurmRequest::EarlierEnd(running_at) => Input::EarlierEnd(accounted_end(world, running_at)),
        SlurmRequest::Avoidance(_) if fails => Input::Avoidance(Avoidance::Unknown),
        SlurmRequest::Avoidance(nodes) => Input::Avoidance(nodes::can_avoid(world, &nodes)),
        SlurmRequest::Restart(_) if fails => {
            let error = RequeueError::Failed("Unable to contact slurm controller".to_owned());
            Input::Restarted(RestartAnswer::Error(error))
        }
        SlurmRequest::Restart(request) => {
            // The exclusion is a call of its own, which can fail too.
            if !world.chance(trouble / 4.0) {
                world.job.excluded_nodes = request.excluded_nodes;
            }
            Input::Restarted(restart(world, id, request.scope))
        }
        SlurmRequest::Cancel => {
            if !fails && !world.scenario.site.is_local {
                cancel(world);
                world.job.has_successor = false;
            }
            Input::JobCancelled
        }
        SlurmRequest::ReleaseDependents => {
            world.job.has_released_dependents |= !fails;
            Input::DependentsReleased
        }
    };
    let mut delay = world.between(0.001, 0.02);
    let has_trouble = world.chance(trouble / 2.0);
    if fails || has_trouble {
        world.allocations[id].facts.on_controller_trouble();
    }
    if has_trouble {
        if world.chance(0.5) {
            world.note(format_args!("slurm: the answer {answer:?} is lost"));
            return;
        }
        delay += world.between(0.5, 12.0);
    }
    world.after(delay, Event::Supervisor(id, answer));
}

fn restart(world: &mut World, id: AllocationId, scope: RequeueScope) -> RestartAnswer {
    if world.scenario.site.is_local {
        world.job.end = world.now + world.job.limit;
        world.job.restarts += 1;
        let allocation = &mut world.allocations[id];
        allocation.restart += 1;
        allocation.earliest_end = world.job.end;
        allocation.checkpoint_at_start = world.disk.checkpoint;
        return RestartAnswer::InPlace;
    }
    if world.scenario.job.resubmits {
        // A job that has been replaced already finds the successor that it has.
        world.job.has_successor |= id + 1 == world.allocations.len();
        return RestartAnswer::Resubmitted("2".to_owned());
    }
    match requeue(world, scope) {
        Ok(()) => RestartAnswer::Accepted,
        Err(error) => RestartAnswer::Error(error),
    }
}

fn state(world: &World, id: AllocationId) -> AllocationState {
    let job = &world.job;
    let row = StateRow {
        state: if job.is_completing {
            JobState::Completing
        } else {
            job.state.clone()
        },
        reason: job.reason.clone(),
        preempted: job.was_preempted,
        restarts: job.restarts,
        end: Some(EPOCH + job.end),
        limit: Some(job.limit),
    };
    AllocationState::from_row(&row, world.allocations[id].restart)
}

/// Accounting is written late, so half of the time it knows nothing yet.
fn accounted_end(world: &mut World, running_at: f64) -> Option<EndCause> {
    if world.chance(0.5) {
        return None;
    }
    let mut allocations = world.allocations.iter();
    let allocation = allocations.rfind(|it| EPOCH + it.started_at <= running_at)?;
    allocation.teardown.map(|(cause, _)| match cause {
        // Its script has exited after it had submitted a successor.
        EndCause::Finished => EndCause::Requeued,
        cause => cause,
    })
}

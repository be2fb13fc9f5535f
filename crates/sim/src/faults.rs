//! Carrying out a fault. One that finds no victim, because the job is between attempts, misses.

use slurmline_core::history::EndCause;
use slurmline_core::run::Cancel;
use slurmline_slurm::allocation::RequeueScope;
use slurmline_slurm::srun::Notice;
use slurmline_slurm::state::JobState;
use slurmline_supervise::machine::{Input, MpiAbort, PhaseName};
use slurmline_supervise::protocol::Exit;

use crate::event::{AllocationId, Event, SlurmEvent, SrunEvent, StepId, TaskId, TrainerEvent};
use crate::scenario::Fault;
use crate::world::{NodeBounce, TrainerState, World};
use crate::{slurm, srun, supervisor, trainer, wrapper};

/// How long Slurm takes to notice a node that has stopped answering.
const SLURMD_TIMEOUT: f64 = 30.0;

/// How long nodes stay frozen or cut off. By then the job has started again, unless it is delayed too.
const FREEZE_TIME: f64 = 200.0;

/// Returns whether the fault hit.
pub fn strike(world: &mut World, fault: Fault) -> bool {
    world.note(format_args!("FAULT {fault:?}"));
    match fault {
        Fault::Scancel => scancel(world),
        Fault::Cancel => slurm_cancel(world, Cancel::Now),
        Fault::CancelAfterSave => slurm_cancel(world, Cancel::AfterSave),
        Fault::ControllerDown(seconds) => {
            world.job.controller_down_until = world.now + seconds as f64;
            true
        }
        Fault::DiskErrors(seconds) => {
            start_disk_errors(world, seconds);
            true
        }
        _ => match world.running_allocation() {
            Some(id) if world.allocations[id].frozen_until <= world.now => {
                strike_allocation(world, id, fault)
            }
            _ => false,
        },
    }
}

fn strike_allocation(world: &mut World, id: AllocationId, fault: Fault) -> bool {
    let is_out_of_touch = world.allocations[id].is_abandoned;
    match fault {
        Fault::NodesFreeze | Fault::NodesCutOff | Fault::TrainerRequeuesAndExits
            if is_out_of_touch =>
        {
            return false;
        }
        Fault::Requeue => return slurm::requeue(world, RequeueScope::OnlyIfRunning).is_ok(),
        Fault::Preempt(grace_time) => preempt(world, id, grace_time as f64),
        Fault::NodesFreeze => {
            world.allocations[id].frozen_until = world.now + FREEZE_TIME;
            lose_touch(world, id);
        }
        Fault::NodesCutOff => {
            world.allocations[id].cut_off_until = world.now + FREEZE_TIME;
            if let Some(step) = world.step_of(id) {
                for task in &mut world.steps[step].tasks[1..] {
                    task.is_cut_off = true;
                }
            }
            lose_touch(world, id);
        }
        Fault::Suspend(_) | Fault::ChangeLimit(_) if world.job.was_preempted => return false,
        Fault::Suspend(seconds) => {
            world.allocations[id].frozen_until = world.now + seconds as f64;
            if !world.scenario.site.is_local {
                world.job.end += seconds as f64;
                slurm::watch_limit(world, id);
            }
        }
        Fault::ChangeLimit(change) => {
            let change = (change as f64).max(60.0 - world.job.limit);
            world.job.limit += change;
            world.job.end += change;
            slurm::watch_limit(world, id);
        }
        Fault::KillSupervisor => return supervisor::kill_alone(world, id),
        Fault::KillScript => {
            world.allocations[id].facts.script_was_killed = true;
            supervisor::kill(world, id);
        }
        _ => {
            let step = world
                .step_of(id)
                .filter(|step| world.steps[*step].is_srun_alive);
            return step.is_some_and(|step| strike_step(world, step, fault));
        }
    }
    true
}

fn strike_step(world: &mut World, step: StepId, fault: Fault) -> bool {
    let task = |rank: u32| TaskId {
        step,
        rank: rank as usize,
    };
    let id = world.steps[step].allocation;
    let tasks = &world.steps[step].tasks;
    let is_training = tasks
        .iter()
        .all(|task| task.trainer == TrainerState::Training);
    match fault {
        Fault::NodeSetDown(rank) => set_node_down(world, task(rank), false),
        Fault::NodeBounces(rank) => set_node_down(world, task(rank), true),
        Fault::NodeDies(rank) => power_off(world, task(rank)),
        Fault::KillWrapper(rank) => {
            world.allocations[id].facts.lost_a_process = true;
            wrapper::kill(world, task(rank));
        }
        Fault::KillSrun => {
            world.allocations[id].facts.lost_a_process = true;
            srun::kill(world, step);
        }
        Fault::DiskErrorsCrashTrainer(seconds) if is_training => {
            start_disk_errors(world, seconds);
            world.steps[step].met_disk_error = true;
            trainer::end(world, task(0), Exit::Code(1));
        }
        Fault::TermToTasks => {
            world.steps[step].has_own_fault = true;
            slurm::term_tasks(world, step);
        }
        Fault::Crash(rank) if is_training => {
            world.steps[step].has_own_fault = true;
            trainer::end(world, task(rank), Exit::Code(7));
        }
        Fault::Abort(rank) if is_training => {
            world.steps[step].has_own_fault = true;
            world.steps[step].mpi_abort = Some(MpiAbort { rank, code: 7 });
            world.within(0.05, Event::Srun(step, SrunEvent::KillTasks));
        }
        Fault::Hang if is_training => world.steps[step].is_hung = true,
        Fault::TrainerRequeuesAndExits if is_training && world.scenario.site.allows_requeue => {
            let _ = slurm::requeue(world, RequeueScope::OnlyIfRunning);
            trainer::exit_all(world, step);
        }
        _ => return false,
    }
    true
}

fn start_disk_errors(world: &mut World, seconds: u64) {
    world.disk.errors_until = world.now + seconds as f64;
    world.disk.longest_outage = world.disk.longest_outage.max(seconds);
}

/// Slurm gives the allocation's nodes up after a while, and they come back later.
fn lose_touch(world: &mut World, id: AllocationId) {
    let allocation = &mut world.allocations[id];
    allocation.is_abandoned = true;
    allocation.facts.lost_a_node = true;
    world.after(SLURMD_TIMEOUT, Event::Slurm(SlurmEvent::NoticeDeadNode(id)));
    // After a thaw, srun races with the supervisor that would kill it.
    let returns_in = FREEZE_TIME + world.between(-0.001, 0.001);
    world.after(returns_in, Event::Slurm(SlurmEvent::NodesReturn(id)));
}

fn scancel(world: &mut World) -> bool {
    let has_hit = slurm::cancel(world);
    if has_hit {
        world.job.cancelled_at.get_or_insert(world.now);
    }
    has_hit
}

fn slurm_cancel(world: &mut World, how: Cancel) -> bool {
    world.disk.cancel_mark = world.disk.cancel_mark.max(Some(how));
    world.job.cancelled_at.get_or_insert(world.now);
    if let Some(id) = world.allocations.len().checked_sub(1) {
        // The supervisor looks for the mark once a second.
        world.within(1.0, Event::Supervisor(id, Input::Cancel(how)));
    }
    let waits_for_save = how == Cancel::AfterSave && world.job.state == JobState::Running;
    if !waits_for_save && !world.scenario.site.is_local {
        slurm::cancel(world);
    }
    true
}

fn preempt(world: &mut World, id: AllocationId, grace_time: f64) {
    world.allocations[id].facts.was_preempted = true;
    if grace_time == 0.0 || world.job.was_preempted {
        slurm::take_nodes(world, EndCause::Preempted);
        return;
    }
    world.job.was_preempted = true;
    world.job.end = world.job.end.min(world.now + grace_time);
    let allocation = &mut world.allocations[id];
    allocation.earliest_end = allocation.earliest_end.min(world.job.end);
    allocation.facts.unexplained_grace_since = Some(world.now);
    let end = world.job.end.max(world.now);
    world
        .agenda
        .add(end, Event::Slurm(SlurmEvent::EndGraceTime(id)));
    // The steps get TERM when the grace time begins, and the batch script does not.
    if let Some(step) = world.step_of(id) {
        slurm::term_tasks(world, step);
    }
}

fn set_node_down(world: &mut World, task: TaskId, comes_back: bool) {
    let id = world.steps[task.step].allocation;
    let allocation = &mut world.allocations[id];
    allocation.facts.lost_a_node = true;
    // The supervisor can guard only against a node that it knows to have failed under it.
    let is_training = matches!(allocation.phase, Some((PhaseName::Training, _)));
    if comes_back && is_training {
        world.job.node_bounce = Some(NodeBounce {
            at: world.now,
            stepd_lingers: false,
        });
    }
    if world.chance(0.3) {
        // srun exits 0 with its tasks killed, just before the script gets its TERM.
        srun::say(world, task.step, Notice::Cause(EndCause::NodeFailure));
        for task in world.tasks_of(task.step) {
            wrapper::kill(world, task);
        }
        srun::exit(world, task.step);
    } else {
        world.task(task).is_cut_off = true;
    }
    slurm::take_nodes(world, EndCause::NodeFailure);
}

fn power_off(world: &mut World, task: TaskId) {
    let id = world.steps[task.step].allocation;
    world.allocations[id].facts.lost_a_node = true;
    let victim = world.task(task);
    victim.is_cut_off = true;
    victim.wrapper = None;
    victim.trainer = TrainerState::Gone;
    for peer in world.tasks_of(task.step) {
        world.within(5.0, Event::Trainer(peer, TrainerEvent::PeerGone));
    }
    if task.rank == 0 {
        world.allocations[id].supervisor = None;
        world.allocations[id].awaits_supervisor = false;
        world.allocations[id].facts.script_was_killed = true;
        world.steps[task.step].is_srun_alive = false;
    }
    world.after(SLURMD_TIMEOUT, Event::Slurm(SlurmEvent::NoticeDeadNode(id)));
}

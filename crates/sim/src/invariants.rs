//! The rules that must hold in every run, checked against what really happened.
//!
//! 1. A cancelled job never runs again.
//! 2. A job is finished only if its training is.
//! 3. Every phase has a deadline, and no slow or failed effect keeps a job from its requeue.
//! 4. The job finishes, or stops with a true cause. So does each attempt: see `causes.rs`.
//! 5. A superseded attempt is killed with no warning, and records nothing. `writer.rs` times that.
//! 6. No kill of ours lands in a save that we asked for or can see, while there is time to let it end.
//! 7. A warning never reaches a data loader, and no trainer outlives its wrapper.
//! 8. An attempt is said to have loaded its checkpoint, or not to have, only if that is so.
//! 9. No trainer starts on a node that fails its check. `nodes.rs` sees that enough nodes are left.

use std::time::Duration;

use slurmline_core::history::{Event, UNRECORDED_FAILURE_EXIT_CODE};
use slurmline_slurm::allocation::AllocationState;
use slurmline_slurm::srun::Notice;
use slurmline_slurm::state::JobState;
use slurmline_supervise::machine::{Effect, Input, LaunchEvent, PhaseName};

use crate::causes::{breaks_require_resume, cannot_restart, check_attempt_end, check_outcome};
use crate::event::{AllocationId, TaskId};
use crate::nodes;
use crate::world::World;

/// How long an allocation may idle after srun has said that it can start no step.
const MAX_IDLE_TIME: f64 = 10.0;

/// An attempt that is being launched when the job is cancelled may still start within this time.
const MAX_CANCEL_DELAY: f64 = 2.0;

/// What the supervisor keeps of a time limit or a grace time for the requeue, and a little more.
const REQUEUE_MARGIN: f64 = 16.0;

/// The longest way from a file to the supervisor, and from there to a trainer.
const MAX_NEWS_DELAY: f64 = 0.2;

pub fn on_input(world: &mut World, id: AllocationId, input: &Input) {
    let is_srun_alive = world.steps.last().is_some_and(|step| step.is_srun_alive);
    let facts = &mut world.allocations[id].facts;
    match input {
        Input::Scheduler(_, AllocationState::Running { .. }) => facts.has_heard_end = true,
        Input::Scheduler(_, AllocationState::Grace { .. }) => facts.unexplained_grace_since = None,
        Input::Superseded => facts.knows_it_is_superseded = true,
        Input::Launch(number, LaunchEvent::Notice(Notice::NodesBusy, _))
            if Some(*number) == facts.last_attempt && facts.gets_no_step && is_srun_alive =>
        {
            facts.nodes_busy_at = Some(world.now);
        }
        _ => {}
    }
}

/// Checked after every step of a supervisor. `sleep` is how long it wants to sleep now.
pub fn on_phase(world: &mut World, id: AllocationId, sleep: Option<Duration>) {
    let allocation = &world.allocations[id];
    let Some((phase, since)) = allocation.phase else {
        return;
    };
    let longest = match phase {
        PhaseName::Concluding if allocation.facts.missed_an_answer => 915.0,
        PhaseName::Killing | PhaseName::Concluding => 30.0,
        PhaseName::Releasing | PhaseName::Closing if world.scenario.job.stages_data => 305.0,
        PhaseName::Releasing => 15.0,
        PhaseName::Restarting => 905.0,
        PhaseName::Closing => 80.0,
        // These end with the time limit, which the end of the run checks.
        _ => f64::INFINITY,
    };
    let running_for = |since: f64| world.now - since.max(allocation.frozen_until);
    let is_idle = allocation
        .facts
        .nodes_busy_at
        .is_some_and(|at| running_for(at) > MAX_IDLE_TIME);
    let is_running = matches!(
        phase,
        PhaseName::Launching | PhaseName::Training | PhaseName::Saving
    );
    if running_for(since) > longest {
        world.violate(format!(
            "the phase {phase:?} has lasted more than {longest} s"
        ));
    } else if sleep.is_none() && phase != PhaseName::Exited {
        world.violate(format!("the phase {phase:?} waits with no deadline"));
    } else if is_idle && is_running {
        world.violate("the job keeps nodes on which Slurm will start no step".to_owned());
    } else if allocation.facts.knows_it_is_superseded && is_running {
        world.violate("a superseded attempt goes on".to_owned());
    }
}

pub fn on_effect(world: &mut World, id: AllocationId, effect: &Effect) {
    let facts = &mut world.allocations[id].facts;
    let is_allowed_when_superseded = matches!(
        effect,
        Effect::KillEverything | Effect::QueryKillWait | Effect::Log(_) | Effect::Exit(1..)
    );
    if facts.knows_it_is_superseded && !is_allowed_when_superseded {
        world.violate(format!("a superseded supervisor does {effect:?}"));
        return;
    }
    match effect {
        Effect::Launch { .. } => facts.nodes_busy_at = None,
        Effect::ReleaseDependents if !world.disk.is_training_finished => {
            world.violate("an unfinished job releases the jobs that wait for it".to_owned());
        }
        Effect::Restart(_) => facts.asked_for_restart = true,
        Effect::Exit(0) if !world.disk.is_training_finished => {
            world.violate("an unfinished job exits 0".to_owned());
        }
        Effect::Exit(0 | UNRECORDED_FAILURE_EXIT_CODE) => facts.exit_code_tells_outcome = true,
        // The driver does not write what a superseded supervisor wants to record.
        Effect::Record { .. } if world.is_superseded(id) => {}
        Effect::Record { event, .. } => match event {
            Event::Start(start) => world.allocations[id].facts.last_attempt = Some(start.attempt),
            Event::End(end) => check_attempt_end(world, id, end),
            Event::Final(outcome) => check_outcome(world, id, outcome),
            _ => {}
        },
        _ => {}
    }
}

pub fn on_trainer_start(world: &mut World, task: TaskId) {
    if world.scenario.job.checks_nodes && nodes::is_bad(world, task) {
        world.violate("a trainer starts on a node that fails its check".to_owned());
    }
    let step = &world.steps[task.step];
    let allocation = &world.allocations[step.allocation];
    let Some(cancelled_at) = world.job.cancelled_at else {
        return;
    };
    let noticed_at = cancelled_at.max(allocation.frozen_until) + MAX_CANCEL_DELAY;
    if cancelled_at < allocation.started_at || noticed_at < step.tasks_start_at {
        world.violate("a cancelled job runs again".to_owned());
    }
}

/// The wrapper kills a trainer, or sends it a signal that it dies of.
pub fn on_deadly_order(world: &mut World, task: TaskId) {
    let Some(save) = world.steps[task.step].periodic_save else {
        return;
    };
    // The order may have been on its way when the save began, or the node's report of it.
    let was_seen = world.scenario.site.can_watch && save.began_at + MAX_NEWS_DELAY < world.now;
    // At a cancel, a pause is waited out only in a save that is known to have more files.
    let is_in_pause = world.task(task).open_files.is_empty();
    let has_saved_before = world.steps[task.step].periodic_saves > 0;
    let is_excused = is_in_pause && !has_saved_before && world.job.cancelled_at.is_some();
    if task.rank == 0 && was_seen && !is_excused {
        on_kill_in_save(world, task, save.ends_at);
    }
}

/// The wrapper kills a trainer whose save would have ended at `save_ends_at`.
pub fn on_kill_in_save(world: &mut World, task: TaskId, save_ends_at: f64) {
    let step = &world.steps[task.step];
    let allocation = &world.allocations[step.allocation];
    let cannot_end_well = step.has_own_fault
        || step.met_disk_error
        || allocation.facts.lost_a_process
        || breaks_require_resume(world)
        || !allocation.facts.has_heard_end
        || allocation.facts.lost_a_node
        || allocation.facts.script_was_killed;
    // A supervisor that has outlived the first end knows that the limit was extended.
    let knows_end = world.now > allocation.earliest_end && allocation.frozen_until == 0.0;
    let end = if knows_end {
        world.job.end
    } else {
        allocation.earliest_end
    };
    let mut time_is_up_at = end - REQUEUE_MARGIN;
    let kill_wait = world.scenario.site.kill_wait as f64;
    let terms = [
        allocation.teardown.map(|(_, at)| at),
        world.job.cancelled_at,
        allocation.facts.unexplained_grace_since,
    ];
    for term_at in terms.into_iter().flatten() {
        time_is_up_at = time_is_up_at.min(term_at + kill_wait.min(20.0) - 3.0);
    }
    if let (Some(at), Some(warn)) = (world.job.cancelled_at, world.scenario.job.warn) {
        time_is_up_at = time_is_up_at.min(at + warn as f64);
    }
    if save_ends_at < time_is_up_at && !cannot_end_well {
        world.violate("a trainer is killed in a save that had time to end".to_owned());
    }
}

pub fn on_signal_to_loader(world: &mut World) {
    world.violate("a data loader gets a signal from its wrapper".to_owned());
}

pub fn on_wrapper_exit(world: &mut World, task: TaskId) {
    if world.task(task).trainer.is_alive() {
        world.violate("a trainer outlives its wrapper".to_owned());
    }
}

/// Checked once nothing more can happen.
pub fn at_end(world: &mut World) {
    let Some(last) = world.allocations.last() else {
        return;
    };
    let facts = &last.facts;
    let has_cause = facts.decided_outcome
        || world.disk.outcome.is_some()
        || world.job.cancelled_at.is_some()
        || facts.script_was_killed
        // Its time limit came while no one could reach Slurm to ask for the requeue.
        || last.is_abandoned
        || cannot_restart(world)
        // A node that is down submits no successor.
        || (!world.scenario.site.allows_requeue && facts.lost_a_node)
        || (facts.had_disk_trouble && facts.exit_code_tells_outcome)
        || last
            .teardown
            .is_some_and(|(_, at)| at < world.job.controller_down_until)
        || facts.had_trouble_restarting;
    if matches!(world.job.state, JobState::Pending | JobState::Running) {
        world.violate("the job never ends".to_owned());
    } else if !has_cause {
        let state = &world.job.state;
        world.violate(format!(
            "the job is {state} in Slurm, and was never requeued"
        ));
    }
}

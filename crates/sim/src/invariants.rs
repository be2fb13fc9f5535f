//! The rules that must hold in every run, checked against what really happened.
//!
//! 1. A cancelled job never runs again.
//! 2. A job is finished only if its training is.
//! 3. Every phase has a deadline, and no slow or failed effect keeps a job from its requeue.
//! 4. The job finishes, or stops with a true cause. Each attempt's cause is true as well.
//! 5. A superseded attempt is killed with no warning, and records nothing. `writer.rs` times that.
//! 6. No kill of ours lands in a save that we asked for or can see, while there is time to let it end.
//! 7. A warning never reaches a data loader, and no trainer outlives its wrapper.
//! 8. An attempt is said to have loaded its checkpoint, or not to have, only if that is so.

use std::time::Duration;

use slurmline_core::history::{
    AttemptEnd, EndCause, Event, Outcome, State, UNRECORDED_FAILURE_EXIT_CODE,
};
use slurmline_slurm::allocation::AllocationState;
use slurmline_slurm::srun::Notice;
use slurmline_slurm::state::JobState;
use slurmline_supervise::machine::{Effect, Input, LaunchEvent, PhaseName};
use slurmline_supervise::protocol::STORAGE_RETRY_TIME;

use crate::event::{AllocationId, TaskId};
use crate::world::{Allocation, Step, World};

/// How long an allocation may idle after srun has said that it can start no step.
const MAX_IDLE_TIME: f64 = 10.0;

/// An attempt that is being launched when the job is cancelled may still start within this time.
const MAX_CANCEL_DELAY: f64 = 2.0;

/// What the supervisor keeps of a time limit or a grace time for the requeue, and a little more.
const REQUEUE_MARGIN: f64 = 16.0;

/// How long the supervisor may act on a query that got no answer.
const MAX_QUERY_TIME: f64 = 12.0;

/// The longest way from a file to the supervisor, and from there to a trainer.
const MAX_NEWS_DELAY: f64 = 0.2;

pub fn on_input(world: &mut World, id: AllocationId, input: &Input) {
    let facts = &mut world.allocations[id].facts;
    match input {
        Input::Scheduler(_, AllocationState::Running { .. }) => facts.has_heard_end = true,
        Input::Scheduler(_, AllocationState::Grace { .. }) => facts.unexplained_grace_since = None,
        Input::Superseded => facts.knows_it_is_superseded = true,
        Input::Launch(number, LaunchEvent::Notice(Notice::NodesBusy, _))
            if Some(*number) == facts.last_attempt =>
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

fn check_attempt_end(world: &mut World, id: AllocationId, end: &AttemptEnd) {
    // A supervisor may record its own attempt, or one that an earlier supervisor left open.
    let left_open = world.disk.attempts.len().saturating_sub(1) as u32;
    let attempt = world.allocations[id]
        .facts
        .last_attempt
        .unwrap_or(left_open);
    let Some(step) = world.steps.iter().rfind(|step| step.attempt == attempt) else {
        return;
    };
    let is_own = step.allocation == id;
    let allocation = &world.allocations[step.allocation];
    let facts = &allocation.facts;
    let is_true = match end.end {
        EndCause::Finished => world.disk.is_training_finished,
        // A supervisor that thaws before the next attempt has started does not know that Slurm has
        // given its nodes up, and reads what the controller says of a later allocation.
        _ if allocation.is_abandoned => true,
        EndCause::Cancelled => {
            world.job.cancelled_at.is_some() || is_node_failure_shown_as_cancel(world)
        }
        EndCause::Preempted => facts.was_preempted,
        EndCause::NodeFailure => {
            // A crash waits for a silent controller only so long, and then counts as being cut off.
            let seems_cut_off = world.now < world.job.controller_down_until + MAX_QUERY_TIME
                || (facts.missed_an_answer && is_near_time_limit(world, allocation));
            facts.lost_a_node || !is_own || seems_cut_off
        }
        EndCause::Infrastructure => {
            facts.lost_a_process || facts.had_disk_trouble || step.met_disk_error
        }
        EndCause::Crashed => {
            // A slow disk can keep its own error from being found.
            let hides_disk_error = step.met_disk_error && facts.had_slow_disk;
            step.has_own_fault
                || hides_disk_error
                || had_long_disk_errors(world)
                || breaks_require_resume(world)
        }
        EndCause::Stalled => step.is_hung || step.has_own_fault || is_silent(world, step),
        EndCause::Timeout => is_near_time_limit(world, allocation),
        // This is also the word for a TERM that the controller did not explain.
        EndCause::Requeued => {
            allocation.teardown.is_some()
                || facts.was_preempted
                || step.has_own_fault
                || facts.lost_a_process
        }
    };
    if !is_true {
        world.violate(format!(
            "an attempt is said to have ended as {}, and has not",
            end.end
        ));
    }
    if end.observed.loaded == Some(!world.scenario.trainer.resumes) {
        world.violate("what an attempt is said to have loaded is not so".to_owned());
    }
}

fn check_outcome(world: &mut World, id: AllocationId, outcome: &Outcome) {
    world.allocations[id].facts.decided_outcome = true;
    let allocation = &world.allocations[id];
    let job = &world.scenario.job;
    let count = |causes: &[EndCause]| {
        let ends = world
            .disk
            .attempts
            .iter()
            .filter_map(|attempt| attempt.ending());
        ends.filter(|end| causes.contains(&end.end)).count() as u32
    };
    let is_true = match outcome.state {
        State::Finished => world.disk.is_training_finished,
        // Between attempts, the controller shows a node failure with no requeue as a cancel.
        State::Cancelled => {
            world.job.cancelled_at.is_some() || world.job.state == JobState::NodeFail
        }
        State::Failed => {
            count(&[EndCause::Crashed, EndCause::Stalled]) > job.retries
                || count(&[EndCause::Infrastructure]) >= 5
                || breaks_require_resume(world)
                || saved_nothing_in_ten_allocations(world)
                || had_long_disk_errors(world)
                || is_cancel_hidden(world, id)
                || cannot_restart(world)
        }
        State::Timeout => {
            // The supervisor that ran the last attempt may not have lived to say so.
            let ran_in = world.steps.last().map_or(id, |step| step.allocation);
            let saved_nothing =
                world.disk.checkpoint <= world.allocations[ran_in].checkpoint_at_start;
            count(&[EndCause::Timeout]) > job.max_timeouts.unwrap_or(30)
                || ((saved_nothing || !world.scenario.trainer.resumes) && job.max_timeouts.is_none())
                || (allocation.facts.had_disk_trouble && world.step_of(id).is_none())
                || is_cancel_hidden(world, id)
                // Trainers that thaw go on training, and can take the progress from a later attempt.
                || world.allocations.iter().any(|it| it.is_abandoned)
                || cannot_restart(world)
        }
        State::Pending | State::Running | State::Lost => false,
    };
    if !is_true {
        world.violate(format!("the job ends with a false cause: {outcome:?}"));
    }
}

/// Where Slurm may not requeue, only srun tells a node failure from a cancel, and only if it runs.
fn is_node_failure_shown_as_cancel(world: &World) -> bool {
    world.job.state == JobState::NodeFail && !world.steps.last().is_some_and(|it| it.is_srun_alive)
}

/// The controller shows a cancel during a grace time as a preemption, and one just after a node
/// failure as it shows that failure where it may not requeue.
fn is_cancel_hidden(world: &World, id: AllocationId) -> bool {
    let facts = &world.allocations[id].facts;
    world.job.state == JobState::Cancelled && (facts.was_preempted || facts.lost_a_node)
}

fn is_near_time_limit(world: &World, allocation: &Allocation) -> bool {
    let job = &world.scenario.job;
    let time_limit = job.time_limit as f64;
    let warning_time = job.warn.map_or(world.job.limit / 4.0, |warn| warn as f64);
    // Until the controller answers, the supervisor goes by the limit that was asked for.
    let end = allocation
        .earliest_end
        .min(allocation.started_at + time_limit);
    // The last save that fits may be an interval earlier, and slow saves move the warning.
    let trainer = &world.scenario.trainer;
    let mut save_lead = 2.0 * (trainer.save_time + trainer.pause_in_save) + trainer.import_time;
    if job.stops_after_save {
        save_lead += 1.5 * trainer.save_interval.unwrap_or(0.0);
    }
    world.now >= end - warning_time.max(time_limit / 4.0) - save_lead
}

fn cannot_restart(world: &World) -> bool {
    !world.scenario.site.allows_requeue && !world.scenario.job.resubmits
}

fn breaks_require_resume(world: &World) -> bool {
    world.scenario.job.requires_resume && !world.scenario.trainer.resumes
}

fn saved_nothing_in_ten_allocations(world: &World) -> bool {
    let tenth_last = world.allocations.iter().nth_back(9);
    tenth_last.is_some_and(|allocation| {
        allocation.checkpoint_at_start >= world.disk.checkpoint || !world.scenario.trainer.resumes
    })
}

fn had_long_disk_errors(world: &World) -> bool {
    world.disk.longest_outage >= STORAGE_RETRY_TIME.as_secs()
}

fn is_silent(world: &World, step: &Step) -> bool {
    let trainer = &world.scenario.trainer;
    let can_save = trainer.save_interval.is_some() && step.training_began.is_some();
    !trainer.writes_output && !can_save
}

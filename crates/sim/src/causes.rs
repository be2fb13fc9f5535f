//! Whether the cause that an attempt or a job is said to have ended with is true.

use slurmline_core::history::{AttemptEnd, EndCause, Outcome, State};
use slurmline_slurm::state::JobState;
use slurmline_supervise::protocol::STORAGE_RETRY_TIME;

use crate::event::AllocationId;
use crate::nodes;
use crate::world::{Allocation, Step, World};

/// How long the supervisor may act on a query that got no answer.
const MAX_QUERY_TIME: f64 = 12.0;

pub fn check_attempt_end(world: &mut World, id: AllocationId, end: &AttemptEnd) {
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
        EndCause::BadNode => {
            let mut failed = end.failed_checks.iter();
            failed.all(|it| nodes::is_bad_by_name(world, &it.node))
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

pub fn check_outcome(world: &mut World, id: AllocationId, outcome: &Outcome) {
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
                // The fault has followed the job to other nodes.
                || (count(&[EndCause::Crashed, EndCause::Stalled, EndCause::Infrastructure]) >= 4 && allocation.nodes != world.allocations[0].nodes)
                || (job.checks_nodes && allocation.nodes.iter().any(|it| world.scenario.site.bad_nodes.contains(it)))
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

pub fn cannot_restart(world: &World) -> bool {
    !world.scenario.site.allows_requeue && !world.scenario.job.resubmits
}

pub fn breaks_require_resume(world: &World) -> bool {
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

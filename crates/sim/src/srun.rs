//! The model of srun and of the step that it starts.

use slurmline_core::history::EndCause;
use slurmline_slurm::srun::Notice;
use slurmline_supervise::machine::{self, LaunchEvent, LauncherSignal};
use slurmline_supervise::protocol::{CUT_OFF_AFTER, JobSignal, Order};
use slurmline_supervise::wrapper::machine::Input;

use crate::event::{AllocationId, Event, SlurmEvent, SrunEvent, StepId, TaskId};
use crate::nodes;
use crate::world::{Mark, Step, Task, World};
use crate::wrapper::{self, PIPE_DELAY};

/// What a wrapper that is cut off needs on top of its own wait: to get the TERM, and to clean up.
const WRAPPER_EXIT_TIME: f64 = 0.3;

pub fn launch(world: &mut World, allocation: AllocationId, attempt: u32, fail_if_busy: bool) {
    let id = world.steps.len();
    let follows_a_step = world.steps.iter().any(|step| step.allocation == allocation);
    let wait = if follows_a_step {
        world.scenario.site.step_lingers
    } else {
        0.0
    };
    let tasks_start_at = world.now + wait + world.between(0.01, 0.5);
    world.steps.push(Step {
        allocation,
        attempt,
        mark: Mark {
            restart: world.allocations[allocation].restart,
            attempt,
            has_ended: false,
        },
        is_superseded: false,
        met_disk_error: false,
        is_srun_alive: true,
        tasks_start_at,
        tasks: (0..world.scenario.job.nodes)
            .map(|_| Task::default())
            .collect(),
        training_began: None,
        training_ended_at: None,
        periodic_save: None,
        periodic_saves: 0,
        is_hung: false,
        has_own_fault: false,
        mpi_abort: None,
        last_notice_at: 0.0,
    });
    world.allocations[allocation].facts.gets_no_step = false;
    if wait > 0.0 {
        say_busy_after(world, id, wait);
    }
    if let Some(bounce) = world.job.node_bounce.take()
        && history_shows_failure(world)
    {
        // Slurm may process the old failure report after the restart. srun then waits for that
        // node for ever, and says so only after a minute or two unless it was told not to wait.
        if world.chance(0.3) {
            let delay = if fail_if_busy {
                5.0
            } else {
                world.between(60.0, 120.0)
            };
            world.allocations[allocation].facts.gets_no_step = true;
            say_busy_after(world, id, delay);
            world.allocations[allocation].facts.lost_a_node = true;
            return;
        }
        let mut stale_kill_at = bounce.at + world.scenario.site.kill_wait as f64 + 2.0;
        if bounce.stepd_lingers {
            stale_kill_at = stale_kill_at.max(tasks_start_at + 3.0);
        }
        if stale_kill_at > world.now {
            world
                .agenda
                .add(stale_kill_at, Event::Srun(id, SrunEvent::StaleKill));
        }
    }
    world
        .agenda
        .add(tasks_start_at, Event::Srun(id, SrunEvent::StartTasks));
}

/// A node failure that the history hides behind another cause is one that no supervisor can guard
/// against, so the model leaves it out.
fn history_shows_failure(world: &World) -> bool {
    let previous_attempt = world.disk.attempts.iter().nth_back(1);
    let end = previous_attempt.and_then(|attempt| attempt.ending());
    end.is_some_and(|end| matches!(end.end, EndCause::NodeFailure | EndCause::Requeued))
}

/// Passes an order to every wrapper that can be reached.
pub fn send(world: &mut World, step: StepId, order: &Order) {
    for id in world.tasks_of(step) {
        if world.steps[step].is_srun_alive && !world.task(id).is_cut_off {
            to_wrapper(world, id, Input::Order(order.clone()));
        }
    }
}

fn say_busy_after(world: &mut World, step: StepId, delay: f64) {
    world.steps[step].last_notice_at = world.now + delay;
    say(world, step, Notice::NodesBusy);
    world.steps[step].last_notice_at = 0.0;
}

/// Lets srun print a line.
pub fn say(world: &mut World, step: StepId, notice: Notice) {
    if world.steps[step].is_srun_alive {
        let line = format!("srun: {notice:?}");
        to_supervisor(world, step, LaunchEvent::Notice(notice, line));
    }
}

pub fn handle(world: &mut World, step: StepId, event: SrunEvent) {
    match event {
        SrunEvent::StartTasks => start_tasks(world, step),
        SrunEvent::Signal(signal) => on_signal(world, step, signal),
        SrunEvent::KillTasks => kill_tasks(world, step),
        SrunEvent::StaleKill => {
            world.note(format_args!(
                "slurm: the KILL for an earlier step hits this one"
            ));
            let allocation = world.steps[step].allocation;
            world.allocations[allocation].facts.lost_a_process = true;
            kill_tasks(world, step);
        }
        SrunEvent::TaskGone { rank, was_killed } => {
            on_task_gone(world, TaskId { step, rank }, was_killed);
        }
    }
}

/// SIGKILL to srun.
pub fn kill(world: &mut World, step: StepId) {
    to_supervisor(world, step, LaunchEvent::SrunKilled(9));
    exit(world, step);
}

/// Ends srun itself. The wrappers that it leaves behind see their input end.
pub fn exit(world: &mut World, step: StepId) {
    if !std::mem::take(&mut world.steps[step].is_srun_alive) {
        return;
    }
    for id in world.tasks_of(step) {
        // Its last output is read before its exit is reported.
        let last_report_at = world.task(id).last_report_at;
        let last_notice_at = &mut world.steps[step].last_notice_at;
        *last_notice_at = last_notice_at.max(last_report_at);
        if !world.task(id).is_cut_off {
            to_wrapper(world, id, Input::SupervisorGone);
        }
    }
    to_supervisor(world, step, LaunchEvent::Exited);
}

fn start_tasks(world: &mut World, step: StepId) {
    let allocation = &world.allocations[world.steps[step].allocation];
    if allocation.teardown.is_some() {
        // Slurm starts no step in a job that it is ending.
        say(world, step, Notice::Other);
        exit(world, step);
    }
    for id in world.tasks_of(step) {
        if world.steps[step].is_srun_alive && !world.task(id).is_cut_off {
            wrapper::start(world, id);
        }
    }
}

fn on_signal(world: &mut World, step: StepId, signal: LauncherSignal) {
    if !world.steps[step].is_srun_alive {
        return;
    }
    let tasks = &world.steps[step].tasks;
    let leaves_wrapper = tasks
        .iter()
        .any(|task| task.is_cut_off && task.wrapper.is_some());
    if let Some(bounce) = &mut world.job.node_bounce
        && leaves_wrapper
        && world.now < bounce.at + CUT_OFF_AFTER.as_secs_f64() + WRAPPER_EXIT_TIME
    {
        bounce.stepd_lingers = true;
    }
    if signal == LauncherSignal::Term {
        kill_tasks(world, step);
    }
    exit(world, step);
}

fn kill_tasks(world: &mut World, step: StepId) {
    say(world, step, Notice::StepSignalled);
    for id in world.tasks_of(step) {
        if !world.task(id).is_cut_off {
            wrapper::kill(world, id);
        }
    }
}

fn on_task_gone(world: &mut World, id: TaskId, was_killed: bool) {
    let allocation = world.steps[id.step].allocation;
    world.after(0.0, Event::Slurm(SlurmEvent::CheckCompletion(allocation)));
    if world.task(id).is_cut_off {
        return;
    }
    world.task(id).is_gone = true;
    if was_killed {
        let notice = Notice::TaskEnded {
            host: nodes::name_of(world, id),
            rank: id.rank as u32,
            signal: Some(9),
            exit_code: None,
        };
        say(world, id.step, notice);
        // With --kill-on-bad-exit, srun has the other tasks terminated.
        if !world.scenario.site.is_local {
            for peer in world.tasks_of(id.step) {
                world.within(0.05, Event::Wrapper(peer, Input::Signal(JobSignal::Term)));
            }
        }
    }
    if world.steps[id.step].tasks.iter().all(|task| task.is_gone) {
        exit(world, id.step);
    }
}

/// srun holds its input back until the tasks have started.
fn to_wrapper(world: &mut World, id: TaskId, input: Input) {
    let sent_at = world.now.max(world.steps[id.step].tasks_start_at);
    let arrival = sent_at + world.between(0.001, PIPE_DELAY);
    let task = world.task(id);
    task.last_order_at = task.last_order_at.max(arrival);
    let arrival = task.last_order_at;
    world.agenda.add(arrival, Event::Wrapper(id, input));
}

fn to_supervisor(world: &mut World, step: StepId, event: LaunchEvent) {
    let arrival = world.now + world.between(0.0, 3.0 * PIPE_DELAY);
    let step = &mut world.steps[step];
    step.last_notice_at = step.last_notice_at.max(arrival);
    let input = machine::Input::Launch(step.attempt, event);
    world.agenda.add(
        step.last_notice_at,
        Event::Supervisor(step.allocation, input),
    );
}

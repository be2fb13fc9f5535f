//! The model of the writer marks, and of the threads that look for them.

use slurmline_supervise::machine;
use slurmline_supervise::protocol::SUPERSEDED_KILL_TIME;
use slurmline_supervise::wrapper::machine as wrapper;

use crate::event::{AllocationId, Event, StepId, WriterEvent};
use crate::world::{Mark, World};

/// How often a supervisor looks, and how often a wrapper does that hears no heartbeat.
const SUPERVISOR_INTERVAL: f64 = 1.0;
const WRAPPER_INTERVAL: f64 = 1.5;

/// The supervisor of allocation `id` sets a mark for `attempt`, unless there is a later one.
pub fn raise(world: &mut World, id: AllocationId, attempt: u32, has_ended: bool) {
    let mark = Mark {
        restart: world.allocations[id].restart,
        attempt,
        has_ended,
    };
    let earlier = world.disk.mark;
    if earlier >= Some(mark) {
        return;
    }
    world.disk.mark = Some(mark);
    let allocation = &mut world.allocations[id];
    if earlier.is_some_and(|it| !it.has_ended) && earlier != allocation.own_mark {
        allocation.may_prepare_at = world.now + SUPERSEDED_KILL_TIME.as_secs_f64();
    }
    allocation.own_mark = Some(mark);
    for other in 0..id {
        if world.allocations[other].supervisor.is_some() {
            let look = Event::Writer(WriterEvent::SupervisorLooks(other));
            world.within(SUPERVISOR_INTERVAL, look);
        }
    }
    for step in 0..world.steps.len() {
        if world.steps[step].mark < mark && !world.steps[step].is_superseded {
            world.steps[step].is_superseded = true;
            world.after(0.0, Event::Writer(WriterEvent::BecomesVisible(step)));
        }
    }
}

pub fn handle(world: &mut World, event: WriterEvent) {
    if world.now < world.disk.errors_until {
        let readable_at = world.disk.errors_until + 1e-6;
        world.agenda.add(readable_at, Event::Writer(event));
        return;
    }
    match event {
        WriterEvent::SupervisorLooks(id) => {
            world.after(0.0, Event::Supervisor(id, machine::Input::Superseded));
        }
        WriterEvent::BecomesVisible(step) => {
            world.within(
                WRAPPER_INTERVAL,
                Event::Writer(WriterEvent::WrappersLook(step)),
            );
            let deadline = Event::Writer(WriterEvent::TimeIsUp(step));
            world.after(SUPERSEDED_KILL_TIME.as_secs_f64(), deadline);
        }
        WriterEvent::WrappersLook(step) => look(world, step),
        // A thaw, or the end of an outage, starts the time anew.
        WriterEvent::TimeIsUp(step) if was_held_up(world, step) => {
            world.after(0.0, Event::Writer(WriterEvent::BecomesVisible(step)));
        }
        WriterEvent::TimeIsUp(step) => {
            if world.steps[step]
                .tasks
                .iter()
                .any(|it| it.trainer.is_alive())
            {
                world.violate("a superseded trainer lives on".to_owned());
            }
        }
    }
}

fn look(world: &mut World, step: StepId) {
    let id = world.steps[step].allocation;
    let has_heartbeats = world.steps[step].is_srun_alive
        && world.allocations[id].supervisor.is_some()
        && !world.is_superseded(id);
    for task in world.tasks_of(step) {
        if !has_heartbeats || world.task(task).is_cut_off {
            world.after(0.0, Event::Wrapper(task, wrapper::Input::Superseded));
        }
    }
}

fn was_held_up(world: &World, step: StepId) -> bool {
    let allocation = &world.allocations[world.steps[step].allocation];
    let able_since = allocation.frozen_until.max(world.disk.errors_until);
    world.now < able_since + SUPERSEDED_KILL_TIME.as_secs_f64()
}

//! The simulation's driver for a wrapper's machine, with the node that it runs on.

use rustix::process::Signal;
use slurmline_supervise::machine::{self, LaunchEvent};
use slurmline_supervise::protocol::{Exit, Hello, Order, Report};
use slurmline_supervise::wrapper::machine::{Effect, Input, Machine, StartError};

use crate::event::{Event, NodeRequest, SrunEvent, TaskId, TrainerEvent};
use crate::world::{Process, TrainerState, World};
use crate::{invariants, nodes, trainer, watcher};

/// The longest time that a line takes through srun.
pub const PIPE_DELAY: f64 = 0.04;

/// The longest time that a node takes for a system call or a look at `/proc`.
const NODE_DELAY: f64 = 0.01;

pub fn start(world: &mut World, id: TaskId) {
    world.task(id).wrapper = Some(Process::new(Machine::new(id.rank as u32), world.now));
    let hello = Hello {
        node: nodes::name_of(world, id),
        address: nodes::name_of(world, id),
        free_port: Some(20_000),
    };
    report(world, id, Report::Hello(hello));
    watcher::start(world, id);
}

/// Ends the wrapper and, with it, its trainer.
pub fn kill(world: &mut World, id: TaskId) {
    if world.task(id).wrapper.take().is_some() {
        trainer::end(world, id, Exit::Signal(Signal::KILL.as_raw()));
        tell_srun_of_exit(world, id, true);
    }
}

pub fn handle(world: &mut World, id: TaskId, input: Input) {
    let now = world.now;
    if world.task(id).wrapper.is_none() {
        return;
    }
    match input {
        Input::Order(Order::Flush) => watcher::flush(world, id),
        Input::Order(Order::CheckNode(_)) => nodes::check(world, id),
        Input::Order(Order::Describe) => nodes::describe(world, id),
        _ => {}
    }
    if matches!(input, Input::Signal(_) | Input::SupervisorGone) {
        world.note(format_args!("wrapper {}: {input:?}", id.rank));
    }
    let Some(process) = &mut world.task(id).wrapper else {
        return;
    };
    let effects = process.machine.step(process.clock(now), input);
    if let Some(time) = process.next_tick(now, process.machine.sleep_time()) {
        world.agenda.add(time, Event::Wrapper(id, Input::Tick));
    }
    for effect in effects {
        carry_out(world, id, effect);
    }
}

pub fn handle_node(world: &mut World, id: TaskId, request: NodeRequest) {
    if world.task(id).wrapper.is_none() {
        return;
    }
    let answer = match request {
        NodeRequest::Prepare if world.now < world.disk.errors_until => {
            Input::NodePrepared(Err(StartError {
                code: 1,
                message: "cannot open the log: Disk quota exceeded".to_owned(),
                may_pass: true,
            }))
        }
        NodeRequest::Prepare => Input::NodePrepared(Ok(())),
        NodeRequest::Spawn => {
            invariants::on_trainer_start(world, id);
            trainer::spawn(world, id);
            Input::Spawned(Ok(()))
        }
        NodeRequest::ListProcesses => Input::Processes(trainer::processes(world, id)),
        NodeRequest::KillAll => {
            if let TrainerState::Saving(until) = world.task(id).trainer {
                invariants::on_kill_in_save(world, id, until);
            }
            invariants::on_deadly_order(world, id);
            trainer::end(world, id, Exit::Signal(Signal::KILL.as_raw()));
            Input::Killed
        }
    };
    world.after(0.0, Event::Wrapper(id, answer));
}

fn carry_out(world: &mut World, id: TaskId, effect: Effect) {
    match effect {
        Effect::Report(line) => report(world, id, line),
        Effect::PrepareNode(_) => world.within(0.2, Event::Node(id, NodeRequest::Prepare)),
        Effect::Spawn => world.within(NODE_DELAY, Event::Node(id, NodeRequest::Spawn)),
        Effect::ListProcesses => {
            world.within(NODE_DELAY, Event::Node(id, NodeRequest::ListProcesses))
        }
        Effect::KillAll => world.within(NODE_DELAY, Event::Node(id, NodeRequest::KillAll)),
        Effect::SignalSteps(_) => unreachable!("no simulated trainer is a batch script"),
        Effect::Log(line) => world.note(format_args!("wrapper {}: {line}", id.rank)),
        Effect::PassOn(..) if world.scenario.site.signals_whole_tree => {}
        Effect::Signal(targets, signal) | Effect::PassOn(targets, signal) => {
            for target in targets {
                let event = match target.pid {
                    trainer::SHELL_PID => TrainerEvent::ShellSignal,
                    trainer::LOADER_PID => {
                        invariants::on_signal_to_loader(world);
                        continue;
                    }
                    _ => {
                        if !trainer::catches(world, id, signal) {
                            invariants::on_deadly_order(world, id);
                        }
                        TrainerEvent::Signal(signal)
                    }
                };
                world.note(format_args!("wrapper {}: sends {event:?}", id.rank));
                world.after(0.0, Event::Trainer(id, event));
            }
        }
        Effect::CreateStopFile => world.within(0.04, Event::Trainer(id, TrainerEvent::AskedToSave)),
        Effect::MeasureLog => {
            let mut size = 0;
            if trainer::is_writing_output(world, id) {
                size = (world.now * 1000.0) as u64;
            }
            world.within(NODE_DELAY, Event::Wrapper(id, Input::LogSize(Some(size))));
        }
        Effect::RemoveScratch => {
            let longest = if world.scenario.job.stages_data {
                40.0
            } else {
                0.1
            };
            world.within(longest, Event::Wrapper(id, Input::ScratchRemoved));
        }
        Effect::Exit => {
            invariants::on_wrapper_exit(world, id);
            world.task(id).wrapper = None;
            tell_srun_of_exit(world, id, false);
        }
    }
}

pub fn report(world: &mut World, id: TaskId, report: Report) {
    let step = &world.steps[id.step];
    if !step.is_srun_alive || step.tasks[id.rank].is_cut_off {
        return;
    }
    let allocation = step.allocation;
    let input = machine::Input::Launch(step.attempt, LaunchEvent::Report(id.rank as u32, report));
    let arrival = world.now + world.between(0.0, PIPE_DELAY);
    let task = world.task(id);
    task.last_report_at = task.last_report_at.max(arrival);
    let arrival = task.last_report_at;
    world
        .agenda
        .add(arrival, Event::Supervisor(allocation, input));
}

fn tell_srun_of_exit(world: &mut World, id: TaskId, was_killed: bool) {
    let event = SrunEvent::TaskGone {
        rank: id.rank,
        was_killed,
    };
    let delay = PIPE_DELAY + world.between(0.0, PIPE_DELAY);
    world.after(delay, Event::Srun(id.step, event));
}

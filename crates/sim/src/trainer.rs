//! The model of a distributed trainer: one process for each rank, perhaps below a shell.

use std::time::Duration;

use rustix::process::Signal;
use slurmline_core::process::Process;
use slurmline_supervise::protocol::Exit;
use slurmline_supervise::wrapper::machine::{Input, ProcessInfo};

use crate::event::{Event, SlurmEvent, StepId, TaskId, TrainerEvent, TrainingEvent};
use crate::scenario::Listening;
use crate::world::{TrainerState, World};
use crate::{nodes, saves, watcher};

pub const SHELL_PID: i32 = 10;
const TRAINER_PID: i32 = 11;
/// A data loader, which has inherited the trainer's handlers and must not get its signals.
pub const LOADER_PID: i32 = 12;

pub fn spawn(world: &mut World, id: TaskId) {
    let has_shell = world.scenario.trainer.is_behind_shell;
    let task = world.task(id);
    task.trainer = TrainerState::Importing;
    task.has_shell = has_shell;
    let import_time = world.scenario.trainer.import_time * world.between(0.8, 1.0);
    world.after(import_time, Event::Trainer(id, TrainerEvent::Imported));
}

/// What the wrapper sees in `/proc`.
pub fn processes(world: &mut World, id: TaskId) -> Vec<ProcessInfo> {
    let info = |pid, program: &str, caught_signals, children| ProcessInfo {
        process: Process { pid, started: 0 },
        command: vec![program.to_owned()],
        name: program.to_owned(),
        age: Duration::ZERO,
        cpu_time: Duration::ZERO,
        caught_signals,
        children,
    };
    let mut tree = Vec::new();
    if world.task(id).trainer.is_alive() {
        let mut caught = 0;
        for signal in [Signal::USR1, Signal::USR2, Signal::TERM] {
            if catches(world, id, signal) {
                caught |= 1 << (signal.as_raw() - 1);
            }
        }
        let loader_catches = caught | 1 << (Signal::TERM.as_raw() - 1);
        let loader = info(LOADER_PID, "pt_data_worker", loader_catches, Vec::new());
        tree = vec![info(TRAINER_PID, "python", caught, vec![loader])];
    }
    if world.task(id).has_shell {
        tree = vec![info(SHELL_PID, "bash", 0, tree)];
    }
    tree
}

/// Whether the rank's log is growing.
pub fn is_writing_output(world: &mut World, id: TaskId) -> bool {
    let is_working = !matches!(
        world.task(id).trainer,
        TrainerState::Stuck | TrainerState::Gone
    );
    is_working && world.scenario.trainer.writes_output && !world.steps[id.step].is_hung
}

pub fn handle(world: &mut World, id: TaskId, event: TrainerEvent) {
    let state = world.task(id).trainer;
    if matches!(event, TrainerEvent::ShellSignal) {
        if std::mem::take(&mut world.task(id).has_shell) {
            let exit = Exit::Signal(Signal::TERM.as_raw());
            world.after(0.0, Event::Wrapper(id, Input::TrainerExited(exit)));
        }
        return;
    }
    if !state.is_alive() {
        return;
    }
    match event {
        TrainerEvent::Imported if nodes::is_bad(world, id) => {
            world.steps[id.step].has_own_fault = true;
            end(world, id, Exit::Code(7));
        }
        TrainerEvent::Imported => {
            world.task(id).trainer = TrainerState::Training;
            if world.scenario.trainer.resumes && world.disk.checkpoint.is_some() {
                watcher::on_load(world, id);
            }
            begin_training(world, id.step);
        }
        TrainerEvent::Signal(signal) => on_signal(world, id, signal),
        TrainerEvent::AskedToSave if state == TrainerState::Importing => {
            world.after(0.5, Event::Trainer(id, event));
        }
        TrainerEvent::AskedToSave => begin_save(world, id),
        TrainerEvent::Saved => end_save(world, id),
        // A rank learns that a peer has gone when it next talks to it, which is after its save.
        TrainerEvent::PeerGone if id.rank == 0 && world.steps[id.step].periodic_save.is_some() => {
            world.after(0.5, Event::Trainer(id, event));
        }
        TrainerEvent::PeerGone => match state {
            TrainerState::Training if world.scenario.trainer.hangs_without_peer => {
                world.task(id).trainer = TrainerState::Stuck;
            }
            TrainerState::Training => end(world, id, Exit::Code(1)),
            _ => {}
        },
        TrainerEvent::Exit(code) => end(world, id, Exit::Code(code)),
        TrainerEvent::ShellSignal => {}
    }
}

pub fn handle_training(world: &mut World, step: StepId, event: TrainingEvent) {
    let tasks = &world.steps[step].tasks;
    let is_intact = |state| matches!(state, TrainerState::Training | TrainerState::Saving(_));
    let is_any_saving = tasks.iter().any(|it| it.trainer != TrainerState::Training);
    let is_training = !world.steps[step].is_hung && tasks.iter().all(|it| is_intact(it.trainer));
    match event {
        TrainingEvent::PauseSave => saves::pause_periodic(world, step),
        TrainingEvent::ContinueSave => saves::continue_periodic(world, step),
        TrainingEvent::EndPeriodicSave => saves::end_periodic(world, step),
        _ if !is_training => {}
        TrainingEvent::BeginPeriodicSave if is_any_saving => saves::schedule_periodic(world, step),
        TrainingEvent::BeginPeriodicSave => saves::begin_periodic(world, step),
        TrainingEvent::Finish => {
            world.note(format_args!("trainer: the training is finished"));
            saves::end_periodic(world, step);
            saves::write_checkpoint(world, world.scenario.trainer.work);
            world.disk.is_training_finished = true;
            exit_all(world, step);
        }
    }
}

/// Lets every rank exit 0, each at its own moment.
pub fn exit_all(world: &mut World, step: StepId) {
    for id in world.tasks_of(step) {
        world.task(id).trainer = TrainerState::Exiting;
        world.within(0.1, Event::Trainer(id, TrainerEvent::Exit(0)));
    }
}

/// Ends the rank's trainer and its shell, and tells its wrapper and its peers.
pub fn end(world: &mut World, id: TaskId, mut exit: Exit) {
    let had_shell = std::mem::take(&mut world.task(id).has_shell);
    if !world.task(id).trainer.is_alive() {
        return;
    }
    world.task(id).trainer = TrainerState::Gone;
    let step = &mut world.steps[id.step];
    step.training_ended_at.get_or_insert(world.now);
    saves::on_trainer_end(world, id);
    world.note(format_args!("trainer {}: ends with {exit:?}", id.rank));
    if let Exit::Signal(signal) = exit
        && had_shell
        && signal != Signal::KILL.as_raw()
    {
        exit = Exit::Code(128 + signal);
    }
    // If the shell died first, the wrapper has heard of its child's exit already.
    if had_shell || !world.scenario.trainer.is_behind_shell {
        world.after(0.0, Event::Wrapper(id, Input::TrainerExited(exit)));
    }
    world.after(0.0, Event::Wrapper(id, Input::NoChildrenLeft));
    for peer in world.tasks_of(id.step) {
        let delay = world.between(0.05, 2.0);
        world.after(delay, Event::Trainer(peer, TrainerEvent::PeerGone));
    }
}

pub fn catches(world: &mut World, id: TaskId, signal: Signal) -> bool {
    if world.task(id).trainer == TrainerState::Importing {
        return false;
    }
    match world.scenario.trainer.listening {
        Listening::Never | Listening::PollsStopFile => false,
        Listening::RequeuesItself => signal != Signal::USR2,
        Listening::SavesOnSecondHandler => signal != Signal::TERM,
        Listening::SavesOnTerm => signal == Signal::TERM,
        Listening::SavesAndExits(_) | Listening::SavesAndContinues | Listening::HangsInHandler => {
            signal == Signal::USR1
        }
    }
}

fn on_signal(world: &mut World, id: TaskId, signal: Signal) {
    if !catches(world, id, signal) {
        end(world, id, Exit::Signal(signal.as_raw()));
        return;
    }
    let state = world.task(id).trainer;
    match world.scenario.trainer.listening {
        Listening::SavesOnSecondHandler if signal == Signal::USR1 => {}
        Listening::HangsInHandler => world.task(id).trainer = TrainerState::Stuck,
        Listening::RequeuesItself if signal == Signal::TERM => {
            let busy_for = match state {
                TrainerState::Saving(until) => (until - world.now).max(0.0),
                _ => 0.0,
            };
            world.after(busy_for + 0.1, Event::Trainer(id, TrainerEvent::Exit(0)));
        }
        _ => begin_save(world, id),
    }
}

fn begin_training(world: &mut World, step: StepId) {
    let tasks = &world.steps[step].tasks;
    if !tasks
        .iter()
        .all(|task| task.trainer == TrainerState::Training)
    {
        return;
    }
    let mut checkpoint = 0;
    if world.scenario.trainer.resumes {
        checkpoint = world.disk.checkpoint.unwrap_or(0);
    }
    world.steps[step].training_began = Some((world.now, checkpoint));
    world.note(format_args!("trainer: trains from second {checkpoint}"));
    let work_left = world.scenario.trainer.work - checkpoint;
    world.after(
        work_left as f64,
        Event::Training(step, TrainingEvent::Finish),
    );
    saves::schedule_periodic(world, step);
}

/// Rank 0 is not the slowest, so a save is complete only if the last rank is waited for.
fn begin_save(world: &mut World, id: TaskId) {
    if world.task(id).trainer != TrainerState::Training || world.steps[id.step].is_hung {
        return;
    }
    // A handler only sets a flag, and the training loop looks at it after its own save.
    if let Some(save) = world.steps[id.step].periodic_save {
        let event = Event::Trainer(id, TrainerEvent::AskedToSave);
        world.after(save.ends_at - world.now + 0.001, event);
        return;
    }
    watcher::on_open(world, id, saves::ASKED);
    let share = (id.rank + 1) as f64 / world.steps[id.step].tasks.len() as f64;
    let save_time = world.scenario.trainer.save_time * share;
    world.task(id).trainer = TrainerState::Saving(world.now + save_time);
    world.note(format_args!("trainer {}: begins to save", id.rank));
    world.after(save_time, Event::Trainer(id, TrainerEvent::Saved));
}

fn end_save(world: &mut World, id: TaskId) {
    let is_last = id.rank + 1 == world.steps[id.step].tasks.len();
    watcher::on_close(world, id, saves::ASKED);
    if is_last {
        saves::write_checkpoint(world, saves::position(world, id.step));
    }
    match world.scenario.trainer.listening {
        Listening::SavesAndContinues => world.task(id).trainer = TrainerState::Training,
        Listening::RequeuesItself => {
            world.task(id).trainer = TrainerState::Training;
            if is_last {
                let allocation = world.steps[id.step].allocation;
                world.within(0.1, Event::Slurm(SlurmEvent::RequeueByTrainer(allocation)));
            }
        }
        Listening::SavesAndExits(code) => end(world, id, Exit::Code(code)),
        _ => end(world, id, Exit::Code(0)),
    }
}

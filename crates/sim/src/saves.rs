//! The model of a trainer's saves, and of what a kill in one leaves.

use crate::event::{Event, StepId, TaskId, TrainingEvent};
use crate::watcher;
use crate::world::{PeriodicSave, World};

const WEIGHTS: &str = "checkpoint";
const OPTIMIZER: &str = "optimizer";

/// The file that each rank writes when it is asked to save.
pub const ASKED: &str = "asked";

pub fn schedule_periodic(world: &mut World, step: StepId) {
    if let Some(interval) = world.scenario.trainer.save_interval {
        let event = Event::Training(step, TrainingEvent::BeginPeriodicSave);
        world.after(interval, event);
    }
}

/// Rank 0 writes the periodic saves: one file, or two with a pause between them.
pub fn begin_periodic(world: &mut World, step: StepId) {
    let trainer = &world.scenario.trainer;
    let (save_time, pause) = (trainer.save_time, trainer.pause_in_save);
    world.steps[step].periodic_save = Some(PeriodicSave {
        position: position(world, step),
        began_at: world.now,
        ends_at: world.now + save_time + pause,
    });
    watcher::on_open(world, rank_zero(step), WEIGHTS);
    let mut after = |delay, event| world.after(delay, Event::Training(step, event));
    if pause > 0.0 {
        after(save_time / 2.0, TrainingEvent::PauseSave);
        after(save_time / 2.0 + pause, TrainingEvent::ContinueSave);
    }
    after(save_time + pause, TrainingEvent::EndPeriodicSave);
    schedule_periodic(world, step);
}

pub fn pause_periodic(world: &mut World, step: StepId) {
    if world.steps[step].periodic_save.is_some() {
        watcher::on_close(world, rank_zero(step), WEIGHTS);
    }
}

pub fn continue_periodic(world: &mut World, step: StepId) {
    if world.steps[step].periodic_save.is_some() {
        watcher::on_open(world, rank_zero(step), OPTIMIZER);
    }
}

pub fn end_periodic(world: &mut World, step: StepId) {
    if let Some(save) = world.steps[step].periodic_save.take() {
        for name in [WEIGHTS, OPTIMIZER] {
            watcher::on_close(world, rank_zero(step), name);
        }
        world.steps[step].periodic_saves += 1;
        write_checkpoint(world, save.position);
    }
}

/// The rank's trainer has ended, and the kernel closes its files.
pub fn on_trainer_end(world: &mut World, id: TaskId) {
    for name in world.task(id).open_files.clone() {
        world.disk.is_latest_cut = true;
        watcher::on_close(world, id, name);
    }
    if id.rank == 0 && world.steps[id.step].periodic_save.take().is_some() {
        world.note(format_args!("trainer: its save is cut"));
        world.disk.is_latest_cut = true;
        if world.scenario.trainer.overwrites && !world.disk.is_training_finished {
            world.disk.checkpoint = world.disk.last_good_copy;
        }
    }
}

/// How many seconds of the training are done.
pub fn position(world: &World, step: StepId) -> u64 {
    let Some((began_at, checkpoint)) = world.steps[step].training_began else {
        return 0;
    };
    (checkpoint + (world.now - began_at) as u64).min(world.scenario.trainer.work - 1)
}

pub fn write_checkpoint(world: &mut World, position: u64) {
    world.note(format_args!("trainer: has saved second {position}"));
    world.disk.checkpoint = world.disk.checkpoint.max(Some(position));
    world.disk.last_write = Some(world.now);
    world.disk.is_latest_cut = false;
}

fn rank_zero(step: StepId) -> TaskId {
    TaskId { step, rank: 0 }
}

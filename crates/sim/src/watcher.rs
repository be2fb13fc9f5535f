//! The simulation's driver for a node's tracker of saves and loads, in inotify's place.

use slurmline_checkpoint::{Role, SavedFile};
use slurmline_supervise::protocol::{Report, Sight};
use slurmline_supervise::wrapper::watch::{FileEvent, ReadEvent, Tracker, WrittenFile};

use crate::event::{Event, TaskId};
use crate::world::{Process, World};

/// How late a watcher hears of what happens to a file.
const EVENT_DELAY: f64 = 0.04;

pub fn start(world: &mut World, id: TaskId) {
    let mut sight = Sight::Blind("no watches left".to_owned());
    if world.scenario.site.can_watch {
        let offered = world.disk.checkpoint.is_some();
        world.task(id).tracker = Some(Process::new(Tracker::new(offered, Vec::new()), world.now));
        sight = Sight::Watching;
    }
    world.after(0.0, Event::Report(id, Report::Saw(sight)));
}

pub fn handle(world: &mut World, id: TaskId, event: FileEvent) {
    let now = world.now;
    let task = world.task(id);
    let (Some(_), Some(process)) = (&task.wrapper, &mut task.tracker) else {
        return;
    };
    let sights = process.machine.step(process.clock(now), event);
    if let Some(time) = process.next_tick(now, process.machine.sleep_time()) {
        world.agenda.add(time, Event::File(id, FileEvent::Tick));
    }
    for sight in sights {
        world.after(0.0, Event::Report(id, Report::Saw(sight)));
    }
}

/// The supervisor's order to report all that was seen has arrived.
pub fn flush(world: &mut World, id: TaskId) {
    notice(world, id, FileEvent::Flush);
}

/// The rank reads the checkpoint.
pub fn on_load(world: &mut World, id: TaskId) {
    notice(world, id, FileEvent::Read(0, ReadEvent::Opened));
    notice(world, id, FileEvent::Read(0, ReadEvent::Closed));
}

/// The rank starts to write the file `name`.
pub fn on_open(world: &mut World, id: TaskId, name: &'static str) {
    world.task(id).open_files.push(name);
    world.disk.last_write = Some(world.now);
    let file = WrittenFile {
        path: name.into(),
        kind: SavedFile {
            role: Role::Named,
            slot: name.to_owned(),
        },
    };
    notice(world, id, FileEvent::Writing(file));
}

pub fn on_close(world: &mut World, id: TaskId, name: &str) {
    world.task(id).open_files.retain(|open| *open != name);
    notice(world, id, FileEvent::Closed(name.into()));
}

fn notice(world: &mut World, id: TaskId, event: FileEvent) {
    world.after(EVENT_DELAY, Event::File(id, event));
}

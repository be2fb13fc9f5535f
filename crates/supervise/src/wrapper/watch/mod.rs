//! Watching what the processes of one node save and load. The node's first wrapper does it.
//!
//! inotify reports what happens on this node, also on a network file system, and needs no
//! privileges. `events.rs` turns its reports into events about checkpoints, and the [`Tracker`],
//! which does no I/O, turns those into the few reports that the supervisor needs.

mod directories;
mod events;
mod loads;
mod sidecars;
mod thread;
mod tracker;

pub use loads::ReadEvent;
pub(super) use thread::Watcher;
pub use tracker::{FileEvent, Tracker, WrittenFile};

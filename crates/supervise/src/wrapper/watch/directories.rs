//! Which directories are watched. Their number is bounded, and those that hold data are dropped.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::fs::inotify::{self, WatchFlags};

/// How many directories of each [`Kind`] are watched at most.
const MAX_DIRECTORIES: usize = 512;

/// Of the containers whose paths differ only in their digits, such as a data set's classes, this
/// many are watched. So they leave room for others.
const MAX_ALIKE: usize = 32;

/// A directory holds data once this many files that are no checkpoint have come in quick succession.
/// A save there would be missed, so this is far more than a trainer's pictures and settings come to.
const MAX_NOISE: f64 = 10_000.0;

/// A directory may get this many such files in a second for ever.
const TOLERATED_NOISE_RATE: f64 = 2.0;

/// Opening and reading are left out, so that a data set that is read causes no event at all.
const EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::ONLYDIR);

/// Why a directory is watched.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It is a checkpoint, or in one. The oldest of these makes room for a new one.
    Checkpoint,
    /// Checkpoints may appear in it. Once there are too many of these, no more are watched.
    Container,
}

/// The watched directories, by inotify's numbers.
pub struct Directories<'a> {
    inotify: BorrowedFd<'a>,
    watched: HashMap<i32, Directory>,
    /// Those of [`Kind::Checkpoint`], oldest first.
    checkpoints: VecDeque<i32>,
    container_count: usize,
    /// How many containers there have been, by their paths without digits.
    alike: HashMap<String, usize>,
}

struct Directory {
    path: PathBuf,
    kind: Kind,
    /// It is watched however many data files it gets.
    is_needed: bool,
    noise: f64,
    noise_at: Instant,
}

impl<'a> Directories<'a> {
    pub fn new(inotify: BorrowedFd<'a>) -> Self {
        Self {
            inotify,
            watched: HashMap::new(),
            checkpoints: VecDeque::new(),
            container_count: 0,
            alike: HashMap::new(),
        }
    }

    pub fn path(&self, watch: i32) -> Option<&Path> {
        self.watched.get(&watch).map(|it| it.path.as_path())
    }

    /// Starts to watch `path`. False if there is no room for it.
    pub fn add(&mut self, path: &Path, kind: Kind) -> io::Result<bool> {
        if kind == Kind::Container && !self.has_room_for(path) {
            return Ok(false);
        }
        let watch = inotify::add_watch(self.inotify, path, EVENTS)?;
        if let Some(renamed) = self.watched.get_mut(&watch) {
            renamed.path = path.to_owned();
            return Ok(true);
        }
        let directory = Directory {
            path: path.to_owned(),
            kind,
            is_needed: false,
            noise: 0.0,
            noise_at: Instant::now(),
        };
        self.watched.insert(watch, directory);
        match kind {
            Kind::Container => {
                self.container_count += 1;
                *self.alike.entry(without_digits(path)).or_default() += 1;
            }
            Kind::Checkpoint => self.checkpoints.push_back(watch),
        }
        if self.checkpoints.len() > MAX_DIRECTORIES {
            self.remove(self.checkpoints[0]);
        }
        Ok(true)
    }

    /// Stops watching a directory, which may have gone already.
    pub fn remove(&mut self, watch: i32) {
        let Some(directory) = self.watched.remove(&watch) else {
            return;
        };
        let _ = inotify::remove_watch(self.inotify, watch);
        match directory.kind {
            Kind::Container => self.container_count -= 1,
            Kind::Checkpoint => self.checkpoints.retain(|other| *other != watch),
        }
    }

    /// Keeps the directories on the way to `path` from being dropped.
    pub fn keep_way_to(&mut self, path: &Path) {
        for directory in self.watched.values_mut() {
            directory.is_needed |= path.starts_with(&directory.path);
        }
    }

    /// Notes a new entry that is no checkpoint. After too many, the directory and those below it
    /// are dropped.
    pub fn on_noise(&mut self, watch: i32) {
        let Some(directory) = self.watched.get_mut(&watch) else {
            return;
        };
        if directory.is_needed {
            return;
        }
        let since = std::mem::replace(&mut directory.noise_at, Instant::now());
        let forgiven = since.elapsed().as_secs_f64() * TOLERATED_NOISE_RATE;
        directory.noise = (directory.noise - forgiven).max(0.0) + 1.0;
        if directory.noise < MAX_NOISE {
            return;
        }
        let top = directory.path.clone();
        let is_below = |(_, other): &(&i32, &Directory)| other.path.starts_with(&top);
        let below = self.watched.iter().filter(is_below);
        for watch in below.map(|(watch, _)| *watch).collect::<Vec<_>>() {
            self.remove(watch);
        }
    }

    fn has_room_for(&self, container: &Path) -> bool {
        let alike = self.alike.get(&without_digits(container));
        self.container_count < MAX_DIRECTORIES && alike.is_none_or(|count| *count < MAX_ALIKE)
    }
}

fn without_digits(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_numeric, "")
}

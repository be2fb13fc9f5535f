//! The thread that watches. It may block on the file system, which the wrapper's loop must not.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::inotify::{self, CreateFlags};
use rustix::io::Errno;
use slurmline_checkpoint::WatchList;
use slurmline_core::error;

use super::events::Events;
use super::tracker::{FileEvent, Tracker};
use crate::clock::Now;
use crate::inbox::spawn_thread;
use crate::protocol::{Order, Sight, fit_in_report};

/// Events are read at most this often. The kernel merges those of one file that come in between, so
/// a log that is written all the time costs nothing.
const READ_INTERVAL: Duration = Duration::from_millis(40);

/// The same during a save, whose end is awaited.
const READ_INTERVAL_IN_SAVE: Duration = Duration::from_millis(10);

/// The handle on the thread.
pub struct Watcher {
    requests: Sender<Request>,
    /// Wakes the thread for a request.
    bell: Arc<OwnedFd>,
}

enum Request {
    Watch(PathBuf),
    Flush,
}

impl Watcher {
    /// Starts to watch. `tell` gets [`Sight::Watching`] or [`Sight::Blind`] first.
    pub fn start(list: WatchList, tell: impl Fn(Sight) + Send + 'static) -> Option<Self> {
        let bell = match eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK) {
            Ok(bell) => Arc::new(bell),
            Err(error) => {
                tell(Sight::Blind(error.to_string()));
                return None;
            }
        };
        let (sender, requests) = mpsc::channel();
        let watcher = Self {
            requests: sender,
            bell: Arc::clone(&bell),
        };
        spawn_thread(move || {
            if let Err(failure) = watch(&list, &requests, bell.as_fd(), &tell) {
                tell(Sight::Blind(fit_in_report(&error::one_line(&failure))));
            }
        });
        Some(watcher)
    }

    /// Takes an order of the supervisor's, if it is for the watcher.
    pub fn on_order(&self, order: &Order) {
        let request = match order {
            Order::Watch(dir) => Request::Watch(dir.clone()),
            Order::Flush => Request::Flush,
            _ => return,
        };
        // A thread that has ended has said so.
        let _ = self.requests.send(request);
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}

fn watch(
    list: &WatchList,
    requests: &Receiver<Request>,
    bell: BorrowedFd<'_>,
    tell: &dyn Fn(Sight),
) -> Result<()> {
    let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
    let inotify = inotify.context("inotify is not available")?;
    let mut events = Events::start(inotify.as_fd(), list)?;
    let mut tracker = Tracker::new(list.offered_role.is_some(), list.offered_slots.clone());
    let started_at = Instant::now();
    tell(Sight::Watching);
    loop {
        wait(&[bell, inotify.as_fd()], tracker.sleep_time())?;
        let _ = rustix::io::read(bell, &mut [0; 8]);
        let mut last_event = FileEvent::Tick;
        for request in requests.try_iter() {
            match request {
                Request::Watch(dir) => {
                    events.watch(&list.root.join(dir))?;
                }
                Request::Flush => last_event = FileEvent::Flush,
            }
        }
        let news = events.read()?;
        let inside = news.directories.iter();
        for dir in inside.filter_map(|dir| dir.strip_prefix(&list.root).ok()) {
            Sight::directory(dir).into_iter().for_each(tell);
        }
        let now = Now::since(started_at);
        for event in news.events.into_iter().chain([last_event]) {
            tracker.step(now, event).into_iter().for_each(tell);
        }
        if !tracker.is_watching_loads() {
            events.stop_watching_loads();
        }
        let pause = match tracker.sleep_time() {
            Some(_) => READ_INTERVAL_IN_SAVE,
            None => READ_INTERVAL,
        };
        wait(&[bell], Some(pause))?;
    }
}

/// Waits until one of `sources` can be read, or for `timeout`.
fn wait(sources: &[BorrowedFd<'_>], timeout: Option<Duration>) -> Result<()> {
    let readable = |source| PollFd::new(source, PollFlags::IN);
    let mut sources: Vec<_> = sources.iter().map(readable).collect();
    let timeout = timeout.map(Timespec::try_from).transpose()?;
    match poll(&mut sources, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
